"""Gathers items by block, and decides when a block has all that it will get.

Nothing marks the end of a block's logs, so a block is released, lowest first, when either
  - every partition is read to its end, and the block has had nothing new for a while; or
  - every partition with more to read has gone a window of blocks past it.
A window of released blocks is kept. A late item sends its whole block again.
"""

import math
from bisect import bisect_left
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from pipeline.stream.cluster import Partition

# A block that lacks its header or a transaction waits this many times as long.
_PATIENCE_FOR_PARTS = 10
# About a gigabyte. Only topics in no order at all get here.
_MAX_ITEMS = 400_000


class BadItemError(Exception):
    """A value is no block, transaction or log."""


@dataclass(frozen=True)
class EtlItem:
    kind: str
    height: int
    block_hash: str
    identity: Hashable
    fields: dict[str, Any]

    @classmethod
    def parse(cls, value: bytes | None) -> "EtlItem":
        if not value:
            raise BadItemError("the value is empty" if value == b"" else "the value is a tombstone")
        try:
            fields = msgspec.json.decode(value, type=dict[str, Any])
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise BadItemError(f"the value is no JSON object: {error}") from error
        kind = fields.get("type")
        if kind not in ("block", "transaction", "log"):
            raise BadItemError(f"type is {kind!r:.40}, not block, transaction or log")
        place = "" if kind == "block" else "block_"
        height, block_hash = fields.get(f"{place}number"), fields.get(f"{place}hash")
        if type(height) is not int or not 0 <= height < 2**62 or not isinstance(block_hash, str):
            raise BadItemError(f"a {kind} needs an integer {place}number and a {place}hash")
        names = ("transaction_hash", "log_index") if kind == "log" else ("hash",)
        identity = (kind, *(str(fields.get(name)).lower() for name in names))
        return cls(kind, height, block_hash.lower(), identity, fields)


@dataclass
class EtlBlock:
    height: int
    changed_at: float
    header_arrival: float = math.inf  # orders the rivals for one height
    expected: object = None
    transactions: int = 0
    items: dict[Hashable, dict[str, Any]] = field(default_factory=dict)
    first_offsets: dict[Partition, int] = field(default_factory=dict)

    @property
    def has_header(self) -> bool:
        return self.header_arrival < math.inf

    @property
    def is_whole(self) -> bool:
        return self.has_header and self.transactions == self.expected


class Assembler:
    def __init__(self, *, settle_seconds: float, window: int) -> None:
        self._settle_seconds = settle_seconds
        self._window = window
        self._pending: dict[tuple[int, str], EtlBlock] = {}
        self._released: dict[tuple[int, str], EtlBlock] = {}  # oldest first
        self._headers = 0

    @property
    def is_empty(self) -> bool:
        return not self._pending

    def add(self, item: EtlItem, partition: Partition, offset: int, now: float) -> None:
        key = item.height, item.block_hash
        block = self._pending.get(key) or self._released.get(key) or EtlBlock(item.height, now)
        # A header counts again: it may bring its block back after a reorg.
        if item.identity in block.items and item.kind != "block":
            return
        self._released.pop(key, None)
        self._pending[key] = block
        block.changed_at = now
        block.items[item.identity] = item.fields
        block.first_offsets.setdefault(partition, offset)
        if item.kind == "block":
            self._headers += 1
            block.header_arrival = self._headers
            block.expected = item.fields.get("transaction_count")
        block.transactions += item.kind == "transaction"

    def release(self, unread: Mapping[Partition, int], now: float) -> list[EtlBlock]:
        """`unread` has the height that each partition with more to read has reached, or -1."""
        waiting = sorted(self._pending.items(), key=lambda p: (p[1].height, p[1].header_arrival))
        frontier = min(unread.values(), default=math.inf)
        passed = sum(block.height < frontier for _, block in waiting) - self._window
        held = sum(len(block.items) for _, block in waiting)
        ready = []
        for position, (key, block) in enumerate(waiting):
            is_settled = not unread and self._is_settled(block, now)
            if not (position < passed or is_settled or held > _MAX_ITEMS):
                break
            held -= len(block.items)
            ready.append(block)
            self._released[key] = self._pending.pop(key)
        for key in list(self._released)[: -self._window]:
            del self._released[key]
        return ready

    def too_far_ahead(self, unread: Mapping[Partition, int]) -> set[Partition]:
        """Name the partitions that should wait for the slowest."""
        heights = sorted(block.height for block in self._pending.values())
        slowest = bisect_left(heights, min(unread.values(), default=0))
        return {
            partition
            for partition, height in unread.items()
            if bisect_left(heights, height) - slowest > self._window
        }

    def resume_from(self) -> tuple[dict[Partition, int], int | None]:
        """Give the offsets that would bring back all that is held, and its lowest height."""
        blocks = [*self._pending.values(), *self._released.values()]
        offsets: dict[Partition, int] = {}
        for block in blocks:
            for partition, offset in block.first_offsets.items():
                offsets[partition] = min(offset, offsets.get(partition, offset))
        return offsets, min((block.height for block in blocks), default=None)

    def _is_settled(self, block: EtlBlock, now: float) -> bool:
        patience = 1 if block.is_whole else _PATIENCE_FOR_PARTS
        return now - block.changed_at >= patience * self._settle_seconds
