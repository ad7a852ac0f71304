"""The engine with no broker: one process writes every shard that its records need."""

import logging
import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import Self

from pipeline.core.config import GolemConfig
from pipeline.runtime.engine.migration import migrate_store
from pipeline.runtime.engine.partitioning import split_by_shard
from pipeline.runtime.engine.shard import ShardEngine
from pipeline.runtime.extensions.host import ToolboxFactory
from pipeline.runtime.notify.webhook import Webhook
from pipeline.runtime.runtime import Runtime
from storage import Batch, Counts, Store

# Long enough for a command that applies a label to finish.
_LOCK_WAIT_SECONDS = 10
_DELIVERY_SECONDS = 0.25

_log = logging.getLogger(__name__)


class Engine:
    def __init__(self, store: Store, config: GolemConfig, toolbox: ToolboxFactory) -> None:
        migrate_store(store, config)
        self._store = store
        self._config = config
        self._runtime = Runtime(config, store, toolbox)
        self._shards: dict[int, ShardEngine] = {}
        self.counts = Counts()
        self.alerts = 0
        self._closing = threading.Event()
        self._courier: threading.Thread | None = None
        if webhook := Webhook.of(config.alerts):
            self._courier = threading.Thread(target=self._deliver, args=[webhook], daemon=True)
            self._courier.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def process(self, batch: Batch, on_commit: Callable[[Batch], None] = lambda _: None) -> Counts:
        """Store a batch durably, and say what became of it."""
        counts = Counts()
        for shard, part in split_by_shard(self._store, batch).items():
            for report in self._shard(shard).process(part):
                counts += report.counts
                on_commit(report.batch)
                self.alerts += sum(not alert.withdrawn for alert in report.alerts)
        self.counts += counts
        return counts

    def apply_entries(self) -> None:
        """Call this every second or so while there is nothing to process."""
        for engine in self._shards.values():
            engine.apply_entries()

    def close(self) -> None:
        with ExitStack() as closing:
            for engine in self._shards.values():
                closing.callback(engine.close)
            if self._courier:
                closing.callback(self._courier.join)
            self._closing.set()
            # First, so that the verdicts of its last turn are in the journal when shards close.
            self._runtime.close()

    def _deliver(self, webhook: Webhook) -> None:
        """Post alerts on a thread, so that a slow receiver cannot stall ingest."""
        last_round = False
        while not last_round:
            last_round = self._closing.wait(_DELIVERY_SECONDS)
            for engine in list(self._shards.values()):
                webhook.drain(engine.writer)

    def _shard(self, shard: int) -> ShardEngine:
        if shard not in self._shards:
            self._shards[shard] = ShardEngine(
                self._store,
                shard,
                self._config,
                self._runtime,
                wait=_LOCK_WAIT_SECONDS,
                on_wait=_log.warning,
            )
        return self._shards[shard]
