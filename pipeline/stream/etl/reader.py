"""Reads every partition of ethereum-etl's topics in one process, and joins them into blocks."""

import time
from collections.abc import Mapping
from typing import Any

import msgspec
from kafka import ConsumerRebalanceListener, KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor

from pipeline.core.config.kafka import KafkaConfig
from pipeline.sources.exports import join_items
from pipeline.stream.adapter import never_create_topics, request_rejoin
from pipeline.stream.cluster import Partition
from pipeline.stream.connection import client_options
from pipeline.stream.etl.assembler import Assembler, BadItemError, EtlBlock, EtlItem
from pipeline.stream.message import KafkaMessage
from storage import Batch

TOPICS = ("blocks", "transactions", "logs")
_SOURCE = "ethereum-etl"
_COMMIT_SECONDS = 2


class _Note(msgspec.Struct, frozen=True):
    """Kept with a committed offset, which lags so that held blocks are read again.

    Below offset `read`, whatever is not a block of height `lowest` or more was dealt with.
    """

    read: int = 0
    lowest: int | None = None

    @classmethod
    def parse(cls, metadata: str) -> "_Note":
        try:
            return msgspec.json.decode(metadata, type=cls)
        except msgspec.DecodeError:
            return cls()  # no commit yet, or an operator has reset the offsets


class _AllToOne(RoundRobinPartitionAssignor):  # type: ignore[misc]
    """A block's items are in any partition, so one worker reads all and the others stand by."""

    name = "golem-all-to-one"

    @classmethod
    def assign(cls, cluster: Any, members: list[Any]) -> Any:
        nothing = super().assign(_NoPartitions(), members)
        return nothing | super().assign(cluster, [min(members, key=lambda m: m.member_id)])


class _NoPartitions:
    def partitions_for_topic(self, topic: str) -> set[int]:
        return set()


class _Rebalances(ConsumerRebalanceListener):  # type: ignore[misc]
    count = 0
    has_joined = False

    def on_partitions_revoked(self, revoked: object) -> None:
        self.has_joined = False

    def on_partitions_assigned(self, assigned: object) -> None:
        self.count += 1
        self.has_joined = True


class EtlReader:
    """Call `poll`, deliver what it gives, then call `commit`; all from one thread."""

    def __init__(self, config: KafkaConfig, chain_id: int) -> None:
        self.is_idle = False
        # The next offset of each partition. Other threads read it, so it is replaced, not changed.
        self.positions: Mapping[Partition, int] = {}
        self._config = config
        self._chain_id = chain_id
        self._committed: dict[Partition, OffsetAndMetadata] = {}
        self._committed_at = 0.0
        self._rebalances = _Rebalances()
        self._rebalance: int | None = None  # the one that what is held belongs to
        self._consumer = KafkaConsumer(
            **client_options(config),
            group_id=f"{config.prefix}.etl",
            partition_assignment_strategy=[_AllToOne],
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            session_timeout_ms=int(config.session_seconds * 1000),
            heartbeat_interval_ms=int(min(1, config.session_seconds / 3) * 1000),
            request_timeout_ms=int(max(30, 2 * config.session_seconds) * 1000),
            metadata_max_age_ms=5_000,
            fetch_max_wait_ms=100,
            max_poll_records=5_000,
        )
        never_create_topics(self._consumer)
        topics = [config.etl_prefix + name for name in TOPICS]
        self._consumer.subscribe(topics, listener=self._rebalances)
        self._forget()

    def poll(self) -> Batch | None:
        self.is_idle = False
        # A failure may drop fetched items, so it leaves this unset and the next poll starts over.
        known, self._rebalance = self._rebalance, None
        fetched = self._consumer.poll(timeout_ms=200)
        rebalance, batch = self._rebalances.count, None
        if not self._rebalances.has_joined:
            request_rejoin(self._consumer)
            return None
        if rebalance == known:
            batch = self._assemble(fetched)
        else:
            self._start_over()
        found = {key: self._consumer.position(key, timeout_ms=1_000) for key in self._notes}
        self.positions = {key: offset for key, offset in found.items() if offset is not None}
        self._rebalance = rebalance
        return batch

    def commit(self) -> None:
        is_due = self.is_idle or time.monotonic() >= self._committed_at + _COMMIT_SECONDS
        if not is_due or self._rebalance != self._rebalances.count:
            return
        held, lowest = self._assembler.resume_from()
        offsets = {}
        for partition, read in self._read.items():
            if read >= self._notes[partition].read:  # or the older note still covers more
                note = msgspec.json.encode(_Note(read, lowest)).decode()
                offsets[partition] = OffsetAndMetadata(held.get(partition, read), note)
        if offsets and offsets != self._committed:
            self._consumer.commit(offsets, timeout_ms=5_000)
        self._committed, self._committed_at = offsets, time.monotonic()

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=1_000)

    def _forget(self) -> None:
        self._assembler = Assembler(
            settle_seconds=self._config.etl_settle_seconds, window=self._config.etl_window_blocks
        )
        self._heights: dict[Partition, int] = {}
        self._read: dict[Partition, int] = {}
        self._notes: dict[Partition, _Note] = {}

    def _start_over(self) -> None:
        """Go back to the committed offsets, from which all that was held comes again."""
        self._forget()
        for partition in self._consumer.assignment():
            committed = self._consumer.committed(partition, metadata=True, timeout_ms=10_000)
            self._consumer.seek(partition, committed.offset if committed else 0)
            self._notes[partition] = _Note.parse(committed.metadata if committed else "")

    def _assemble(self, fetched: Mapping[Partition, list[Any]]) -> Batch | None:
        now = time.monotonic()
        parts = [reject for records in fetched.values() for reject in self._take(records, now)]
        unread = {key: self._heights.get(key, -1) for key in self._notes if self._has_more(key)}
        parts += map(self._joined, self._assembler.release(unread, now))
        ahead = self._assembler.too_far_ahead(unread)
        self._consumer.pause(*ahead)
        self._consumer.resume(*self._consumer.paused() - ahead)
        self.is_idle = not unread and self._assembler.is_empty
        return Batch.concat(parts) if parts else None

    def _has_more(self, partition: Partition) -> bool:
        end = self._consumer.highwater(partition)
        position = None if end is None else self._consumer.position(partition, timeout_ms=1_000)
        return position is None or position < end

    def _take(self, records: list[Any], now: float) -> list[Batch]:
        """Hand one partition's records to the assembler, and give the rejects among them."""
        partition = TopicPartition(records[0].topic, records[0].partition)
        note, rejects, heights = self._notes[partition], [], []
        for record in records:
            is_replay = record.offset < note.read
            try:
                item = EtlItem.parse(record.value)
            except BadItemError as error:
                message = KafkaMessage(record.topic, record.partition, record.offset, record.value)
                rejects += [] if is_replay else [message.reject(str(error))]
                continue
            heights.append(item.height)
            if not is_replay or (note.lowest is not None and item.height >= note.lowest):
                self._assembler.add(item, partition, record.offset, now)
        if heights:
            # The median, so that one stray item neither stalls a partition nor hurries a block.
            self._heights[partition] = sorted(heights)[(len(heights) - 1) // 2]
        self._read[partition] = records[-1].offset + 1
        return rejects

    def _joined(self, block: EtlBlock) -> Batch:
        if block.transactions or block.is_whole:
            return join_items(block.items.values(), chain_id=self._chain_id, source=_SOURCE)
        cause = (
            f"items of block {block.height} came without its transactions, or after it had left "
            "the window; stream the block again to complete it"
        )
        return Batch.reject(source=_SOURCE, line=block.height, cause=cause)
