"""Prometheus metrics and a health check, served from a thread so that a stuck worker answers."""

import errno
import socket
import threading
from collections.abc import Callable, Collection, Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from pipeline.core.config.kafka import KafkaConfig
from pipeline.core.errors import ConfigError
from pipeline.runtime.notify.targets import TOPIC
from storage import Store
from storage.bucket.receipts import read_receipt
from storage.read.shard import Snapshot
from storage.read.status import shard_status
from storage.types.destinations import Destination
from storage.types.errors import StorageError

DEFAULT_PORTS = range(9464, 9528)


class Metrics:
    def __init__(self, store: Store) -> None:
        self.owned: Collection[int] = ()  # the shards that the worker has open
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.registry.register(_StoreCollector(store, lambda: self.owned))
        self.messages = self._counter("messages", "Messages handled", "topic")
        self.transactions = self._counter("transactions", "Transactions admitted", "outcome")
        self.rejects = self._counter("rejects", "Records that could not be read")
        self.alerts = self._counter("alerts", "Alerts and withdrawals delivered", "to")
        self.retries = self._counter("send_retries", "Sends that the broker did not confirm")
        self.expired = self._counter("expired_messages", "Unread when retention took them", "topic")
        self.lag = Gauge(
            "golem_lag_messages", "Messages waiting", ["topic", "partition"], registry=self.registry
        )
        self.seconds = Histogram(
            "golem_stage_seconds",
            "Time a batch spends in a stage",
            ["stage"],
            registry=self.registry,
        )

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"golem_{name}", meaning, labels, registry=self.registry)


class _StoreCollector(Collector):
    """With a bucket it tells only of the worker's own shards, so that a scrape fetches nothing."""

    def __init__(self, store: Store, owned: Callable[[], Collection[int]]) -> None:
        self._store, self._owned = store, owned

    def _snapshots(self) -> list[Snapshot]:
        if not self._store.bucket:
            return self._store.snapshots()
        return [self._store.open_shards()[shard].snapshot() for shard in sorted(self._owned())]

    def collect(self) -> Iterator[Metric]:
        sizes = GaugeMetricFamily("golem_tier_bytes", "Size on disk", labels=["shard", "tier"])
        outbox = GaugeMetricFamily("golem_outbox_alerts", "Not yet delivered", labels=["shard"])
        dropped = CounterMetricFamily(
            "golem_dropped_alerts", "Left a full outbox undelivered", labels=["shard"]
        )
        unsent = GaugeMetricFamily("golem_unsent_bytes", "Not yet in the bucket", labels=["shard"])
        try:
            snapshots = self._snapshots()
            shards = [shard_status(snapshot) for snapshot in snapshots]
            for each in snapshots if self._store.bucket else ():
                behind = each.head.logged_bytes - read_receipt(each.shard.path).sent.logged_bytes
                unsent.add_metric([str(each.shard.number)], max(behind, 0))
        except StorageError:
            return  # the other metrics still tell what the worker is doing
        accounts = {each.shard.number: dict(each.head.destinations or {}) for each in snapshots}
        for shard, account in zip(shards, accounts.values(), strict=True):
            tiers = {"hot": shard.hot_bytes, "warm": shard.warm_bytes, "cold": shard.cold_bytes}
            for tier, size in tiers.items():
                sizes.add_metric([str(shard.shard), tier], size)
            account[TOPIC] = Destination(
                subscription=None, waiting=shard.outbox, dropped=shard.outbox_dropped
            )
            outbox.add_metric([str(shard.shard)], max(each.waiting for each in account.values()))
            dropped.add_metric([str(shard.shard)], sum(each.dropped for each in account.values()))
        yield from (sizes, outbox, dropped, unsent)
        yield from _by_destination(accounts)


def _by_destination(accounts: dict[int, dict[str, Destination]]) -> Iterator[Metric]:
    for count, kind, meaning in (
        ("waiting", GaugeMetricFamily, "Alerts not yet delivered"),
        ("failed", GaugeMetricFamily, "Alerts refused for good, and set aside"),
        ("dropped", CounterMetricFamily, "Alerts pushed out of a full queue"),
    ):
        family = kind(f"golem_destination_{count}", meaning, labels=["shard", "to"])
        for shard, account in accounts.items():
            for name, destination in account.items():
                family.add_metric([str(shard), name], getattr(destination, count))
        yield family


class MetricsServer(ThreadingHTTPServer):
    """`trouble` says what is wrong with the worker, or nothing."""

    def __init__(self, config: KafkaConfig, metrics: Metrics, trouble: Callable[[], str]) -> None:
        self.metrics = metrics
        self.trouble = trouble
        host = config.metrics_host
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        ports = [config.metrics_port] if config.metrics_port else DEFAULT_PORTS
        for port in ports:
            try:
                super().__init__((host, port), _Handler)
                break
            except OSError as error:
                if error.errno != errno.EADDRINUSE or port == ports[-1]:
                    problem = f"cannot serve metrics on {host}:{port}: {error.strerror}"
                    raise ConfigError(f"{problem}; choose another --metrics-port") from error
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.1], name="metrics", daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, *request: object) -> None:
        """A scraper that hangs up is not worth a traceback."""


class _Handler(BaseHTTPRequestHandler):
    server: MetricsServer
    timeout = 10

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path == "/metrics":
            body = generate_latest(self.server.metrics.registry)
            self._answer(HTTPStatus.OK, body, CONTENT_TYPE_LATEST)
        elif path != "/healthz":
            self._answer(HTTPStatus.NOT_FOUND, b"try /metrics or /healthz\n")
        elif trouble := self.server.trouble():
            self._answer(HTTPStatus.SERVICE_UNAVAILABLE, f"{trouble}\n".encode())
        else:
            self._answer(HTTPStatus.OK, b"ok\n")

    def do_HEAD(self) -> None:
        self.do_GET()

    def _answer(self, status: int, body: bytes, kind: str = "text/plain; charset=utf-8") -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *request: object) -> None:
        """Scrapes would drown the worker's log."""
