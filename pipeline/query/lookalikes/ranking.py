"""How alike two transactions are: nearly the cosine of their rarity-weighted traits.

A trait is a behaviour feature, a contract touched, or the callee. It weighs the squared logarithm
of its rarity in the store, times what its type is worth.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.evm.facts.features import worth_of
from storage.index.postings import Keys, Postings
from storage.index.runs import NO_PARTY, Run
from storage.types.batch import Indices

Floats = NDArray[np.float64]
Family = Literal["callees", "contracts", "features"]

CALLEE_WORTH = 4.0
CONTRACT_WORTH = 1.0
# A plain cosine favours short rows, which have few other traits to count against them. So a row's
# length is drawn toward the query's, as text search does, and by BM25's usual slope.
OWN_LENGTH = 0.75


def _similarity(shared: Floats | float, query: float, rows: Floats | float) -> Floats:
    lengths = query * (OWN_LENGTH * rows + (1 - OWN_LENGTH) * query)
    return np.asarray(shared / np.sqrt(np.maximum(lengths, 1e-300))).round(6)


class Rarity:
    """Weighs traits by how many of the given runs' rows have them."""

    def __init__(self, runs: Sequence[Run], *, addresses: bool) -> None:
        self._runs = runs
        self._rows = sum(map(len, runs))
        self.families: tuple[Family, ...] = (
            ("callees", "contracts", "features") if addresses else ("features",)
        )

    def weights(self, family: Family, keys: Keys) -> Floats:
        rows = np.zeros(len(keys), np.int64)
        for run in self._runs:
            postings: Postings = getattr(run, family)
            slots = postings.find(keys)
            held = np.flatnonzero(slots >= 0)
            slots = slots[held]
            rows[held] += (
                run.feature_rows[slots] if family == "features" else postings.counts(slots)
            )
        rarity: Floats = np.log1p(max(self._rows, 1) / np.maximum(rows, 1)) ** 2
        if family == "features":
            return rarity * worth_of(keys)
        if family == "callees":
            return np.where(keys == NO_PARTY, 0.0, rarity * CALLEE_WORTH)
        return rarity * CONTRACT_WORTH


@dataclass(frozen=True, eq=False)
class Query:
    """A transaction's traits and their weights, the heaviest of each family first."""

    behaviour_id: int
    sender: int
    keys: dict[Family, Keys]
    weights: dict[Family, Floats]

    @classmethod
    def of(cls, profile: pa.Table, rarity: Rarity) -> "Query":
        """`profile` is one row of `profiles_of`."""
        row = profile.to_pylist()[0]
        row["callees"] = [] if row["callee"] == NO_PARTY else [row["callee"]]
        keys, weights = {}, {}
        for family in rarity.families:
            own = np.array(row[family], np.uint64)
            weight = rarity.weights(family, own)
            order = np.argsort(-weight, kind="stable")
            keys[family], weights[family] = own[order], weight[order]
        return cls(row["behaviour_id"], row["sender"], keys, weights)


class Pool:
    """Rows of one shard, ready to be compared with any query."""

    def __init__(self, shard: int, run: Run, rarity: Rarity) -> None:
        self.shard, self.run = shard, run
        self._totals = np.zeros(len(run))
        for family in rarity.families:
            postings: Postings = getattr(run, family)
            sums = postings.sums(rarity.weights(family, postings.keys))
            self._totals += self._by_row(family, sums)
            if family == "features":
                self._behaviour_totals = sums

    def similarities(self, query: Query) -> Floats:
        """One for each row, rounded so that the order of summing cannot decide a tie."""
        shared = np.zeros(len(self.run))
        for family, keys in query.keys.items():
            postings: Postings = getattr(self.run, family)
            slots = postings.find(keys)
            weights = np.repeat(query.weights[family], postings.counts(slots))
            owners = len(self.run.behaviours.keys if family == "features" else self.run)
            shared += self._by_row(family, np.bincount(postings.owners_of(slots), weights, owners))
        total = sum(weights.sum() for weights in query.weights.values())
        return _similarity(shared, total, self._totals)

    def shared(self, query: Query, row: int) -> tuple[list[tuple[Family, int]], float]:
        """The traits in common with a row, the heaviest first; and the features' similarity."""
        rows: Indices = np.array([row])
        behaviour = self.run.behaviours.slots[rows].astype(np.int64)
        found = []
        for family, keys in query.keys.items():
            postings: Postings = getattr(self.run, family)
            theirs = postings.keys_of(behaviour if family == "features" else rows)[0].as_py()
            held = {theirs} if family == "callees" else set(theirs)
            ours = zip(keys.tolist(), query.weights[family].tolist(), strict=True)
            found += [(weight, family, key) for key, weight in ours if key in held]
        found.sort(key=lambda trait: -trait[0])
        alike = sum(weight for weight, family, _ in found if family == "features")
        totals = query.weights["features"].sum(), self._behaviour_totals[behaviour[0]]
        return [(family, key) for _, family, key in found], float(_similarity(alike, *totals))

    def _by_row(self, family: Family, values: NDArray[Any]) -> NDArray[Any]:
        return values[self.run.behaviours.slots] if family == "features" else values
