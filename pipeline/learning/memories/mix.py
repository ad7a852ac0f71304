"""A window's kinds and protocols, which say what a drift means."""

from collections import Counter
from collections.abc import Sequence

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.learning.memories.results import FeatureShift

# What is left out has under one in a hundred rows, which is half the least change that is told.
_NAMES_KEPT, _LEAST_CHANGE, _SHOWN = 100, 0.02, 3


class Mix(msgspec.Struct):
    first_block: int
    rows: int
    counts: dict[str, dict[str, int]]  # by column, then by value

    @classmethod
    def of(cls, first_block: int, told: pa.Table) -> "Mix":
        known = told.filter(told["hash"].is_valid())
        counts = {column: _commonest(known[column]) for column in ("kind", "protocol")}
        return cls(first_block, len(known), counts)

    def __add__(self, later: "Mix") -> "Mix":
        counts = {
            column: dict((Counter(own) + Counter(later.counts[column])).most_common(_NAMES_KEPT))
            for column, own in self.counts.items()
        }
        return Mix(self.first_block, self.rows + later.rows, counts)


def shifts(earlier: Sequence[Mix], later: Mix, column: str) -> list[FeatureShift]:
    """The values whose share of the rows changed most."""
    if not (later.rows and any(mix.rows for mix in earlier)):
        return []
    before = sum(earlier[1:], earlier[0])
    was, now = before.counts[column], later.counts[column]
    found = [
        FeatureShift(
            name, round(was.get(name, 0) / before.rows, 4), round(now.get(name, 0) / later.rows, 4)
        )
        for name in sorted({*was, *now})
    ]
    found.sort(key=lambda shift: -abs(shift.after - shift.before))
    return [shift for shift in found[:_SHOWN] if abs(shift.after - shift.before) >= _LEAST_CHANGE]


def _commonest(column: pa.ChunkedArray) -> dict[str, int]:
    values, counts = pc.value_counts(column.drop_null()).flatten()
    top = np.argsort(-counts.to_numpy(), kind="stable")[:_NAMES_KEPT]
    return dict(zip(values.take(top).to_pylist(), counts.take(top).to_pylist(), strict=True))
