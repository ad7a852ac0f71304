"""Which rows of a shard are worth comparing with a query, in bounded work.

Three routes propose rows: the vector index (alike as a whole), the query's rarest features (a
telling detail that a bundle drowns), and its callee and rarest contracts. Where more rows match
than a route may take, it takes the newest.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.query.lookalikes.ranking import Query
from storage.index import IndexReader
from storage.index.postings import Keys
from storage.index.runs import Run
from storage.types.batch import Indices

NEIGHBOURS = 64  # behaviours asked of the vector index at effort 1
_TRAITS = 8  # features, and contracts, that are followed
_ROWS_A_TRAIT = 512
_ROWS_A_BEHAVIOUR = 8
_BEHAVIOURS_A_FEATURE = 64


@dataclass(frozen=True)
class Scope:
    """The part of history that may answer."""

    chain_id: int | None = None
    before_block: int | None = None

    def allows(self, run: Run, sender: int | None, rows: Indices) -> NDArray[np.bool_]:
        """Mark the rows that are in scope and not from `sender`."""
        allowed = np.ones(len(rows), np.bool_)
        if self.chain_id is not None:
            allowed &= run.chains[rows] == self.chain_id
        if self.before_block is not None:
            allowed &= run.heights[rows] < self.before_block
        if sender is not None:
            allowed &= run.senders[rows] != np.uint64(sender)
        return allowed

    def count(self, run: Run) -> int:
        """Count the rows in scope, without reading them unless the run straddles the edge."""
        total = 0
        for chain, lowest, highest, rows in run.spans.reshape(-1, 4).tolist():
            if self.chain_id not in (None, chain):
                continue
            if self.before_block is None or highest < self.before_block:
                total += rows
            elif lowest < self.before_block:
                return int(self.allows(run, None, np.arange(len(run))).sum())
        return total


class Proposer:
    """Proposes one shard's rows."""

    def __init__(self, reader: IndexReader, scope: Scope) -> None:
        self.shard = reader.shard
        self._reader, self._scope = reader, scope
        counts = [(run, scope.count(run)) for run in reversed(reader.runs)]
        self.runs = [run for run, count in counts if count]  # the newest first
        self.rows = sum(count for _, count in counts)

    def everything(self) -> list[Run]:
        """Runs that hold every row in scope, and few others."""
        runs = []
        for run in self.runs:
            rows = np.flatnonzero(self._scope.allows(run, None, np.arange(len(run))))
            runs.append(run if 2 * len(rows) > len(run) else Run.of(run.profiles(rows)))
        return runs

    def neighbours(self, vectors: Keys, effort: int) -> list[Keys]:
        """The ids of the behaviours nearest to each fingerprint."""
        count = NEIGHBOURS * effort
        return [found.keys for found in self._reader.vectors.search(vectors, count)]

    def propose(
        self, query: Query, neighbours: Keys, sender: int | None, effort: int
    ) -> tuple[Run, int]:
        """Gather candidates; also count the neighbours that had any row to offer."""
        own = np.array([query.behaviour_id], np.uint64)
        related = np.setdiff1d(self._sharing_a_feature(query, effort), neighbours)
        routes = [("behaviours", neighbours, _ROWS_A_BEHAVIOUR)]
        routes += [("behaviours", related, 2), ("behaviours", own, _ROWS_A_TRAIT * effort)]
        for family in ("callees", "contracts"):
            if family in query.keys:
                routes.append((family, query.keys[family][:_TRAITS], _ROWS_A_TRAIT * effort))
        quotas = [np.full(len(keys), quota) for _, keys, quota in routes]
        tables = [self.runs[0].profiles(np.empty(0, np.int64))]
        for run in self.runs:
            allowed = partial(self._scope.allows, run, sender)
            found = []
            for (family, keys, _), quota in zip(routes, quotas, strict=True):
                rows, taken = getattr(run, family).newest(keys, quota, allowed)
                found.append(rows)
                quota -= taken
            tables.append(run.profiles(np.unique(np.concatenate(found))))
        return Run.of(pa.concat_tables(tables)), int((quotas[0] < _ROWS_A_BEHAVIOUR).sum())

    def _sharing_a_feature(self, query: Query, effort: int) -> Keys:
        keys = query.keys["features"][:_TRAITS]
        quotas = np.full(len(keys), _BEHAVIOURS_A_FEATURE * effort)
        found = []
        for run in self.runs:
            slots, taken = run.features.newest(keys, quotas)
            found.append(run.behaviours.keys[slots])
            quotas -= taken
        return np.concatenate(found)
