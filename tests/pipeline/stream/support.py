"""A test's own topics, worker processes and webhook."""

import json
import os
import random
import re
import signal
import subprocess
import sys
import textwrap
import threading
import time
import urllib.error
import urllib.request
import uuid
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import ConfigResource, KafkaAdminClient

from pipeline import Grimoire
from pipeline.core.config import GolemConfig, load_config
from pipeline.sources.simulated import SimulatedChain
from pipeline.stream import Producer
from tests.support import ROOT

# One broker serves them all, so they must share a test process.
needs_broker = pytest.mark.xdist_group("kafka")

DEADLINE_SECONDS = 240
WORKER = (sys.executable, "-m", "pipeline", "worker")


def worker_after(script):
    """Give the command of a worker that first runs `script`."""
    start = "from pipeline.__main__ import run; run()"
    return (sys.executable, "-c", f"{textwrap.dedent(script)}\n{start}", "worker")


def wait_for(condition, what):
    deadline = (asked := time.monotonic()) + DEADLINE_SECONDS
    while not (result := condition()):
        now = time.monotonic()
        assert now < deadline, f"gave up waiting for {what}"
        # A costly question is asked seldom, or it would starve the workers that it waits for.
        time.sleep(min(0.1 + 4 * (now - asked), 1.5))
        asked = time.monotonic()
    return result


def blocks(count, **options):
    return list(SimulatedChain(**{"transactions_per_block": 20, **options}).blocks(count))


def heavy_block(size, **options):
    """Make a block whose first transaction has this much input that does not compress."""
    (record,) = blocks(1, **{"first_block": 2, **options})
    noise = random.Random(record["block"]["hash"]).randbytes(size)
    record["block"]["transactions"][0]["input"] = "0x" + noise.hex()
    return record


def hashes_of(records):
    return sorted(tx["hash"] for record in records for tx in record["block"]["transactions"])


def query(data_dir, sql):
    return Grimoire(data_dir, config=GolemConfig()).store.query(sql).to_pylist()


def stored_hashes(data_dir):
    return [row["hash"] for row in query(data_dir, "SELECT hash FROM transactions ORDER BY 1")]


def contents(data_dir, *more):
    """Everything that must not depend on the route, the batches or the crashes."""
    store = getattr(data_dir, "store", None) or Grimoire(data_dir, config=GolemConfig()).store
    # `SELECT *` would also compare the order of arrival across chains, which Kafka does not keep.
    return {
        view: store.query(f"SELECT {', '.join(store.schema()[view])} FROM {view} ORDER BY ALL")
        for view in ("transactions", "logs", "blocks", "alerts", *more)
    }


def assert_same_contents(data_dir, expected_dir, *more):
    found, expected = contents(data_dir, *more), contents(expected_dir, *more)
    assert expected["transactions"].num_rows > 0
    for view, table in expected.items():
        assert found[view].num_rows == table.num_rows, view
        different = [name for name in table.column_names if found[view][name] != table[name]]
        assert not different, f"{view} differ in {different}"


class WorkerProcess:
    def __init__(self, command, environment, log_path):
        self.log_path = log_path
        with log_path.open("w") as log:
            self.process = subprocess.Popen(
                command, env=environment, cwd=log_path.parent, stdout=log, stderr=log
            )

    @property
    def log(self):
        return self.log_path.read_text()

    def wait_for_log(self, pattern, count=1):
        def found():
            is_alive = self.process.poll() is None
            matches = re.findall(pattern, self.log)
            assert is_alive or len(matches) >= count, self.log
            return matches[count - 1 :]

        return wait_for(found, f"{pattern!r} in {self.log_path}")[-1]

    def wait(self, status=0):
        assert self.process.wait(DEADLINE_SECONDS) == status, self.log
        return self.log

    def stop(self):
        self.process.terminate()
        return self.wait()

    def kill(self):
        assert self.process.poll() is None, self.log
        self.process.kill()
        self.wait(-signal.SIGKILL)

    def get(self, path, method="GET"):
        url = self.wait_for_log(r"metrics are at (\S+)/metrics") + path
        try:
            request = urllib.request.Request(url, method=method)
            with urllib.request.urlopen(request, timeout=60) as answer:
                return answer.status, answer.read().decode()
        except urllib.error.HTTPError as error:
            with error:
                return error.code, error.read().decode()


class Site:
    """A fresh prefix on the shared broker, and the processes started for it."""

    def __init__(self, broker, folder):
        self.broker = broker
        self.folder = folder
        self.data_dir = folder / "store"
        self.prefix = f"t{uuid.uuid4().hex[:8]}"
        self.settings = {
            "kafka.brokers": broker.address,
            "kafka.prefix": self.prefix,
            "kafka.partitions": 3,
            "kafka.connect_seconds": 60,
            "kafka.shutdown_seconds": 120,
            "store.data_dir": str(self.data_dir),
        }
        self.workers = []

    def close(self):
        for worker in self.workers:
            worker.process.kill()
            worker.process.wait()
            print(f"--- {worker.log_path.name}\n{worker.log}")

    def topic(self, name):
        return f"{self.prefix}.{name}"

    def config(self, **kafka):
        return load_config(flags=self.settings | {f"kafka.{key}": kafka[key] for key in kafka})

    def variables(self, settings=None):
        merged = self.settings | (settings or {})
        return {f"GOLEM_{k.replace('.', '_').upper()}": str(v) for k, v in merged.items()}

    def start(self, *arguments, command=WORKER, settings=None):
        environment = os.environ | {"PYTHONPATH": str(ROOT)} | self.variables(settings)
        log_path = self.folder / f"worker-{len(self.workers)}.log"
        self.workers.append(WorkerProcess([*command, *arguments], environment, log_path))
        return self.workers[-1]

    def drain(self, *arguments, settings=None):
        return self.start("--until-idle", "0", *arguments, settings=settings).wait()

    def produce(self, records):
        with Producer(config=self.config()) as producer:
            for record in records:
                producer.send(record)

    def send_raw(self, topic, values, **options):
        with closing(KafkaProducer(bootstrap_servers=self.broker.address)) as producer:
            for delivery in [producer.send(topic, value, **options) for value in values]:
                delivery.get(DEADLINE_SECONDS)

    def admin(self):
        return closing(KafkaAdminClient(bootstrap_servers=self.broker.address))

    def make_topics(self, *, limit):
        """Make them as a broker's operator would."""
        layout = {"num_partitions": 1, "configs": {"max.message.bytes": str(limit)}}
        names = map(self.topic, ("events", "shards", "alerts", "rejects"))
        with self.admin() as admin:
            admin.create_topics(dict.fromkeys(names, layout), wait_for_metadata=True)

    def limit_of(self, name):
        with self.admin() as admin:
            asked = [ConfigResource("TOPIC", self.topic(name))]
            found = admin.describe_configs(asked, config_filter="all")["topic"]
        return int(found[self.topic(name)]["max.message.bytes"]["value"])

    def committed(self, name):
        with self.admin() as admin:
            found = admin.list_group_offsets(self.prefix)[self.prefix]
        return sum(at.offset for key, at in found.items() if key.topic == self.topic(name))

    def messages(self, name):
        with closing(KafkaConsumer(bootstrap_servers=self.broker.address)) as consumer:
            topic = self.topic(name)
            partitions = [TopicPartition(topic, n) for n in consumer.partitions_for_topic(topic)]
            consumer.assign(partitions)
            consumer.seek_to_beginning()
            found = []
            for partition, end in consumer.end_offsets(partitions).items():
                while consumer.position(partition) < end:
                    found += [m for batch in consumer.poll(100).values() for m in batch]
            return found

    def values(self, name):
        return [json.loads(message.value) for message in self.messages(name)]


class Traffic:
    """Three chains that keep producing while the test waits, so that faults hit work in hand."""

    def __init__(self, site, chain_ids=(1, 10, 137)):
        self.site = site
        self.chains = [SimulatedChain(chain_id=n, transactions_per_block=40) for n in chain_ids]
        self.records = []

    def send(self, count=2, **options):
        records = [record for chain in self.chains for record in chain.blocks(count, **options)]
        self.site.produce(records)
        self.records += records

    def until(self, condition, what):
        def step():
            if len(self.records) < 2000:
                self.send()
            return condition()

        wait_for(step, what)

    def until_logged(self, worker, words):
        before = worker.log.count(words)

        def is_logged():
            assert worker.process.poll() is None, worker.log
            return worker.log.count(words) > before

        self.until(is_logged, f"{words!r} in {worker.log_path}")


class Receiver(HTTPServer):
    """A webhook that answers `status`, and keeps the alerts that it took."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Receive)
        self.url = f"http://127.0.0.1:{self.server_port}/hook/s3cret-path"
        self.status = 204
        self.requests = []
        self.alerts = []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()


class _Receive(BaseHTTPRequestHandler):
    def do_POST(self):
        body, status = self.rfile.read(int(self.headers["Content-Length"])), self.server.status
        self.server.requests.append(self.headers)
        if status < 300:
            self.server.alerts.append(json.loads(body))
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def do_GET(self):
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass
