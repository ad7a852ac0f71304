"""Compares the worker's offsets with the broker: lag, progress, idleness and lost topics."""

import asyncio
import logging
import time
from collections.abc import Container, Mapping
from pathlib import Path

from faust.types import TP

from pipeline.core.errors import GolemError, UnavailableError
from pipeline.stream.adapter import Consumer
from pipeline.stream.cluster import Cluster, Partition
from pipeline.stream.lag import Lag, withdraw_lag, write_lag
from pipeline.stream.metrics import Metrics
from pipeline.stream.topics import Topics
from pipeline.stream.watchdog import Watchdog

log = logging.getLogger(__name__)

_REWRITE_SECONDS = 10


class LagMeter:
    def __init__(
        self, cluster: Cluster, topics: Topics, data_dir: Path, metrics: Metrics, watchdog: Watchdog
    ) -> None:
        self._cluster = cluster
        self._topics = topics
        self._data_dir = data_dir
        self._metrics = metrics
        self._watchdog = watchdog
        self._committed: dict[TP, int] = {}
        self._written: dict[TP, Lag] = {}
        self._unmoved: Mapping[str, int | None] = {}  # where each stood at the last progress
        self.is_reachable = True

    async def measure(
        self, consumer: Consumer, bridged: Mapping[Partition, int], *, is_tidying: bool
    ) -> bool:
        """Record the lag and commit the group's offsets. Say whether nothing is left to read.

        `bridged` is how far ethereum-etl's partitions are read; their group is the bridge's own.
        """
        owned, done = consumer.owned, _done(consumer)
        foreign = {TP(*partition): offset for partition, offset in bridged.items()}
        try:
            ends = await asyncio.to_thread(self._ends, {*(owned or ()), *foreign})
        except UnavailableError as error:
            self._watchdog.obstacle = str(error)
            if self.is_reachable:
                log.warning("%s; still trying", error)
            self.is_reachable = False
            return False
        if not self.is_reachable:
            log.info("Kafka answers again")
        self.is_reachable = True
        if owned is None or owned != consumer.owned:
            self._watchdog.obstacle = "the consumer group is rebalancing"
            return False
        done = {key: offset for key, offset in done.items() if key in consumer.offsets}
        self._require_no_loss(done, ends)
        lags = {partition: ends[partition] - offset for partition, offset in done.items()}
        lags |= {key: max(0, ends[key] - offset) for key, offset in foreign.items()}
        watched = {p for p in owned if not (is_tidying and p.topic == self._topics.shards.name)}
        places = {f"{p.topic}/{p.partition}": done.get(p) for p in watched if lags.get(p) != 0}
        # One of these may rightly wait for the others, so they are watched as a whole.
        if any(lags[partition] for partition in foreign):
            places["the reader of ethereum-etl's topics"] = sum(foreign.values())
        self._note_progress(places)
        await asyncio.to_thread(self._publish, lags, owned)
        await self._commit(consumer)
        return all(lags.get(partition) == 0 for partition in owned)

    async def _commit(self, consumer: Consumer) -> None:
        done = _done(consumer)
        if consumer.owned and done and done != self._committed and await consumer.commit_done(done):
            self._committed = done

    def is_group_done(self, group: str) -> bool:
        """Say whether the other workers have nothing left either."""
        partitions = self._topics.events.all_partitions + self._topics.shards.all_partitions
        try:
            # In this order, a shard message is counted before its event is seen to be done.
            committed = self._cluster.committed(group)
            ends = self._cluster.edges(partitions)
        except UnavailableError:
            return False
        return all(committed.get(partition, 0) >= ends[partition] for partition in partitions)

    def _ends(self, owned: set[TP]) -> dict[Partition, int]:
        for topic in (self._topics.events, self._topics.shards):
            found = self._cluster.find(topic.name)
            if found is None:  # also said by a broker that is still starting
                raise UnavailableError(f"the topic {topic.name} is missing; run `golem topics`")
            if found.id != topic.id:
                raise GolemError(f"{topic.name} was deleted and made again; restart the worker")
        return self._cluster.edges(owned)

    def _require_no_loss(self, done: Mapping[TP, int], ends: Mapping[Partition, int]) -> None:
        for (topic, partition), offset in done.items():
            if offset > ends[topic, partition]:
                # New messages would take offsets that count as handled, and be dropped.
                raise GolemError(
                    f"the broker has lost messages: {topic}/{partition} ends at "
                    f"{ends[topic, partition]}, but was read up to {offset}. Stop the workers, "
                    f"delete {self._topics.events.name} and {self._topics.shards.name}, then "
                    "produce the newest blocks again; stored rows stay"
                )

    def _note_progress(self, behind: Mapping[str, int | None]) -> None:
        """Progress is when all that was behind has moved or caught up since the last time."""
        self._unmoved = {
            name: offset
            for name, offset in self._unmoved.items()
            if name in behind and behind[name] == offset
        }
        if not self._unmoved:
            self._watchdog.note_progress()
            self._unmoved = behind
        self._watchdog.obstacle = ", ".join(
            f"{name} {'is not open' if offset is None else 'does not move'}"
            for name, offset in sorted(self._unmoved.items())
        )

    def _publish(self, lags: Mapping[TP, int], owned: Container[TP]) -> None:
        now = int(time.time())
        for lost in self._written.keys() - lags.keys():
            stale = self._written.pop(lost)
            if lost not in owned:
                withdraw_lag(self._data_dir, stale)
            self._metrics.lag.remove(lost.topic, str(lost.partition))
        for key, messages in lags.items():
            self._metrics.lag.labels(key.topic, str(key.partition)).set(messages)
            last = self._written.get(key)
            if not last or last.messages != messages or now >= last.measured_at + _REWRITE_SECONDS:
                lag = Lag(
                    topic=key.topic, partition=key.partition, messages=messages, measured_at=now
                )
                write_lag(self._data_dir, lag)
                self._written[key] = lag


def _done(consumer: Consumer) -> dict[TP, int]:
    return {partition: offsets.done for partition, offsets in consumer.offsets.items()}
