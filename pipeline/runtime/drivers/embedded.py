"""The engine with no broker: one process writes every shard that its records need."""

import logging
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Self

from pipeline.core.config import GolemConfig
from pipeline.evm.chains import Chains
from pipeline.evm.facts.columns import Facts
from pipeline.learning.groundwork import Groundwork
from pipeline.runtime.engine.migration import migrate_store
from pipeline.runtime.engine.partitioning import split_by_shard
from pipeline.runtime.engine.shard import ShardEngine
from pipeline.runtime.extensions.host import ToolboxFactory
from pipeline.runtime.monitors.live import Monitors
from pipeline.runtime.notify.courier import GRACE_SECONDS
from pipeline.runtime.notify.post import Post
from pipeline.runtime.runtime import Runtime
from storage import Batch, Counts, ShardBusyError, Store
from storage.types.batch import RecordKind

# Long enough for a command that applies a label to finish.
_LOCK_WAIT_SECONDS = 10

_log = logging.getLogger(__name__)


class Engine:
    def __init__(self, store: Store, config: GolemConfig, toolbox: ToolboxFactory) -> None:
        migrate_store(store, config)
        self._store = store
        self._config = config
        with ExitStack() as opened:
            self.post = opened.enter_context(Post(config))
            self._monitors = Monitors(config, store, self.post.settings)
            self._runtime = Runtime(config, store, toolbox)
            opened.pop_all()
        self._shards: dict[int, ShardEngine] = {}
        self.counts = Counts()
        self._triage_alerts = 0
        self._chains, self._was_new = Chains(config.names.chains), True
        try:
            self._resume_delivery()
        except BaseException:
            self.close(0)
            raise

    @property
    def alerts(self) -> int:
        return self._triage_alerts + self._monitors.raised

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self.close(GRACE_SECONDS if failure else None)

    def prepare(self, batch: Batch) -> tuple[Batch, Groundwork | None]:
        """Do, on any thread, the work on a batch that needs no order.

        That serves only if all its rows are new, so it is left out after a batch with old ones.
        """
        batch = batch.joined()
        has_traces_alone = RecordKind.TRACE in batch.records["kind"].to_numpy()
        if self._store.shards > 1 or not self._was_new or has_traces_alone:
            return batch, None
        return batch, Groundwork.of(Facts.of(batch, self._chains))

    def process(
        self,
        batch: Batch,
        on_commit: Callable[[Batch], None] = lambda _: None,
        work: Groundwork | None = None,
    ) -> Counts:
        """Store a batch durably, and say what became of it."""
        counts = Counts()
        for shard, part in split_by_shard(self._store, batch).items():
            for report in self._shard(shard).process(part, work=work):
                counts += report.counts
                on_commit(report.batch)
                self._triage_alerts += sum(not alert.withdrawn for alert in report.alerts)
        self.counts += counts
        self._was_new = counts.new == len(batch.transactions)
        return counts

    def apply_entries(self) -> None:
        """Call this every second or so while there is nothing to process."""
        for engine in self._shards.values():
            if engine.writer.fenced:
                engine.writer.flush()  # which raises why
            engine.apply_entries()

    def close(self, delivery_seconds: float | None = None) -> None:
        with ExitStack() as closing:
            for engine in self._shards.values():
                closing.callback(engine.close)
            closing.callback(self.post.close, delivery_seconds)
            closing.callback(self._monitors.close, delivery_seconds)
            # First, so that the verdicts of its last turn are in the journal when shards close.
            self._runtime.close()

    def _resume_delivery(self) -> None:
        """Match and send what an earlier run left, even if no block comes.

        One of several shards waits for its next block: its lock may be another chain's to take.
        """
        shards = self._store.destinations() if self._store.shards == 1 else []
        for shard, destinations in enumerate(shards):
            is_owed = any(each.waiting or each.failed for each in destinations.values())
            if is_owed or self._monitors.has_backlog(shard):
                with suppress(ShardBusyError):
                    self._shard(shard, wait=0)

    def _shard(self, shard: int, wait: float = _LOCK_WAIT_SECONDS) -> ShardEngine:
        if shard not in self._shards:
            self._shards[shard] = ShardEngine(
                self._store,
                shard,
                self._config,
                self._runtime,
                wait=wait,
                on_wait=_log.warning,
                take="silent",
            )
            self.post.attach(shard, self._shards[shard].writer.outboxes)
            self._monitors.attach(self._shards[shard])
        return self._shards[shard]
