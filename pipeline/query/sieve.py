"""What `top` and `find` ask of the store's ranking: kinds, dollars and addresses."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from storage.files.terms import kind_keys
from storage.read.finding import Condition, Scores, Sieve
from storage.read.shard import Snapshot
from storage.read.touching import Touchers, is_among, seqs_with
from storage.types.batch import Indices
from storage.types.schema import numbers
from storage.types.selection import Selection

Flags = NDArray[np.bool_]

# As in `Transaction.touches`, the parties of inner calls do not count.
TOUCHING = ("transactions", "logs")


class Wanted(Sieve):
    """Passes the rows of any of the kinds, that touch an address of every group."""

    def __init__(
        self, kinds: Sequence[str], min_usd: float | None, groups: Sequence[Sequence[str]] = ()
    ) -> None:
        self._min_usd = min_usd
        self._groups = groups
        self._left: dict[int, Touchers | None] = {}  # by shard
        self._any_kind = list(kinds)
        self.columns = ["usd"] * (min_usd is not None) + ["kind"] * bool(kinds)

    def among(self, snapshot: Snapshot, selection: Selection) -> Indices | None:
        """One group that is in many files is left to the ranking, which reaches few of them."""
        groups = [Touchers(snapshot, group, TOUCHING) for group in self._groups]
        left = self._left[snapshot.shard.number] = next((g for g in groups if g.widespread), None)
        return reduce(in_both, (g.among(selection) for g in groups if g is not left), None)

    def condition(self, shard: int) -> Condition | None:
        return self._left[shard]

    def in_file(self, file: Snapshot, selection: Selection) -> Indices | None:
        """A kind is in most files, so it is looked up only in those that the ranking reaches."""
        if not self._any_kind:
            return None
        return seqs_with(file, kind_keys(self._any_kind), selection, ["transactions"])

    def passes(self, rows: pa.Table) -> Flags:
        passing = np.ones(rows.num_rows, np.bool_)
        if self._min_usd is not None:
            passing &= numbers(rows["usd"]) >= self._min_usd
        if self._any_kind:
            passing &= pc.is_in(rows["kind"], pa.array(self._any_kind)).to_numpy()
        return passing

    def scores(self, shard: int, rows: pa.Table) -> Scores:
        return np.where(self.passes(rows), numbers(rows["score"]), np.nan)


def in_both(some: Indices | None, others: Indices) -> Indices | None:
    """Intersect ascending numbers. None stands for all."""
    return others if some is None else some[is_among(some, others)]
