"""docker-compose.yml, as far as it can be tried without a Docker engine."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig

import pytest

from dev.kafka.broker import HERE, free_port
from tests.pipeline.stream.support import blocks, hashes_of, needs_broker, stored_hashes, wait_for
from tests.support import ROOT, unavailable

pytestmark = needs_broker


@pytest.fixture(scope="module")
def services():
    if not shutil.which("docker-compose"):
        unavailable("`docker-compose` is not on PATH")
    command = ["docker-compose", "config", "--format", "json"]
    done = subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    return json.loads(done.stdout)["services"]


def test_ports_are_on_loopback_and_the_broker_is_the_one_that_is_tested(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    tested = re.search(r"kafka_2.13</artifactId>\s*<version>(.*)<", (HERE / "pom.xml").read_text())
    assert services["kafka"]["image"] == f"apache/kafka:{tested[1]}"


def test_the_services_commands_work_outside_their_containers(services, site):
    def settings_of(service):
        given = services[service]["environment"].items()
        pairs = ((name.lower().split("_", 2)[1:], value) for name, value in given if value)
        here = {"kafka.brokers": site.broker.address, "kafka.metrics_host": "127.0.0.1"}
        return {".".join(key): value for key, value in pairs} | here | {"kafka.metrics_port": port}

    port, records = free_port(), blocks(2)
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    entrypoint = ["env", f"PATH={path}", *services["store"]["entrypoint"]]
    site.start(command=entrypoint, settings=settings_of("store")).wait_for_log(
        r"shards +partitions: 4"
    )

    golem = [sys.executable, "-m", "pipeline"]
    worker = site.start(
        *services["worker"]["command"], command=golem, settings=settings_of("worker")
    )
    site.produce(records)
    wait_for(lambda: stored_hashes(site.data_dir) == hashes_of(records), "the blocks")
    _, _, *check = services["worker"]["healthcheck"]["test"]
    check = [sys.executable, *(word.replace(":9464", f":{port}") for word in check)]
    assert subprocess.run(check, capture_output=True).returncode == 0
    worker.stop()
    assert subprocess.run(check, capture_output=True).returncode != 0
