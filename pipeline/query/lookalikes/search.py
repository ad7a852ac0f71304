"""Find the best rows for each query, in all shards, with as much effort as that takes."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

import hdc
from pipeline.query.lookalikes.candidates import NEIGHBOURS, Proposer, Scope
from pipeline.query.lookalikes.ranking import Family, Pool, Query, Rarity
from storage import Store
from storage.index import IndexReader
from storage.index.postings import Keys
from storage.index.reader import require_room
from storage.index.runs import profiles_of
from storage.types.batch import offsets_of

EXACT_ROWS = 100_000
"""A shard with no more rows in scope is compared whole, which is quicker than loading a graph."""

_ROWS_AN_EFFORT = 4096  # about what one unit of effort proposes
_QUERIES_AT_ONCE = 64
_SHOWN = ("hash", "chain_id", "block_number", "from_address", "to_address", "protocol", "score")


class Match(NamedTuple):
    similarity: float
    shared: list[tuple[Family, int]]
    behaviour_similarity: float
    row: dict[str, Any]


class _Ranked(NamedTuple):
    similarity: float
    pool: Pool
    position: int

    @property
    def place(self) -> tuple[int, int]:
        return self.pool.shard, int(self.pool.run.seqs[self.position])

    def match(self, query: Query, row: dict[str, Any]) -> Match:
        return Match(self.similarity, *self.pool.shared(query, self.position), row)


class _ShardSearch:
    def __init__(self, reader: IndexReader, scope: Scope, rarity: Rarity, exact_rows: int) -> None:
        self._proposer = Proposer(reader, scope)
        self._rarity = rarity
        self._exact_rows = exact_rows

    @cached_property
    def _everything(self) -> list[Pool]:
        shard = self._proposer.shard
        return [Pool(shard, run, self._rarity) for run in self._proposer.everything()]

    def pools(
        self, queries: Sequence[Query], senders: Sequence[int | None], wanted: int
    ) -> list[list[Pool]]:
        """Give each query rows to choose from, widening the search while a filter thins it."""
        proposer, pools = self._proposer, {}
        pending, effort = list(range(len(queries))), 1 + wanted // 256
        while pending and proposer.rows > self._exact_rows and not self._reaches_all(effort):
            nearest = proposer.neighbours(_vectors([queries[i] for i in pending]), effort)
            for index, neighbours in zip(pending, nearest, strict=True):
                run, offering = proposer.propose(queries[index], neighbours, senders[index], effort)
                seen_all = len(neighbours) < NEIGHBOURS * effort
                if len(run) >= wanted and (seen_all or offering >= NEIGHBOURS // 2):
                    pools[index] = [Pool(proposer.shard, run, self._rarity)]
            pending, effort = [index for index in pending if index not in pools], effort * 4
        return [pools.get(index) or self._everything for index in range(len(queries))]

    def _reaches_all(self, effort: int) -> bool:
        return effort * _ROWS_AN_EFFORT >= self._proposer.rows


def _vectors(queries: Sequence[Query]) -> Keys:
    features = [query.keys["features"] for query in queries]
    return hdc.encode(np.concatenate(features), offsets_of(np.array([len(f) for f in features])))


class Search:
    """One snapshot of the index, under one set of filters."""

    def __init__(
        self,
        store: Store,
        scope: Scope,
        *,
        other_senders: bool = False,
        addresses: bool = True,
        exact_rows: int = EXACT_ROWS,
    ) -> None:
        require_room(store, store.cache_bytes)
        readers = [IndexReader(store, shard) for shard in range(store.shards)]
        self._store, self._scope, self._other_senders = store, scope, other_senders
        self._rarity = Rarity([run for r in readers for run in r.runs], addresses=addresses)
        self._shards = [_ShardSearch(r, scope, self._rarity, exact_rows) for r in readers]
        self._rows: dict[tuple[int, int], dict[str, Any] | None] = {}

    def matches(self, rows: pa.Table, k: int) -> list[list[Match]]:
        """For each stored row, the `k` others most like it; of equals, the highest block first."""
        profiles, hashes = profiles_of(rows), rows["hash"].to_pylist()
        queries = [Query.of(profiles.slice(i, 1), self._rarity) for i in range(len(hashes))]
        found = []
        for start in range(0, len(queries), _QUERIES_AT_ONCE):
            part = slice(start, start + _QUERIES_AT_ONCE)
            found += self._live_matches(queries[part], hashes[part], k, k + 1)
        return found

    def _live_matches(
        self, queries: Sequence[Query], hashes: Sequence[str], k: int, wanted: int
    ) -> list[list[Match]]:
        """The index may list rows that a reorg or a prune took; then rank deeper."""
        rankings = self._rank(queries, wanted)
        self._fetch({ranked.place for ranking in rankings for ranked in ranking})
        found = []
        for query, own_hash, ranking in zip(queries, hashes, rankings, strict=True):
            rows = ((ranked, self._rows[ranked.place]) for ranked in ranking)
            live = [(ranked, row) for ranked, row in rows if row and row["hash"] != own_hash]
            if len(live) < k and len(ranking) == wanted:
                found += self._live_matches([query], [own_hash], k, wanted * 8)
            else:
                found.append([ranked.match(query, row) for ranked, row in live[:k]])
        return found

    def _rank(self, queries: Sequence[Query], wanted: int) -> list[list[_Ranked]]:
        senders = [query.sender if self._other_senders else None for query in queries]
        by_shard = [shard.pools(queries, senders, wanted) for shard in self._shards]
        rankings = []
        for query, sender, *pools in zip(queries, senders, *by_shard, strict=True):
            best = [self._best(pool, query, sender, wanted) for own in pools for pool in own]
            ordered = sorted((entry for part in best for entry in part), key=lambda e: e[0])
            rankings.append([ranked for _, ranked in ordered[:wanted]])
        return rankings

    def _best(
        self, pool: Pool, query: Query, sender: int | None, wanted: int
    ) -> list[tuple[tuple[float, ...], _Ranked]]:
        """A pool's best rows, each with the key that orders it among those of other pools."""
        run, similarities = pool.run, pool.similarities(query)
        rows = np.flatnonzero(similarities > 0)
        rows = rows[self._scope.allows(run, sender, rows)]
        if len(rows) > wanted:
            rows = rows[similarities[rows] >= np.partition(similarities[rows], -wanted)[-wanted]]
        heights, chains, seqs = (
            a[rows].astype(np.int64) for a in (run.heights, run.chains, run.seqs)
        )
        columns = (-similarities[rows], -heights, chains, -seqs)
        order = np.lexsort(columns[::-1])[:wanted]
        keys = zip(*(column[order].tolist() for column in columns), strict=True)
        chosen = zip(keys, rows[order].tolist(), strict=True)
        return [(key, _Ranked(-key[0], pool, row)) for key, row in chosen]

    def _fetch(self, places: set[tuple[int, int]]) -> None:
        missing = [place for place in places if place not in self._rows]
        self._rows |= dict.fromkeys(missing)
        for shard in {shard for shard, _ in missing}:
            seqs = np.array(sorted(seq for own, seq in missing if own == shard), np.int64)
            for row in self._store.fetch(shard, seqs, _SHOWN).to_pylist():
                self._rows[shard, row.pop("seq")] = row
