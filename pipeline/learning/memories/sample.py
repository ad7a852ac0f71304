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

_MAX_ROWS = 4096
_TOLD = ("group", "protocol", "kind", "hash")
# The last place is for an unknown kind, -1.
_KINDS = pa.array([*(kind.value for kind in CODES), None], pa.string())


class Rows(msgspec.Struct):
    features: NDArray[np.uint64]
    sizes: Integers  # features a row
    blocks: Integers
    protocols: NDArray[np.uint64]

    def take(self, rows: Integers, offsets: Integers) -> "Rows":
        whole = len(rows) == len(self.sizes)
        features = self.features.copy() if whole else self.features[children_of(offsets, rows)]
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
        self._told = [_table(*(pa.array(columns.get(c, unknown), pa.string()) for c in _TOLD))]

    def state(self) -> SampleState:
        if not self._parts:
            return SampleState(stride=self._stride)
        rows, told = self.gathered()
        columns = told.to_pydict()
        return SampleState(self._seen, self._stride, rows, columns.pop("group"), columns)

    def __bool__(self) -> bool:
        return bool(self._parts)

    def add(self, facts: Facts, assigned: Assigned) -> None:
        picked = np.arange(-self._seen % self._stride, len(facts), self._stride)
        self._seen += len(facts)
        offsets = facts.feature_offsets
        span = Rows(facts.features, np.diff(offsets), facts.block_number, assigned.keys)
        self._parts.append(span.take(picked, offsets))
        kinds = _KINDS.take(facts.kind.astype(np.int64) % len(_KINDS))
        told = _table(assigned.groups, assigned.names, kinds, facts.transactions["hash"])
        self._told.append(told.take(picked))
        while self._seen > _MAX_ROWS * self._stride:
            rows, told = self.gathered()
            half = np.arange(0, len(rows.sizes), 2)
            self._parts = [rows.take(half, offsets_of(rows.sizes))]
            self._told = [told.take(half)]
            self._stride *= 2

    def gathered(self) -> tuple[Rows, pa.Table]:
        columns = zip(*map(msgspec.structs.astuple, self._parts), strict=True)
        rows, told = Rows(*map(np.concatenate, columns)), pa.concat_tables(self._told)
        self._parts, self._told = [rows], [told.combine_chunks()]
        return rows, self._told[0]


def _table(*columns: pa.Array) -> pa.Table:
    return pa.table([column.cast(pa.string()) for column in columns], names=_TOLD)
