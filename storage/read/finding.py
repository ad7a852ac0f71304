"""Look-ups across all shards: by hash, and by score."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from storage.files.cold import highest
from storage.files.manifest import Part
from storage.read.shard import Snapshot
from storage.types.batch import RECORD_SCHEMA, Batch, Indices
from storage.types.schema import TABLES, concat, conform, numbers, schema_of, signal_columns
from storage.types.selection import LARGEST, Selection

_HASH = re.compile(r"0x[0-9a-f]{64}")


def _schema(snapshots: Sequence[Snapshot], columns: Sequence[str] | None) -> pa.Schema:
    if columns is None:
        signals = signal_columns(name for snapshot in snapshots for name in snapshot.signals)
        columns = [*TABLES["transactions"].names, *signals]
    return schema_of("transactions", [*columns, "shard", "seq"])


def find(
    snapshots: Sequence[Snapshot],
    hashes: Iterable[str],
    chain_id: int | None,
    columns: Sequence[str] | None,
) -> Batch:
    distinct = dict.fromkeys(text.strip().lower() for text in hashes)
    wanted = pa.chunked_array([list(filter(_HASH.fullmatch, distinct))], pa.string())
    schema = _schema(snapshots, columns)
    places: list[Indices] = [np.empty((2, 0), np.int64)]
    no_records = RECORD_SCHEMA.empty_table()
    found = [Batch(no_records, schema.empty_table())]
    for snapshot in snapshots:
        asked, rows = snapshot.locate(wanted, [*schema.names, "chain_id"])
        chains = numbers(rows["chain_id"])
        order = np.argsort(numbers(rows["seq"]))
        order = order if chain_id is None else order[chains[order] == chain_id]
        rows = conform(rows.take(order), schema)
        found.append(snapshot.with_children(rows) if columns is None else Batch(no_records, rows))
        places.append(np.stack([chains[order], asked[order]]))
    batch, order = Batch.concat(found), np.lexsort(np.concatenate(places, axis=1))
    if columns is None:
        return batch.take_transactions(order, no_records)
    return Batch(no_records, batch.transactions.take(order))


def best(
    snapshots: Sequence[Snapshot],
    count: int,
    columns: Sequence[str] | None,
    *,
    chain_id: int | None,
    since: Mapping[int, int],
    from_seq: Mapping[int, int],
    to_seq: Mapping[int, int] | None,
) -> pa.Table:
    """Rank by the copies of each file's best rows, and scan only files whose copy runs out."""
    schema = _schema(snapshots, columns and [*columns, "score"])
    sources: list[_Ranked] = []
    for snapshot in snapshots:
        number = snapshot.shard.number
        stop = LARGEST if to_seq is None else to_seq.get(number, 0)
        selection = Selection(chain_id=chain_id, from_seq=from_seq.get(number, 0), to_seq=stop)
        parts = [p for p in snapshot.parts("transactions") if chain_id in (None, p.chain_id)]
        for index in selection.may_hold([p.seqs for p in parts], [p.blocks for p in parts]):
            part = parts[index]
            if part.newest >= since.get(part.chain_id or 0, -1):
                sources.append(_Ranked(snapshot.only(parts=[part]), part, selection, since, count))
        warm = snapshot.only(segments=snapshot.head.segments)
        sources.append(_Ranked(warm, None, selection, since, count))
    for source in sorted(sources, key=lambda source: -source.floor):
        if source.floor < _bar(sources, count):
            break
        source.scan()
    bar = _bar(sources, count)
    rows = concat((source.rows_from(bar, schema) for source in sources), schema)
    order = np.lexsort([numbers(rows["seq"]), numbers(rows["shard"]), -numbers(rows["score"])])
    return rows.take(order[:count])


def _bar(sources: Sequence["_Ranked"], count: int) -> float:
    """Give the lowest score that makes the list, of those known so far."""
    scores = np.concatenate([np.empty(0), *(source.scores for source in sources)])
    return float(np.partition(scores, -count)[-count]) if len(scores) >= count else -np.inf


@dataclass
class _Ranked:
    """The best wanted rows of one file, or of a warm log. No other scores above `floor`."""

    _COLUMNS = ("seq", "score", "chain_id", "block_time")

    _snapshot: Snapshot
    _part: Part | None
    _selection: Selection
    _since: Mapping[int, int]
    _count: int

    def __post_init__(self) -> None:
        self.floor, self.scores, self._seqs = np.inf, np.empty(0), np.empty(0, np.int64)
        if (part := self._part) and part.best:
            copy = self._snapshot.cold[part.number].read_best(part.best, self._COLUMNS)
            self.floor = float(numbers(copy["score"]).min())
            self._keep(self._selection.apply(copy, part.dead | self._snapshot.hidden))

    def _keep(self, rows: pa.Table) -> None:
        chains, times = numbers(rows["chain_id"]), numbers(rows["block_time"].cast(pa.int64()))
        wanted = np.ones(rows.num_rows, np.bool_)
        for chain_id, seconds in self._since.items():
            wanted &= (chains != chain_id) | (times // 1000 >= seconds)
        rows = highest(rows.select(["seq", "score"]).filter(wanted), self._count)
        self.scores, self._seqs = numbers(rows["score"]), numbers(rows["seq"])

    def scan(self) -> None:
        rows = self._snapshot.read("transactions", self._COLUMNS, self._selection)
        self._keep(concat(rows, schema_of("transactions", self._COLUMNS)))
        self.floor = -np.inf

    def rows_from(self, bar: float, schema: pa.Schema) -> pa.Table:
        wanted = Selection(seqs=np.sort(self._seqs[self.scores >= bar]))
        return concat(self._snapshot.read("transactions", schema.names, wanted), schema)
