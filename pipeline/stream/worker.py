"""One worker: its two stages, the work between messages, and an orderly end."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import ExitStack, closing, suppress
from typing import Any

from faust.types import TP
from faust.types.transports import ProducerT

from pipeline.core.config import GolemConfig
from pipeline.runtime.extensions.host import ToolboxFactory
from pipeline.runtime.notify.post import Post
from pipeline.stream.adapter import Consumer
from pipeline.stream.cluster import Cluster
from pipeline.stream.etl.bridge import Bridge
from pipeline.stream.lag_meter import LagMeter
from pipeline.stream.message import KafkaMessage
from pipeline.stream.metrics import Metrics, MetricsServer
from pipeline.stream.partitioning import Partitioner
from pipeline.stream.publisher import Publisher
from pipeline.stream.relay import Relay
from pipeline.stream.shards import Shards
from pipeline.stream.topics import prepare_store
from pipeline.stream.vigil import WorkerProbe
from pipeline.stream.watchdog import Watchdog
from storage import Gap, StorageError

log = logging.getLogger(__name__)

_TEND_SECONDS = 0.25
_MEASURE_SECONDS = 0.5
_UNHEALTHY_SECONDS = 30
_FAREWELL_SECONDS = 5

Stage = Callable[[Sequence[KafkaMessage]], Awaitable[None]]


class Worker:
    """`over` is set when the worker is idle or has failed; its application then stops it."""

    def __init__(
        self,
        config: GolemConfig,
        consumer: Consumer,
        producer: ProducerT,
        toolbox: ToolboxFactory,
        until_idle: float | None,
    ) -> None:
        self.over = asyncio.Event()
        self.failure: BaseException | None = None
        self._config = config.kafka
        self._consumer = consumer
        self._until_idle = until_idle
        self._busy_at = time.monotonic()
        self._has_joined = self._is_stopping = False
        self._chores: list[asyncio.Task[None]] = []
        self.watchdog = Watchdog(config.kafka.patience_seconds)
        with ExitStack() as opened:
            cluster = opened.enter_context(closing(Cluster(config.kafka)))
            self._store, self._topics = store, topics = prepare_store(cluster, config)
            self._metrics = metrics = Metrics(store)
            if config.kafka.metrics:
                server = MetricsServer(config.kafka, metrics, self._trouble)
                opened.callback(server.close)
                log.info("metrics are at %s/metrics", server.url)
            publisher = Publisher(producer, metrics)
            self._post = Post(config, lambda name: metrics.alerts.labels(name).inc())
            opened.callback(self._post.close, 0)
            self._partitioner = Partitioner(store, topics, publisher, metrics)
            opened.callback(self._partitioner.close)
            self._bridge = Bridge.of(config.kafka, cluster, self._partitioner)
            if self._bridge:
                opened.callback(self._bridge.close)
            self._shards = Shards(
                store, config, topics, metrics, toolbox, self._post, self._on_halt
            )
            self._probe = WorkerProbe(self._shards, self.watchdog, config.kafka.patience_seconds)
            self._relay = Relay(self._shards, publisher, topics.alerts.name, metrics)
            self._lag_meter = LagMeter(cluster, topics, store.path, metrics, self.watchdog)
            self.close = opened.pop_all().close
        consumer.owner = self

    def start(self) -> None:
        self.watchdog.start()
        self._post.keep_vigil(self._probe)
        chores = [self._tend(), self._watch(), self._relay.run()]
        if self._bridge:
            chores.append(self._bridge.run())
        self._chores = [asyncio.create_task(self._guarded(chore)) for chore in chores]

    async def partition_events(self, messages: Sequence[KafkaMessage]) -> None:
        await self._guarded(self._handle(messages, self._partitioner.partition_events))

    async def store_shard_messages(self, messages: Sequence[KafkaMessage]) -> None:
        await self._guarded(self._handle(messages, self._shards.store))
        self._relay.wake()
        self._probe.fed_at |= {message.partition: time.monotonic() for message in messages}

    def fail(self, error: BaseException) -> None:
        self.failure = self.failure or error
        self.over.set()

    async def stop(self) -> None:
        """Take no more messages, finish the commit in hand, and let go of the shards."""
        if self._is_stopping:
            return
        self._is_stopping = True
        seconds = self._config.shutdown_seconds
        self.watchdog.end_within(seconds, failure=self._cause() or f"no end after {seconds:g} s")
        for chore in self._chores:
            chore.cancel()
        await asyncio.gather(*self._chores, return_exceptions=True)
        if not self.failure:
            await self._guarded(self._say_farewell())
        last_seconds = 0 if self.failure else min(_FAREWELL_SECONDS, seconds / 3)
        await self._guarded(asyncio.to_thread(self._post.close, last_seconds))
        with suppress(StorageError, OSError):
            self._warn_of_undelivered()
        await self._guarded(self._shards.close())
        counts = self._shards.counts
        log.info(
            "stopped: %d new, %d repeated, %d rejected",
            counts.new,
            counts.repeated,
            counts.rejected,
        )
        # Only the goodbye to the broker is left, and a dead one would never answer it.
        self.watchdog.end_within(_FAREWELL_SECONDS, failure=self._cause())

    def keeps_offset(self, partition: TP) -> bool:
        return partition.topic == self._topics.shards.name

    def stored_offset(self, partition: TP) -> tuple[int, int | None] | None:
        return self._shards.first_offsets.get(partition.partition)

    def on_assignment(self, partitions: set[TP]) -> None:
        self._has_joined = True
        if not self._is_stopping:
            shards = {p.partition for p in partitions if self.keeps_offset(p)}
            events = sorted(p.partition for p in partitions if not self.keeps_offset(p))
            log.info("assigned shards %s and event partitions %s", sorted(shards), events)
            self._shards.own(shards)

    def on_expired(self, partition: TP, first: int, stop: int) -> None:
        cause = (
            f"retention removed offsets {first} to {stop - 1} of {partition.topic}/"
            f"{partition.partition} before they were read"
        )
        log.warning("gap: %s; produce their blocks again", cause)
        self._metrics.expired.labels(partition.topic).inc(stop - first)
        self._store.record_gap(Gap(cause=cause))
        self._post.tell(f"gap:{partition.topic}", "warning", f"There is a gap: {cause}.")

    def _on_halt(self, shard: int) -> None:
        self._consumer.forget(TP(self._topics.shards.name, shard))

    async def _handle(self, messages: Sequence[KafkaMessage], stage: Stage) -> None:
        for partition in dict.fromkeys(TP(m.topic, m.partition) for m in messages):
            offsets = self._consumer.offsets.get(partition)
            if offsets is None or self._is_stopping or self.failure:
                continue
            own = (m for m in messages if m.partition == partition.partition)
            if taken := [message for message in own if offsets.take(message.offset)]:
                if joined := offsets.join(taken):
                    await stage(joined)
                offsets.finish()
                self._busy_at = time.monotonic()
                self._metrics.messages.labels(partition.topic).inc(len(taken))

    async def _guarded(self, work: Coroutine[Any, Any, None]) -> None:
        """Any failure ends the worker: what was not committed is then read again."""
        try:
            await work
        except Exception as error:
            self.fail(error)

    async def _tend(self) -> None:
        while True:
            await self._shards.tend()
            await asyncio.sleep(_TEND_SECONDS)

    async def _watch(self) -> None:
        while True:
            started = time.monotonic()
            if is_done := await self._measure():
                self._probe.caught_up_at = started
            if self._lag_meter.is_reachable and self._consumer.owned:
                self._shards.confirmed_at = started
            if not is_done or (self._bridge and not self._bridge.is_idle):
                self._busy_at = time.monotonic()
            elif await self._has_been_idle(started):
                self.over.set()
            await asyncio.sleep(_MEASURE_SECONDS / (2 if self._until_idle is not None else 1))

    async def _measure(self) -> bool:
        bridged = self._bridge.reader.positions if self._bridge else {}
        is_tidying = self._shards.is_tidying
        return await self._lag_meter.measure(self._consumer, bridged, is_tidying=is_tidying)

    async def _has_been_idle(self, now: float) -> bool:
        if self._until_idle is None:
            return False
        busy_at = max(self._busy_at, self._bridge.busy_at if self._bridge else 0)
        if now - busy_at <= self._until_idle:
            return False
        return await asyncio.to_thread(self._lag_meter.is_group_done, self._config.prefix)

    async def _say_farewell(self) -> None:
        await self._shards.apply_entries()
        await self._shards.finish_monitors(self._config.shutdown_seconds / 4)
        with suppress(TimeoutError):  # alerts stay in the outbox, and events are read again
            async with asyncio.timeout(min(_FAREWELL_SECONDS, self._config.shutdown_seconds / 3)):
                await asyncio.gather(self._relay.flush(), self._measure())

    def _warn_of_undelivered(self) -> None:
        heads = [self._store.open_shards()[shard].head() for shard in self._metrics.owned]
        if waiting := sum(head.outbox_end - head.outbox_start for head in heads):
            log.warning("alerts not yet on the topic: %d; the next worker sends them", waiting)

    def _cause(self) -> str | None:
        return None if self.failure is None else str(self.failure) or repr(self.failure)

    def _trouble(self) -> str:
        if self._is_stopping or not self._has_joined:
            return "stopping" if self._is_stopping else "starting"
        stalled = self.watchdog.stalled_seconds
        if stalled < min(_UNHEALTHY_SECONDS, self._config.patience_seconds / 2):
            return ""
        return f"no progress for {stalled:.0f} s: {self.watchdog.obstacle}"
