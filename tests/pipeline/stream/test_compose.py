"""docker-compose.yml, as far as it can be tried without a Docker engine."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import urllib.request

import pytest

from dev.kafka.broker import HERE, free_port
from dev.s3.server import VERSION
from tests.pipeline.stream.support import blocks, hashes_of, needs_broker, wait_for
from tests.support import ROOT, unavailable

pytestmark = needs_broker


@pytest.fixture(scope="module")
def services():
    if not shutil.which("docker-compose"):
        unavailable("`docker-compose` is not on PATH")
    command = ["docker-compose", "config", "--format", "json"]
    done = subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    return json.loads(done.stdout)["services"]


def test_ports_are_on_loopback_and_the_servers_are_those_that_are_tested(services):
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}
    tested = re.search(r"kafka_2.13</artifactId>\s*<version>(.*)<", (HERE / "pom.xml").read_text())
    assert services["kafka"]["image"] == f"apache/kafka:{tested[1]}"
    assert services["objects"]["image"] == f"chrislusf/seaweedfs:{VERSION}"


def test_the_services_commands_work_outside_their_containers(services, site, bucket, tmp_path):
    port, records = free_port(), blocks(2)
    here = {
        "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"],
        "AWS_ENDPOINT_URL": bucket.endpoint,
        "GOLEM_KAFKA_BROKERS": site.broker.address,
        "GOLEM_KAFKA_METRICS_HOST": "127.0.0.1",
        "GOLEM_KAFKA_METRICS_PORT": port,
        "GOLEM_WEB_HOST": "127.0.0.1",
        "GOLEM_WEB_PORT": 0,
    }

    def start(name):
        service, volume = services[name], tmp_path / f"{name}-volume"
        volume.mkdir()
        given = service["environment"] | here | {"GOLEM_DATA_DIR": volume}
        variables = [f"{key}={value}" for key, value in given.items() if value is not None]
        words = service.get("entrypoint") or ["golem", *service["command"]]
        command = ["env", *variables, *(word.replace("$$", "$") for word in words)]
        return site.start(command=command, settings={"store.data_dir": volume})

    def hashes_on_the_page():
        with urllib.request.urlopen(f"{url}api/queue", timeout=60) as answer:
            return set(re.findall("0x[0-9a-f]{64}", answer.read().decode()))

    store = start("store")
    store.wait_for_log(r"shards +partitions: 4")
    wait_for((tmp_path / "store-volume/ready").exists, "the store's health check")
    worker, page = start("worker"), start("page")
    site.produce(records)
    url = page.wait_for_log(r"http://127.0.0.1:\d+/")
    wait_for(lambda: hashes_on_the_page() & set(hashes_of(records)), "a row")
    _, _, *check = services["worker"]["healthcheck"]["test"]
    check = [sys.executable, *(word.replace(":9464", f":{port}") for word in check)]
    assert subprocess.run(check, capture_output=True).returncode == 0
    worker.stop()
    assert subprocess.run(check, capture_output=True).returncode != 0
