"""Which of a row's functions and events the traffic before it hardly showed."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow.compute as pc

from pipeline.evm.facts.features import KIND_SHIFT, STEP_TYPES
from storage import Store

_ROWS_BACK = 50_000
_ONE_IN = 4096


class RareSteps:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._counts = lru_cache(maxsize=16)(self._count)

    def of(self, row: Mapping[str, Any]) -> list[int]:
        """With too few earlier rows, nothing is known to be rare."""
        # Rounded down, so that the labels of one file share their reading.
        rows, counts = self._counts(row["shard"], row["chain_id"], row["seq"] // _ONE_IN * _ONE_IN)
        steps = (step for step in row["features"] if step >> KIND_SHIFT in STEP_TYPES)
        return [step for step in steps if (counts.get(step, 0) + 1) * _ONE_IN <= rows]

    def _count(self, shard: int, chain_id: int, end: int) -> tuple[int, dict[int, int]]:
        span: dict[str, Any] = {"from_seq": max(0, end - _ROWS_BACK), "to_seq": end}
        rows, features = 0, [np.empty(0, np.uint64)]
        for part in self._store.scan(shard, ["features"], chain_id=chain_id, **span):
            rows += part.num_rows
            features.append(pc.list_flatten(part["features"]).to_numpy())
        keys, counts = np.unique(np.concatenate(features), return_counts=True)
        return rows, dict(zip(keys.tolist(), counts.tolist(), strict=True))
