"""Every use of a private part of Faust, aiokafka or kafka-python, which is why they are pinned.

Most of it is Faust's consumer, made to start where the worker says and to keep its own offsets.
All seeks happen in the task that fetches, so a fetch can never cross one.
"""

import asyncio
import logging
import re
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, Protocol

import faust
from aiokafka import TopicPartition
from aiokafka.errors import IllegalStateError, KafkaError
from faust.tables import TableManager
from faust.transport.drivers import aiokafka as driver
from faust.types import TP
from kafka import KafkaConsumer

from pipeline.stream.connection import is_refusal
from pipeline.stream.offsets import BUDGET_BYTES, Offsets

log = logging.getLogger(__name__)
# A subclass of a Faust service would otherwise log its chatter as ours.
_FAUST_LOG = logging.getLogger("faust")

_SHORT_WAIT_SECONDS = 0.02
_REQUEST_SECONDS = 5
_HELD_NOTE = re.compile(r"parts from ([0-9]+)")
_PASSING_ERRORS = (KafkaError, IllegalStateError, TimeoutError)


class PartitionOwner(Protocol):
    """The worker, as its consumer sees it."""

    def keeps_offset(self, partition: TP) -> bool:
        """Say whether the offset is in a shard; if not, the group's commit serves."""

    def stored_offset(self, partition: TP) -> tuple[int, int | None] | None:
        """Give the shard's offset and that of its oldest waiting part, or None until it is open."""

    def on_assignment(self, partitions: set[TP]) -> None: ...
    def on_expired(self, partition: TP, first: int, stop: int) -> None: ...


class _Thread(driver.AIOKafkaConsumerThread):
    logger = _FAUST_LOG

    def _create_worker_consumer(self, transport: driver.Transport) -> Any:
        consumer = super()._create_worker_consumer(transport)
        # A broker gets one fetch at a time, so Faust's 1.5 s on a quiet partition holds up all.
        consumer._fetch_max_wait_ms = 100
        consumer._isolation_level = "read_committed"
        return consumer

    async def on_thread_stop(self) -> None:
        # aiokafka lets out the cancellation of a fetch that was waiting for a dead broker.
        with suppress(asyncio.CancelledError):
            await super().on_thread_stop()


class Consumer(driver.Consumer):
    logger = _FAUST_LOG
    owner: PartitionOwner

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self.offsets: dict[TP, Offsets] = {}
        self.owned: set[TP] | None = None  # None during a rebalance
        self._epoch = 0
        self._next_check = 0.0
        super().__init__(*arguments, **options)

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    @property
    def _client(self) -> Any:
        return self._thread._ensure_consumer()

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        self.owned = None
        self._rewind()
        await super().on_partitions_revoked(revoked)

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        self.owned = assigned
        self.offsets = {key: kept for key, kept in self.offsets.items() if key in assigned}
        self.owner.on_assignment(assigned)
        await super().on_partitions_assigned(assigned, generation_id)

    async def seek_to_committed(self) -> Mapping[TP, int]:
        """Faust calls this after it has emptied its queues."""
        self._rewind()
        return {}

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust takes a quiet partition for a fault; the watchdog knows better."""

    async def commit_done(self, done: Mapping[TP, int]) -> bool:
        """Tell the group how far partitions are handled. A failure only costs repeats."""
        told = {
            TopicPartition(*partition): (offset, _held_note(self.offsets[partition].held_from))
            for partition, offset in done.items()
        }
        try:
            await self._ask(self._client.commit(told))
        except _PASSING_ERRORS as error:
            log.debug("offsets were not committed: %r", error)
            return False
        return True

    def forget(self, partition: TP) -> None:
        """Ask the owner anew where a partition starts."""
        self.offsets.pop(partition, None)
        self._rewind()

    def _rewind(self) -> None:
        self._epoch += 1
        for offsets in self.offsets.values():
            offsets.rewind()

    async def _ask(self, request: Any) -> Any:
        # Not through Faust's queue of calls, which a dead broker would block for everyone.
        limited = asyncio.wait_for(request, _REQUEST_SECONDS)
        started = asyncio.run_coroutine_threadsafe(limited, self._thread.thread_loop)
        return await asyncio.wrap_future(started)

    async def _getmany(self, active_partitions: set[TP] | None, timeout: float) -> Any:
        epoch = self._epoch
        try:
            for partition in sorted(self.owned or ()):
                await self._place(partition, epoch)
            records = await self._fetch(timeout) if epoch == self._epoch else {}
            await self._account(records, epoch)
        except _PASSING_ERRORS as error:
            if isinstance(error, self.consumer_stopped_errors) or is_refusal(error):
                raise
            log.debug("the fetch failed: %r", error)
            self._rewind()
            await asyncio.sleep(0.2)
            return {}
        if epoch != self._epoch:
            self._rewind()
            return {}
        return records

    async def _place(self, partition: TP, epoch: int) -> None:
        offsets = self.offsets.get(partition)
        if offsets is None:
            start = await self._first_offset(partition)
            if start is None or epoch != self._epoch:
                return
            offsets = self.offsets[partition] = Offsets(*start)
        if not offsets.is_placed and epoch == self._epoch:
            offset = offsets.fetch_from
            await self._ask(self._seek_client(partition, offset))
            self._read_offset.pop(partition, None)  # below it, Faust drops what it fetches
            offsets.is_placed = epoch == self._epoch and offset == offsets.fetch_from

    async def _seek_client(self, partition: TP, offset: int) -> None:
        self._client.seek(TopicPartition(*partition), offset)

    async def _first_offset(self, partition: TP) -> tuple[int, int | None] | None:
        if self.owner.keeps_offset(partition):
            return self.owner.stored_offset(partition)
        key = TopicPartition(*partition)
        # The client's own `committed` drops the note.
        found = await self._ask(self._client._coordinator.fetch_committed_offsets([key]))
        offset, note = found.get(key, (0, ""))
        held = _HELD_NOTE.fullmatch(note or "")
        return max(offset, 0), int(held[1]) if held else None

    async def _fetch(self, timeout: float) -> Any:
        waiting: Counter[str] = Counter()
        for partition, offsets in self.offsets.items():
            waiting[partition.topic] += offsets.waiting_bytes
        ready = {
            partition
            for partition, offsets in self.offsets.items()
            if offsets.is_placed and waiting[partition.topic] < BUDGET_BYTES
        }
        if not ready:
            await asyncio.sleep(_SHORT_WAIT_SECONDS)
            return {}
        return await super()._getmany(ready, 0.25 if ready == self.owned else _SHORT_WAIT_SECONDS)

    async def _account(self, records: Any, epoch: int) -> None:
        """List what was fetched, and find out why any offsets were passed over."""
        is_due = not records and time.monotonic() >= self._next_check
        if is_due:
            self._next_check = time.monotonic() + 0.5
        for partition, offsets in list(self.offsets.items()):
            if partition in records:
                reached = records[partition][0].offset
            elif is_due and offsets.is_placed:
                reached = await self._ask(self._client.position(TopicPartition(*partition)))
            else:
                continue
            await self._pass_over(partition, offsets, reached, epoch)
            if epoch == self._epoch and offsets.is_placed:
                for record in records.get(partition, ()):
                    if record.offset >= offsets.fetch_from:
                        offsets.expect(record.offset, size=max(record.serialized_value_size, 0))

    async def _pass_over(self, partition: TP, offsets: Offsets, reached: int, epoch: int) -> None:
        if reached <= offsets.fetch_from or not offsets.is_placed:
            return
        # Transactions and compaction leave harmless holes; retention takes unread messages.
        key = TopicPartition(*partition)
        start = (await self._ask(self._client.beginning_offsets([key])))[key]
        if epoch == self._epoch and offsets.is_placed:
            unread = max(offsets.fetch_from, offsets.first_new)
            if min(start, reached) > unread:
                self.owner.on_expired(partition, unread, min(start, reached))
            offsets.fetch_from = reached


def _held_note(held_from: int | None) -> str:
    return "" if held_from is None else f"parts from {held_from}"


class _Transport(driver.Transport):
    Consumer = Consumer


class NoTables(TableManager):
    logger = _FAUST_LOG

    async def on_start(self) -> None:
        """Faust sleeps a second here, so that the agents attach their topics first."""
        while len(self.app.topics) < len(self.app.agents) and not self.should_stop:
            await self.sleep(0.01)
        if not self.should_stop:
            await self._update_channels()
            await self.recovery.start()


class AdaptedApp(faust.App):
    logger = _FAUST_LOG

    def _new_transport(self) -> _Transport:
        return _Transport(self.conf.broker_consumer, self, loop=self.loop)


def request_rejoin(consumer: KafkaConsumer) -> None:
    """kafka-python forgets a join that new topic metadata began and a poll's end cut short."""
    consumer._coordinator.request_rejoin()


def never_create_topics(consumer: KafkaConsumer) -> None:
    """kafka-python takes `allow_auto_create_topics`, but does not pass it on to its requests."""
    consumer._cluster.config["allow_auto_create_topics"] = False
