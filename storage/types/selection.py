"""Which rows a read wants."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol, TypeVar

import numpy as np
import pyarrow as pa

from storage.types.batch import Indices
from storage.types.ranges import Mask, Ranges
from storage.types.schema import numbers

LARGEST = 2**63 - 1


class Bounds(Protocol):
    """What is known of a file's or a frame's rows without reading them."""

    @property
    def seqs(self) -> tuple[int, int]: ...
    @property
    def blocks(self) -> tuple[int, int]: ...
    @property
    def oldest(self) -> int | None: ...
    @property
    def newest(self) -> int: ...
    @property
    def top_score(self) -> float: ...


_Bounded = TypeVar("_Bounded", bound=Bounds)


@dataclass(frozen=True, kw_only=True)
class Selection:
    chain_id: int | None = None
    seqs: Indices | None = None  # ascending
    from_seq: int = 0
    to_seq: int = LARGEST  # exclusive
    blocks: tuple[int, int] | None = None  # both included
    times: tuple[int, int] | None = None  # chain time in seconds, both included
    min_score: float | None = None

    @property
    def columns(self) -> list[str]:
        """Name the columns that `apply` needs."""
        tests = {"chain_id": self.chain_id, "block_number": self.blocks}
        others = {"block_time": self.times, "score": self.min_score}
        return ["seq", *(name for name, test in (tests | others).items() if test is not None)]

    def within(self, bounds: Bounds) -> "Selection":
        first, last = bounds.seqs
        return replace(self, from_seq=max(self.from_seq, first), to_seq=min(self.to_seq, last + 1))

    def may_hold_seqs(self, first: Indices, last: Indices) -> Mask:
        possible: Mask = (last >= self.from_seq) & (first < self.to_seq)
        if self.seqs is None:
            return possible
        if not len(self.seqs):
            return np.zeros_like(possible)
        following = self.seqs.take(self.seqs.searchsorted(first), mode="clip")
        return possible & (first <= following) & (following <= last)

    def may_hold_blocks(self, first: Indices, last: Indices) -> Mask:
        low, high = self.blocks or (-LARGEST, LARGEST)
        return (last >= low) & (first <= high)

    def may_hold_times(self, oldest: Indices, newest: Indices) -> Mask:
        low, high = self.times or (-LARGEST, LARGEST)
        return (newest >= low) & (oldest <= high)

    def may_hold(self, candidates: Sequence[_Bounded]) -> list[_Bounded]:
        """Keep the pages, files or frames that are worth opening."""

        def edges(pairs: list[tuple[int, int]]) -> Indices:
            return np.array(pairs, np.int64).reshape(-1, 2).T

        keep = self.may_hold_seqs(*edges([each.seqs for each in candidates]))
        if self.blocks:
            keep &= self.may_hold_blocks(*edges([each.blocks for each in candidates]))
        if self.times:
            keep &= self.may_hold_times(*edges([(c.oldest or 0, c.newest) for c in candidates]))
        if self.min_score is not None:
            keep &= np.array([each.top_score for each in candidates]) >= self.min_score
        return [candidates[index] for index in np.flatnonzero(keep).tolist()]

    def apply(self, table: pa.Table, dead: Ranges) -> pa.Table:
        seqs = numbers(table["seq"])
        keep = self.may_hold_seqs(seqs, seqs)
        if dead:
            keep &= ~dead.holds(seqs)
        if self.chain_id is not None:
            keep &= numbers(table["chain_id"]) == self.chain_id
        if self.blocks:
            heights = numbers(table["block_number"])
            keep &= self.may_hold_blocks(heights, heights)
        if self.times:
            times = numbers(table["block_time"].cast(pa.int64())) // 1000
            keep &= (times >= 0) & self.may_hold_times(times, times)
        if self.min_score is not None:
            keep &= numbers(table["score"]) >= self.min_score
        return table if keep.all() else table.filter(keep)


EVERYTHING = Selection()
