"""The second stage: the shards that this worker owns, written from one thread.

A shard's offset and its marks for the source partitions move in the same commit as its rows.
Its file lock is held from `tend` until the partition is lost, so two owners never overlap.
Across hosts the bucket decides, so a shard may be halted here while its partition is still ours.
It is then opened again, and read on from the offset that it has by then.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import TypeVar

from pipeline.core.config import GolemConfig
from pipeline.learning.journal_progress import KEY, JournalProgress
from pipeline.runtime.engine.report import Report
from pipeline.runtime.engine.shard import ShardEngine
from pipeline.runtime.extensions.host import ToolboxFactory
from pipeline.runtime.monitors.live import Monitors
from pipeline.runtime.notify.post import Post
from pipeline.runtime.runtime import Runtime
from pipeline.sources.limits import BATCH_TRANSACTIONS
from pipeline.stream import shard_messages
from pipeline.stream.message import KafkaMessage
from pipeline.stream.metrics import Metrics
from pipeline.stream.topics import Topics
from storage import Alert, Batch, Counts, ShardBusyError, Store
from storage.types.errors import BucketError, BucketUnavailableError, FencedError
from storage.types.values import Take

log = logging.getLogger(__name__)

T = TypeVar("T")
_HELD = " parts"  # after a partition's name: the offset of its oldest waiting part
_RETRY_SECONDS = 1


class Shards:
    """Call it from the event loop. Its thread does the work in the order of the calls."""

    def __init__(
        self,
        store: Store,
        config: GolemConfig,
        topics: Topics,
        metrics: Metrics,
        toolbox: ToolboxFactory,
        post: Post,
        on_halt: Callable[[int], None],
    ) -> None:
        self.counts = Counts()
        # For each shard that is owned and open: its offset, and that of its oldest waiting part.
        self.first_offsets: dict[int, tuple[int, int | None]] = {}
        self.is_tidying = False  # a `compact` or `prune` has the thread, so no shard can move
        self.confirmed_at = 0.0  # when the broker last answered, with the group at rest
        self._store = store
        self._on_halt = on_halt
        self._config = config
        self._topics = topics
        self._metrics = metrics
        self._post = post
        self._monitors = Monitors(config, store, post.settings)
        self._runtime = Runtime(config, store, toolbox)
        self._thread = ThreadPoolExecutor(1, "shards")
        self._engines: dict[int, ShardEngine] = {}  # only the thread touches these
        self._applied: dict[int, int] = {}  # a journal entry that each shard is known to have had
        self._tenures: dict[int, object] = {}  # a new one each time a shard is assigned
        self._releases: list[Future[None]] = []
        self._awaited: dict[int, float] = {}  # since when another has been found to hold each
        self._halted: dict[int, float] = {}  # when to try each again

    def own(self, shards: set[int]) -> None:
        """Let go of every other shard. One that came straight back stays open."""
        for lost in self._tenures.keys() - shards:
            self.first_offsets.pop(lost, None)
            self._releases.append(self._thread.submit(self._release, lost))
        self._tenures = {shard: self._tenures.get(shard, object()) for shard in shards}

    async def tend(self) -> None:
        """Open the owned shards whose lock is free, and apply the journal's new entries."""
        while self._releases:
            await asyncio.wrap_future(self._releases.pop())
        for shard, tenure in self._tenures.items():
            if shard not in self.first_offsets and self._tenures.get(shard) is tenure:
                offset = await self._run(partial(self._open, shard))
                if offset is not None and self._tenures.get(shard) is tenure:
                    self.first_offsets[shard] = offset
        await self.apply_entries()

    async def apply_entries(self) -> None:
        await self._run(self._apply_entries)

    async def store(self, messages: Sequence[KafkaMessage]) -> None:
        """Commit consecutive messages of one partition."""
        shard = messages[0].partition

        def write() -> None:
            if shard not in self._halted:
                with self._halting(shard):
                    self._store_messages(messages)

        await self._run(write)

    async def outbox(self, shard: int, *, limit: int) -> list[tuple[int, Alert]]:
        def read() -> list[tuple[int, Alert]]:
            engine = self._engines.get(shard)
            return engine.writer.outbox(limit=limit) if engine and not engine.writer.fenced else []

        return await self._run(read)

    async def acknowledge(self, shard: int, number: int) -> None:
        def write() -> None:
            if engine := self._engines.get(shard):
                with self._halting(shard):
                    engine.writer.acknowledge(number)

        await self._run(write)

    async def finish_monitors(self, seconds: float) -> None:
        with suppress(FencedError):  # the next owners go on from the monitors' positions
            await self._run(partial(self._monitors.close, seconds))

    async def close(self) -> None:
        self.first_offsets.clear()
        try:
            await self._run(self._close)
        finally:
            self._thread.shutdown(wait=False)

    async def _run(self, work: Callable[[], T]) -> T:
        result = await asyncio.wrap_future(self._thread.submit(work))
        for shard in list(self._halted):
            if self.first_offsets.pop(shard, None):
                self._on_halt(shard)
        return result

    @contextmanager
    def _halting(self, shard: int) -> Iterator[None]:
        try:
            yield
        except (FencedError, BucketUnavailableError) as error:
            if shard not in self._halted:
                log.warning("shard %d waits: %s", shard, error)
            if isinstance(error, FencedError):
                self._release(shard)
            self._halted[shard] = time.monotonic() + _RETRY_SECONDS

    def _open(self, shard: int) -> tuple[int, int | None] | None:
        if time.monotonic() < self._halted.get(shard, 0):
            return None
        with self._halting(shard):
            if engine := self._engines.get(shard):
                engine.writer.flush()
            elif not (engine := self._take(shard)):
                return None
            self._halted.pop(shard, None)
            stored, place = engine.writer.offsets(), self._topics.shards.place_of(shard)
            offset, held_from = stored.get(place, 0), stored.get(place + _HELD, 0)
            log.info("shard %d is open, at offset %d", shard, offset)
            return offset, held_from if place + _HELD in stored and held_from < offset else None
        return None

    def _take(self, shard: int) -> ShardEngine | None:
        """An owner on another host gets a while to publish its last commits, and is then fenced.

        Only while the broker answers, or a worker that is cut off would fence its successor.
        """
        waited = self.confirmed_at - self._awaited.get(shard, self.confirmed_at)
        take: Take = "any" if waited > self._config.kafka.session_seconds / 3 else "assigned"
        try:
            engine = ShardEngine(self._store, shard, self._config, self._runtime, take=take)
        except ShardBusyError:
            if shard not in self._awaited:
                log.warning("waiting for shard %d: its last owner has not let go", shard)
                self._awaited[shard] = time.monotonic()
            return None
        self._awaited.pop(shard, None)
        self._engines[shard] = engine
        self._metrics.owned = set(self._engines)
        self._applied[shard] = JournalProgress.of(self._store.checkpoint(shard, KEY)).applied
        self._post.attach(shard, engine.writer.outboxes)
        self._monitors.attach(engine)
        return engine

    def _release(self, shard: int) -> None:
        self._awaited.pop(shard, None)
        if engine := self._engines.pop(shard, None):
            self._metrics.owned = set(self._engines)
            with suppress(FencedError), closing(engine):
                self._monitors.detach(shard)
                self._post.detach(shard)
                with suppress(BucketError):  # now, as closing may outlast the next owner's patience
                    engine.writer.flush()
            fate = "was taken by another host" if engine.writer.fenced else "is handed over"
            log.info("shard %d %s", shard, fate)

    def _apply_entries(self) -> None:
        for engine in list(self._engines.values()):
            with self._halting(engine.shard):
                if engine.writer.fenced:
                    engine.writer.flush()  # which says by whom
                self._apply_to(engine)

    def _apply_to(self, engine: ShardEngine) -> None:
        entries = self._store.journal.read(after=self._applied[engine.shard])
        tidying = [entry.kind for entry in entries if entry.kind in ("compact", "prune")]
        for verb in tidying:
            log.info("shard %d is asked to %s; scoring waits for that", engine.shard, verb)
        self.is_tidying = bool(tidying)
        try:
            engine.apply_entries()
        finally:
            self.is_tidying = False
        if entries:
            self._applied[engine.shard] = entries[-1].number

    def _close(self) -> None:
        with ExitStack() as ending:
            while self._engines:
                ending.enter_context(suppress(FencedError))
                ending.callback(self._engines.popitem()[1].close)
            ending.callback(self._monitors.close, 0)
            # First, so that the verdicts of its last turn are in the journal when shards close.
            self._runtime.close()

    def _store_messages(self, messages: Sequence[KafkaMessage]) -> None:
        engine = self._engines[messages[0].partition]
        place = self._topics.shards.place_of(engine.shard)
        offsets = engine.writer.offsets()
        held: list[Batch] = []
        rows = 0
        for message in messages:
            held.append(self._unpack(message, offsets))
            rows += max(held[-1].transactions.num_rows, held[-1].records.num_rows)
            offsets[place] = message.offset + 1
            if message.held_from is not None:
                offsets[place + _HELD] = message.held_from
            elif place + _HELD in offsets:  # a stored key cannot be taken away
                offsets[place + _HELD] = offsets[place]
            if rows >= BATCH_TRANSACTIONS or message is messages[-1]:
                self._apply_to(engine)
                for report in engine.process(Batch.concat(held), offsets):
                    self._count(report)
                held, rows = [], 0

    def _unpack(self, message: KafkaMessage, marks: dict[str, int]) -> Batch:
        """Give the records that the shard has not had, and raise their origin's mark."""
        for unfinished in message.unfinished:
            # No loss: their sender died before its event counted as read, so it was sent again.
            log.info("dropped the unfinished parts at %s, %s", unfinished.source, unfinished.line)
        if not message.is_whole:
            return message.reject(message.fault) if message.fault else Batch.empty()
        try:
            part = shard_messages.decode(message.value, message.headers, spread=self._topics.spread)
        except shard_messages.BadMessageError as error:
            return message.reject(str(error))
        if part.origin is None or part.places is None or not len(part.places):
            return part.batch
        mark = marks.get(part.origin, 0)
        marks[part.origin] = max(mark, int(part.places[-1]) + 1)
        return part.after(mark)

    def _count(self, report: Report) -> None:
        self.counts += report.counts
        for outcome in ("new", "repeated", "superseded", "orphaned"):
            self._metrics.transactions.labels(outcome).inc(getattr(report.counts, outcome))
        self._metrics.rejects.inc(report.counts.rejected)
        for stage, seconds in report.seconds.items():
            self._metrics.seconds.labels(stage).observe(seconds)
