"""The first stage: decode events, and deal their records to the shards' partitions.

A shard drops whatever is at or below the highest place it has had from a source partition. That
loses nothing only if no message overtakes an earlier one, so a partition gets one at a time.
Fingerprints wait for the second stage, because a record may add facts to a row that is stored.
"""

import asyncio
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np

from pipeline.runtime.engine.partitioning import split_by_shard
from pipeline.stream import parts, shard_messages
from pipeline.stream.events import decode_events
from pipeline.stream.message import KafkaMessage
from pipeline.stream.metrics import Metrics
from pipeline.stream.publisher import Outgoing, Publisher
from pipeline.stream.topics import Topics
from pipeline.stream.values import Reject
from storage import Store
from storage.types.batch import Batch, Indices, RecordKind

# Messages that may be in flight together; each group waits for the one before.
Groups = list[list[Outgoing]]


class Partitioner:
    def __init__(
        self, store: Store, topics: Topics, publisher: Publisher, metrics: Metrics
    ) -> None:
        self._store = store
        self._topics = topics
        self._publisher = publisher
        self._metrics = metrics
        self._thread = ThreadPoolExecutor(1, "decode")

    async def partition_events(self, messages: Sequence[KafkaMessage]) -> None:
        """Pass on consecutive messages of one partition of the events topic."""
        origin = self._topics.events.place_of(messages[0].partition)
        await self.forward(decode_events(messages, self._topics.chains), origin)

    async def forward(self, batches: Iterator[Batch], origin: str | None) -> None:
        loop = asyncio.get_running_loop()
        preparing = loop.run_in_executor(self._thread, self._prepare_next, batches, origin)
        while (groups := await preparing) is not None:
            preparing = loop.run_in_executor(self._thread, self._prepare_next, batches, origin)
            with self._metrics.seconds.labels("send").time():
                for group in groups:
                    await self._publisher.send(group)

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _prepare_next(self, batches: Iterator[Batch], origin: str | None) -> Groups | None:
        with self._metrics.seconds.labels("decode").time():
            batch = next(batches, None)
            if batch is None:
                return None
            rejects = self._rejects_of(batch)
            groups = [rejects] if rejects else []
            for shard, part in split_by_shard(self._store, batch).items():
                groups += self._messages_of(part, shard, origin)
            return groups

    def _messages_of(self, batch: Batch, shard: int, origin: str | None) -> Groups:
        value = shard_messages.encode(batch)
        if len(value) <= shard_messages.MAX_VALUE_BYTES:
            headers = shard_messages.headers(spread=self._topics.spread, origin=origin)
            topic = self._topics.shards
            pieces = parts.split(value, limit=topic.max_bytes, name=_name_of(batch))
            return [
                [Outgoing(topic.name, piece, None, shard, headers + own)] for piece, own in pieces
            ]
        cuts = _cuts(batch)
        if not len(cuts):
            reject = _too_large(batch, len(value))
            return [self._rejects_of(reject), *self._messages_of(reject, shard, origin)]
        middle = int(cuts[len(cuts) // 2])
        halves = batch.slice(0, middle), batch.slice(middle, batch.records.num_rows)
        return [group for half in halves for group in self._messages_of(half, shard, origin)]

    def _rejects_of(self, batch: Batch) -> list[Outgoing]:
        rejected = np.flatnonzero(batch.records["kind"].to_numpy() == RecordKind.REJECT)
        rows = batch.records.select(list(Reject.__struct_fields__)).take(rejected).to_pylist()
        return [Outgoing(self._topics.rejects.name, msgspec.json.encode(row)) for row in rows]


def _name_of(batch: Batch) -> str:
    source, lines = batch.records["source"], batch.records["line"]
    return f"the records of {source[0]} from {lines[0]} to {lines[-1]}"


def _cuts(batch: Batch) -> Indices:
    """List where a batch may be cut. A shard would drop the second part of a place."""
    if shard_messages.PLACE not in batch.records.column_names:
        return np.arange(1, batch.records.num_rows)
    return np.flatnonzero(np.diff(batch.records[shard_messages.PLACE].to_numpy())) + 1


def _too_large(batch: Batch, size: int) -> Batch:
    (record,) = batch.records[:1].to_pylist()
    cause = (
        f"decoded, the record takes {size:,} bytes; the limit is {shard_messages.MAX_VALUE_BYTES:,}"
    )
    reject = Batch.reject(source=record["source"], line=record["line"], cause=cause)
    if shard_messages.PLACE not in record:
        return reject
    return shard_messages.with_places(reject, np.array([record[shard_messages.PLACE]]))
