"""An even sample of the rows since the last Delta tick."""

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hdc.memory.drift import Window
from pipeline.evm.facts.columns import Facts
from storage.types.batch import children_of, offsets_of

Integers = NDArray[np.int64]

_MAX_ROWS = 4096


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
    names: list[str | None] = []


class Sample:
    """Keeps every `stride`-th row, and doubles the stride when full.

    Which rows are kept thus depends only on how many came, not on how they were cut.
    """

    def __init__(self, state: SampleState) -> None:
        self._seen, self._stride = state.seen, state.stride
        self._parts = [state.rows] if state.rows else []
        self._names = [pa.array(state.names, pa.string())]

    def state(self) -> SampleState:
        if not self._parts:
            return SampleState(stride=self._stride)
        rows, names = self.gathered()
        return SampleState(self._seen, self._stride, rows, names.to_pylist())

    def __bool__(self) -> bool:
        return bool(self._parts)

    def add(self, facts: Facts, names: pa.Array, protocols: NDArray[np.uint64]) -> None:
        picked = np.arange(-self._seen % self._stride, len(facts), self._stride)
        self._seen += len(facts)
        offsets = facts.feature_offsets
        span = Rows(facts.features, np.diff(offsets), facts.block_number, protocols)
        self._parts.append(span.take(picked, offsets))
        self._names.append(names.take(picked))
        while self._seen > _MAX_ROWS * self._stride:
            rows, kept_names = self.gathered()
            half = np.arange(0, len(rows.sizes), 2)
            self._parts = [rows.take(half, offsets_of(rows.sizes))]
            self._names = [kept_names.take(half)]
            self._stride *= 2

    def gathered(self) -> tuple[Rows, pa.Array]:
        columns = zip(*map(msgspec.structs.astuple, self._parts), strict=True)
        rows, names = Rows(*map(np.concatenate, columns)), pa.concat_arrays(self._names)
        self._parts, self._names = [rows], [names]
        return rows, names
