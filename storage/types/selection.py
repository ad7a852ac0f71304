"""Which rows a read wants."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from storage.types.batch import Indices
from storage.types.ranges import Mask, Ranges
from storage.types.schema import numbers

LARGEST = 2**63 - 1


@dataclass(frozen=True, kw_only=True)
class Selection:
    chain_id: int | None = None
    seqs: Indices | None = None  # ascending
    from_seq: int = 0
    to_seq: int = LARGEST  # exclusive
    blocks: tuple[int, int] | None = None  # both included

    @property
    def columns(self) -> list[str]:
        """Name the columns that `apply` needs."""
        by_chain = ["chain_id"] if self.chain_id is not None else []
        return ["seq", *by_chain, *(["block_number"] if self.blocks else [])]

    def may_hold_seqs(self, first: Indices, last: Indices) -> Mask:
        possible: Mask = (last >= self.from_seq) & (first < self.to_seq)
        if self.seqs is not None:
            possible &= self.seqs.searchsorted(first) < self.seqs.searchsorted(last, "right")
        return possible

    def may_hold_blocks(self, first: Indices, last: Indices) -> Mask:
        low, high = self.blocks or (-LARGEST, LARGEST)
        return (last >= low) & (first <= high)

    def may_hold(self, seqs: list[tuple[int, int]], blocks: list[tuple[int, int]]) -> Indices:
        """List the files or frames, given by their bounds, that are worth opening."""
        by_seq = self.may_hold_seqs(*np.array(seqs, np.int64).reshape(-1, 2).T)
        by_block = self.may_hold_blocks(*np.array(blocks, np.int64).reshape(-1, 2).T)
        return np.flatnonzero(by_seq & by_block)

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
        return table if keep.all() else table.filter(keep)


EVERYTHING = Selection()
