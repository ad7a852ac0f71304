"""The best-scored rows that pass the filters, with the columns that muting and folding need."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from pipeline.queue.cursor import Moment
from pipeline.queue.reader import MUTE_COLUMNS, WATCH_COLUMN, Reader
from pipeline.triage.weights import evidence_of
from storage import Store

BEST_FIRST = [("score", "descending"), ("shard", "ascending"), ("seq", "ascending")]


@dataclass(frozen=True)
class Filters:
    since_seconds: int | None = None
    touching: str | None = None
    chain_id: int | None = None
    label: str | None = None
    muted: bool = False
    fold: bool = True


def best_rows(
    store: Store, reader: Reader, filters: Filters, moment: Moment, depth: int
) -> pa.Table:
    """Give `depth` rows or all there are, best first, scored under the reader's watches."""
    ranked = _Ranking(reader, filters, moment).run(store, depth)
    if not ranked.num_rows:
        return ranked
    columns = [name for name in MUTE_COLUMNS if name != "score"]
    parts = []
    for shard in ranked["shard"].unique().to_pylist():
        keys = ranked.filter(pc.equal(ranked["shard"], shard)).sort_by("seq")
        rows = store.fetch(shard, keys["seq"].to_numpy(), columns)
        # A reorg may have taken a row away in between.
        keys = keys.filter(pc.is_in(keys["seq"], rows["seq"]))
        parts.append(
            rows.append_column("shard", keys["shard"]).append_column("score", keys["score"])
        )
    return pa.concat_tables(parts, promote_options="default").sort_by(BEST_FIRST)


class _Ranking:
    """One query. Only numbers and this module's own text are put into the SQL."""

    def __init__(self, reader: Reader, filters: Filters, moment: Moment) -> None:
        self._parameters: list[object] = []
        self._score = self._score_under_watches(reader)
        shards = (f"(shard = {s} AND seq < {end:d})" for s, end in enumerate(moment.next_seqs))
        self._conditions = [" OR ".join(shards)]
        if filters.chain_id is not None:
            self._conditions.append(f"chain_id = {filters.chain_id:d}")
        if moment.earliest is not None:
            self._conditions.append(f"block_time >= epoch_ms({moment.earliest * 1000:d})")
        if filters.touching is not None:
            self._conditions.append(self._touches([filters.touching]))
        if filters.label is not None and not filters.muted:
            given = [key for key in reader.lessons.times if key[2] == filters.label]
            self._conditions.append(f"hash IN ({self._list([key[1] for key in given])})")

    def run(self, store: Store, depth: int) -> pa.Table:
        return store.query(
            f"SELECT shard, seq, {self._score} AS score FROM transactions "
            f"WHERE ({') AND ('.join(self._conditions)}) ORDER BY 3 DESC, 1, 2 LIMIT {depth:d}",
            self._parameters,
        )

    def _score_under_watches(self, reader: Reader) -> str:
        if not reader.ever_watched:
            return "score"
        by_chain = defaultdict(list)
        for watch in reader.watches:
            by_chain[watch.chain_id].append(watch.address)
        tests = [
            self._touches(addresses) + ("" if chain is None else f" AND chain_id = {chain:d}")
            for chain, addresses in by_chain.items()
        ]
        watched = f"coalesce({' OR '.join(tests) or 'false'}, false)::INT"
        change = f"({watched} - coalesce({WATCH_COLUMN}, 0)) * {float(reader.watch_points)!r}"
        half = evidence_of(0.5)
        points = f"greatest({half} * score / (1 - score) + {change}, 0)"
        return f"CASE WHEN {change} = 0 THEN score ELSE {points} / ({points} + {half}) END"

    def _touches(self, addresses: Sequence[str]) -> str:
        given = self._list(addresses)
        topics = self._list([f"0x{address[2:]:0>64}" for address in addresses])
        direct = (f"{name} IN ({given})" for name in ("from_address", "to_address"))
        logged = (f"topic{place} IN ({topics})" for place in (1, 2, 3))
        return (
            f"({' OR '.join(direct)} OR contract_address IN ({given}) OR (shard, seq) IN "
            f"(SELECT (shard, seq) FROM logs WHERE address IN ({given}) OR {' OR '.join(logged)}))"
        )

    def _list(self, values: Sequence[str]) -> str:
        first = len(self._parameters) + 1
        self._parameters += values
        return ", ".join(f"${first + place}" for place in range(len(values))) or "NULL"
