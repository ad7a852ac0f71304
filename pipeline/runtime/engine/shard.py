"""One shard's writer: admit, score, commit."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Protocol, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.core.config import GolemConfig
from pipeline.core.errors import StoreError
from pipeline.evm.facts.columns import Facts
from pipeline.evm.names import Names
from pipeline.learning.groundwork import Groundwork
from pipeline.learning.journal_progress import keep_places
from pipeline.learning.learner import Notice
from pipeline.runtime.engine.alerts import alerted_rows, alerts_of
from pipeline.runtime.engine.migration import migrate_shard
from pipeline.runtime.engine.report import ChainNotice, Report
from pipeline.runtime.engine.shard_model import ShardModel, holds_signals
from pipeline.runtime.engine.upkeep import Upkeep
from storage import Admission, Batch, StorageError, Store
from storage.index import ShardIndex
from storage.types.entries import CompactEntry, PruneEntry
from storage.types.schema import attached_columns, overlaid
from storage.types.values import Take

# A checkpoint is due when a segment closes, which bounds the work of a recovery. Between them,
# readers get previews: soon after news or many rows, and otherwise seldom. Neither changes a
# result, so the wall clock may time them.
_PREVIEW_SECONDS, _QUIET_PREVIEW_SECONDS = 30, 300
_PREVIEW_ROWS = 5000

_log = logging.getLogger(__name__)


class Observer(Protocol):
    """All that a shard needs of the runtime."""

    def extra_signals(self, facts: Facts) -> Mapping[str, NDArray[np.float32]]: ...

    def committed(self, report: Report) -> None: ...


class ShardEngine:
    """Holds the shard's lock until closed. One thread at a time may call it.

    `wait` is how many seconds to wait for the lock; None is for ever.
    """

    def __init__(
        self,
        store: Store,
        shard: int,
        config: GolemConfig,
        runtime: Observer | None,
        *,
        wait: float | None = 0,
        on_wait: Callable[[str], None] | None = None,
        take: Take = "free",
    ) -> None:
        self.shard = shard
        # Monitors set these. They are called after each commit of rows, and before each batch.
        self.on_commit: Callable[[Report], None] = lambda _: None
        self.on_idle: Callable[[], None] = lambda: None
        self._store = store
        self._runtime = runtime
        self._names = Names(config, store)
        self._shown_at, self._unshown_rows = time.monotonic(), 0
        self._ahead_of_store = False
        migrate_shard(store, shard, config, wait=wait, on_wait=on_wait, take=take)
        with ExitStack() as opened:
            self.writer = opened.enter_context(
                store.writer(
                    shard,
                    wait=wait,
                    on_wait=on_wait,
                    warm_seconds=config.store.warm_seconds,
                    take=take,
                )
            )
            self._model = ShardModel.recover(store, config, self.writer)
            keep_places(store, shard, self._model.progress.places)
            self._index = ShardIndex(store, shard)
            opened.callback(self._index.close)
            # Even an idle shard must look for its transactions among other hosts' new rows.
            rest = config.store.publish_seconds if store.bucket and store.spread > 1 else None
            self._upkeep = Upkeep(self.writer, self._index, rest)
            self._opened = opened.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def process(
        self, batch: Batch, offsets: Mapping[str, int] | None = None, work: Groundwork | None = None
    ) -> list[Report]:
        """Store a batch durably; `offsets` move in the commit that ends it.

        `work` is for the whole batch, if the caller has done it already.
        """
        self.apply_entries()
        reports = []
        while total := batch.records.num_rows:
            started = time.perf_counter()
            admission = self.writer.admit(batch)
            last = admission.consumed == total
            with self._changing():
                reports.append(self._commit(admission, work, offsets if last else None, started))
            self._publish(reports[-1])
            self.on_commit(reports[-1])
            batch = batch.slice(admission.consumed, total)
        if offsets and not reports:
            self.writer.commit_state(offsets=offsets)
        return reports

    def apply_entries(self) -> None:
        """Take up the journal's new entries. An idle driver calls this every second or so."""
        with self._changing():
            news = self._store.journal.read(after=self._model.progress.applied)
            for each in news:
                if isinstance(each.entry, CompactEntry | PruneEntry):
                    self._tidy(each.entry, each.number)
                self._model.apply(each, self.writer.next_seq)
            if news:
                keep_places(self._store, self.shard, self._model.progress.places)
            # Only rows are rolled forward after a crash, so an entry needs a checkpoint.
            if news or self.writer.wants_checkpoint:
                self._save()
            elif self._preview_is_due():
                self._shown_at, self._unshown_rows = time.monotonic(), 0
                self.writer.commit_preview(self._model.preview())
        for _ in range(self._upkeep.merges()):
            self._publish_merge()
        self.on_idle()

    def close(self) -> None:
        with self._opened:
            try:
                if not self._ahead_of_store:
                    self.apply_entries()
                    if self._model.unsaved or self.writer.wants_checkpoint:
                        self._save()
            finally:
                self._upkeep.stop()
            if not self._ahead_of_store:
                self._upkeep.merges()
                self.writer.maintain()

    def _commit(
        self,
        admission: Admission,
        work: Groundwork | None,
        offsets: Mapping[str, int] | None,
        started: float,
    ) -> Report:
        admitted = time.perf_counter()
        batch, fresh = admission.rows, admission.fresh
        if work is None or work.facts.batch is not batch:
            work = Groundwork.of(Facts.of(batch, self._names.chains))
        fingerprints = work.facts.fingerprints()
        fingerprinted = time.perf_counter()
        extra_signals = self._runtime.extra_signals if self._runtime else lambda _: {}
        facts = self._model.price(work, fresh)
        scores = self._model.score(facts, fresh, extra_signals)
        rows = alerted_rows(facts.batch, fresh, fingerprints, scores, self._names) if scores else []
        notices = self._model.take_notices()
        scored = time.perf_counter()
        news = any(each.notice.kind != "tick" for each in notices)
        self._unshown_rows += _PREVIEW_ROWS if news else len(fresh)
        saving = holds_signals(batch) or self.writer.wants_checkpoint
        committed = self.writer.commit(
            admission,
            fingerprints,
            scores,
            attached=attached_columns(facts.batch),
            alerts=alerts_of(rows, notices),
            offsets=offsets,
            checkpoint=self._checkpoint() if saving else None,
        )
        seconds = {
            "admit": admitted - started,
            "fingerprint": fingerprinted - admitted,
            "score": scored - fingerprinted,
            "commit": time.perf_counter() - scored,
        }
        return Report(
            self.shard,
            batch=batch,
            stored=_numbered(facts.batch, scores, committed.first_seq) if fresh.all() else None,
            counts=admission.counts,
            scored=int(fresh.sum()),
            notices=notices,
            alerts=committed.alerts,
            seconds=seconds,
        )

    def _tidy(self, entry: CompactEntry | PruneEntry, number: int) -> None:
        self._save()
        try:
            with self._upkeep.paused():
                if isinstance(entry, PruneEntry):
                    self.writer.prune(entry.keep_seconds)
                else:
                    self.writer.compact()
                self._index.merge()
        except (StorageError, OSError) as error:
            # Left pending, it would fail every later writer before its first row.
            cause = f"could not {entry.kind} shard {self.shard}: {error}"
            self._model.progress.give_up(number, cause)
            if self._runtime:
                _log.warning("%s", cause)
        else:
            self._publish_merge()

    def _publish_merge(self) -> None:
        notice = ChainNotice(0, Notice("merge", {"shard": self.shard}))
        self._publish(Report(self.shard, notices=(notice,)))

    def _preview_is_due(self) -> bool:
        busy = self._unshown_rows >= _PREVIEW_ROWS
        wait = _PREVIEW_SECONDS if busy else _QUIET_PREVIEW_SECONDS
        return self._unshown_rows > 0 and time.monotonic() - self._shown_at > wait

    def _checkpoint(self) -> dict[str, bytes]:
        self._shown_at, self._unshown_rows = time.monotonic(), 0
        return self._model.snapshot()

    def _save(self) -> None:
        notices = self._model.take_notices()
        alerts = alerts_of((), notices)
        self.writer.commit_state(checkpoint=self._checkpoint(), alerts=alerts)
        self._publish(Report(self.shard, notices=notices, alerts=tuple(alerts)))

    def _publish(self, report: Report) -> None:
        self._upkeep.wake()
        if self._runtime:
            self._runtime.committed(report)

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """After a failure in here the model may know rows that the store lacks: never save it."""
        if self._ahead_of_store:
            raise StoreError(f"shard {self.shard} failed in mid-commit; open it again to recover")
        self._ahead_of_store = True
        yield
        self._ahead_of_store = False


def _numbered(batch: Batch, scores: pa.Table | None, first_seq: int) -> Batch:
    if not scores:
        return batch
    added = pa.table({"seq": first_seq + np.arange(len(scores)), "score": scores["score"]})
    return replace(batch, transactions=overlaid(batch.transactions, added))
