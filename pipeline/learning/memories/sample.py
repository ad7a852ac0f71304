"""An even sample of the rows since the last Delta tick."""

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hdc.memory.drift import Window
from pipeline.evm.facts.columns import Facts
from pipeline.evm.kinds import CODES
from pipeline.learning.protocols.protocols import Assigned
from storage.types.batch import children_of, offsets_of

Integers = NDArray[np.int64]

_MAX_ROWS, _MAX_WAITING = 4096, 16_384
_TOLD = ("group", "protocol", "kind", "hash")
# The last place is for an unknown kind, -1.
_KINDS = pa.array([*(kind.value for kind in CODES), None], pa.string())


class Rows(msgspec.Struct):
    features: NDArray[np.uint64]
    sizes: Integers  # features a row
    blocks: Integers
    protocols: NDArray[np.uint64]

    def take(self, rows: Integers, offsets: Integers) -> "Rows":
        features = self.features[children_of(offsets, rows)]
        return Rows(features, self.sizes[rows], self.blocks[rows], self.protocols[rows])

    def window(self) -> Window:
        return Window.of(self.features, offsets_of(self.sizes), self.blocks)


class SampleState(msgspec.Struct):
    seen: int = 0
    stride: int = 1
    rows: Rows | None = None
    names: list[str | None] = []  # of the groups
    told: dict[str, list[str | None]] = {}  # the other columns; format 1 has none


class Sample:
    """Keeps every `stride`-th row, and doubles the stride when full.

    Which rows are kept thus depends only on how many came, not on how they were cut.
    """

    def __init__(self, state: SampleState) -> None:
        self._seen, self._stride = state.seen, state.stride
        self._parts = [state.rows] if state.rows else []
        columns = {"group": state.names, **state.told}
        unknown = [None] * len(state.names)
        self._told = [[pa.array(columns.get(name, unknown), pa.string()) for name in _TOLD]]
        self._waiting = 0  # the latest rows, which are held whole until they are thinned

    def state(self) -> SampleState:
        if not self._parts:
            return SampleState(stride=self._stride)
        rows, told = self.gathered()
        columns = told.to_pydict()
        return SampleState(self._seen, self._stride, rows, columns.pop("group"), columns)

    def __bool__(self) -> bool:
        return bool(self._parts)

    def add(self, facts: Facts, assigned: Assigned) -> None:
        sizes = np.diff(facts.feature_offsets)
        self._parts.append(Rows(facts.features, sizes, facts.block_number, assigned.keys))
        kinds = _KINDS.take(facts.kind.astype(np.int64) % len(_KINDS))
        hashes = facts.batch.transactions["hash"].slice(facts.first_row, len(facts))
        self._told.append([assigned.groups, assigned.names, kinds, hashes.combine_chunks()])
        self._waiting += len(facts)
        if self._waiting > _MAX_WAITING:
            self.gathered()

    def gathered(self) -> tuple[Rows, pa.Table]:
        """Thin the rows to an even sample, and give it."""
        rows = Rows(
            *map(np.concatenate, zip(*map(msgspec.structs.astuple, self._parts), strict=True))
        )
        earlier = np.arange(len(rows.sizes) - self._waiting) * self._stride
        places = np.append(earlier, self._seen + np.arange(self._waiting))
        self._seen, self._waiting = self._seen + self._waiting, 0
        while self._seen > _MAX_ROWS * self._stride:
            self._stride *= 2
        kept = np.flatnonzero(places % self._stride == 0)
        self._parts = [rows.take(kept, offsets_of(rows.sizes))]
        self._told = [
            [pa.concat_arrays(column).take(kept) for column in zip(*self._told, strict=True)]
        ]
        return self._parts[0], pa.table(self._told[0], names=_TOLD)
