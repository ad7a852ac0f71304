"""The best-scored rows that pass the filters, with the columns that muting and folding need."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.learning.journal_progress import KEY, JournalProgress
from pipeline.learning.labels.stakes import WATCH_COLUMN
from pipeline.learning.triage.weights import evidence_of
from pipeline.query.queue.page_token import Moment
from pipeline.query.queue.reader import MUTE_COLUMNS, Reader
from pipeline.query.wanted import conditions
from storage import Store
from storage.types.entries import WatchEntry

BEST_FIRST = [("score", "descending"), ("shard", "ascending"), ("seq", "ascending")]


@dataclass(frozen=True)
class Filters:
    since_seconds: int | None = None
    touching: str | None = None
    chain_id: int | None = None
    label: str | None = None
    muted: bool = False
    fold: bool = True
    kinds: tuple[str, ...] = ()
    min_usd: float | None = None


def best_rows(
    store: Store, reader: Reader, filters: Filters, moment: Moment, depth: int
) -> pa.Table:
    """Give `depth` rows or all there are, best first, scored under the reader's watches."""
    searching = filters.touching is not None or (filters.label is not None and not filters.muted)
    searching |= bool(filters.kinds) or filters.min_usd is not None
    # From these rows on the stored order holds, and the store gives the best without a scan.
    settled = moment.next_seqs if searching else _scored_under_watches(store, reader, moment)
    earliest = moment.earliest
    parts = [
        store.best(
            depth,
            MUTE_COLUMNS,
            chain_id=filters.chain_id,
            since=None if earliest is None else dict.fromkeys(store.heads(), earliest),
            from_seq=dict(enumerate(settled)),
            to_seq=dict(enumerate(moment.next_seqs)),
        )
    ]
    if any(settled):
        earlier = msgspec.structs.replace(moment, next_seqs=settled)
        parts += _with_columns(store, _Ranking(reader, filters, earlier).run(store, depth))
    return pa.concat_tables(parts, promote_options="permissive").sort_by(BEST_FIRST)[:depth]


def _scored_under_watches(store: Store, reader: Reader, moment: Moment) -> list[int]:
    """Give each shard's first row that was scored under the watches as they are now."""
    if not reader.last_watch_change:
        return [0] * store.shards
    firsts = []
    for shard, end in enumerate(moment.next_seqs):
        places = JournalProgress.of(store.checkpoint(shard, KEY)).places
        firsts.append(min([end, *(seq for n, seq in places if n >= reader.last_watch_change)]))
    return firsts


def _with_columns(store: Store, ranked: pa.Table) -> Iterator[pa.Table]:
    columns = [name for name in MUTE_COLUMNS if name not in ranked.column_names]
    for shard in ranked["shard"].unique().to_pylist():
        keys = ranked.filter(pc.equal(ranked["shard"], shard)).sort_by("seq")
        rows = store.fetch(shard, keys["seq"].to_numpy(), columns)
        # A reorg may have taken a row away in between.
        keys = keys.filter(pc.is_in(keys["seq"], rows["seq"]))
        yield pa.table({name: part[name] for part in (keys, rows) for name in part.column_names})


class _Ranking:
    """One query. Only numbers and this module's own text are put into the SQL."""

    def __init__(self, reader: Reader, filters: Filters, moment: Moment) -> None:
        self._parameters: list[object] = []
        shards = (f"(shard = {s} AND seq < {end:d})" for s, end in enumerate(moment.next_seqs))
        # Logs have these columns too, so their scan is narrowed alike.
        scope = [f"({' OR '.join(shards)})"]
        if filters.chain_id is not None:
            scope.append(f"chain_id = {filters.chain_id:d}")
        if moment.earliest is not None:
            scope.append(f"block_time >= epoch_ms({moment.earliest * 1000:d})")
        self._scope = " AND ".join(scope)
        self._watched, self._watch_points = self._is_watched(reader.watches), reader.watch_points
        self._conditions = [self._scope, *conditions(filters.kinds, filters.min_usd)]
        if filters.touching is not None:
            self._conditions.append(self._touches([filters.touching]))
        if filters.label is not None and not filters.muted:
            given = [key for key in reader.labels.times if key[2] == filters.label]
            self._conditions.append(f"hash IN ({self._list([key[1] for key in given])})")

    def run(self, store: Store, depth: int) -> pa.Table:
        half = evidence_of(0.5)
        # Today's watches add their points, and those of the row's own day take theirs back.
        change = f"(watched - coalesce({WATCH_COLUMN}, 0)) * {float(self._watch_points)!r}"
        points = f"greatest({half} * score / (1 - score) + {change}, 0)"
        score = f"CASE WHEN {change} = 0 THEN score ELSE {points} / ({points} + {half}) END"
        columns = f"shard, seq, score, {WATCH_COLUMN}, {self._watched} AS watched"
        return store.query(
            f"SELECT shard, seq, {score} AS score, watched AS {WATCH_COLUMN} "
            f"FROM (SELECT {columns} FROM transactions WHERE {' AND '.join(self._conditions)}) "
            f"ORDER BY 3 DESC, 1, 2 LIMIT {depth:d}",
            self._parameters,
        )

    def _is_watched(self, watches: Sequence[WatchEntry]) -> str:
        by_chain = defaultdict(list)
        for watch in watches:
            by_chain[watch.chain_id].append(watch.address)
        tests = [
            self._touches(addresses) + ("" if chain is None else f" AND chain_id = {chain:d}")
            for chain, addresses in by_chain.items()
        ]
        return f"coalesce({' OR '.join(tests) or 'false'}, false)::DOUBLE"

    def _touches(self, addresses: Sequence[str]) -> str:
        given = self._list(addresses)
        digits = self._list([address[2:] for address in addresses])
        parties = ("from_address", "to_address", "contract_address")
        direct = " OR ".join(f"{party} IN ({given})" for party in parties)
        topics = " OR ".join(f"right(topic{place}, 40) IN ({digits})" for place in (1, 2, 3))
        row = "seq * 65536 + shard"
        logged = (
            f"SELECT {row} FROM logs WHERE {self._scope} AND (address IN ({given}) OR {topics})"
        )
        return f"({direct} OR {row} IN ({logged}))"

    def _list(self, values: Sequence[str]) -> str:
        first = len(self._parameters) + 1
        self._parameters += values
        return ", ".join(f"${first + place}" for place in range(len(values))) or "NULL"
