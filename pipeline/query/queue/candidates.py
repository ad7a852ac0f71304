"""The best-scored rows that pass the filters, with the columns that muting and folding need."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.learning.journal_progress import KEY, JournalProgress
from pipeline.learning.labels.stakes import WATCH_COLUMN
from pipeline.query.queue.page_token import Moment
from pipeline.query.queue.reader import MUTE_COLUMNS, Reader
from pipeline.query.queue.watched import Touched
from pipeline.query.sieve import Flags, Wanted, in_both
from storage import Store
from storage.files.keys import hash_keys
from storage.read.finding import Condition, Scores, Sieve
from storage.read.shard import Snapshot
from storage.read.touching import is_among
from storage.types.batch import Indices
from storage.types.schema import numbers, overlaid
from storage.types.selection import Selection

_ROUNDING = 1e-12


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
    wanted, settled = _Filtered(filters, reader), _scored_under_watches(store, reader, moment)
    changed = _Rewatched(wanted, reader, settled) if any(settled) else None
    earliest = moment.earliest
    rows = store.best(
        depth,
        MUTE_COLUMNS,
        chain_id=filters.chain_id,
        since=None if earliest is None else dict.fromkeys(store.heads(), earliest),
        to_seq=dict(enumerate(moment.next_seqs)),
        sieves=[changed, _Raised(changed)] if changed else [wanted],
    )
    return changed.marked(rows) if changed else rows


def _scored_under_watches(store: Store, reader: Reader, moment: Moment) -> list[int]:
    """Give each shard's first row that was scored under the watches as they are now."""
    if not reader.last_watch_change:
        return [0] * store.shards
    firsts = []
    for shard, end in enumerate(moment.next_seqs):
        places = JournalProgress.of(store.checkpoint(shard, KEY)).places
        firsts.append(min([end, *(seq for n, seq in places if n >= reader.last_watch_change)]))
    return firsts


class _Filtered(Wanted):
    def __init__(self, filters: Filters, reader: Reader) -> None:
        touching = [[filters.touching]] if filters.touching else []
        super().__init__(filters.kinds, filters.min_usd, touching)
        self._hashes = None
        if filters.label is not None and not filters.muted:
            given = [key[1] for key in reader.labels.times if key[2] == filters.label]
            self._hashes, self.columns = pa.array(given, pa.string()), [*self.columns, "hash"]

    def among(self, snapshot: Snapshot, selection: Selection) -> Indices | None:
        found = super().among(snapshot, selection)
        if self._hashes is None:
            return found
        return in_both(found, np.unique(snapshot.lookup(hash_keys(self._hashes))[1]))

    def passes(self, rows: pa.Table) -> Flags:
        passing = super().passes(rows)
        if self._hashes is not None:
            passing &= pc.is_in(rows["hash"], self._hashes).to_numpy()
        return passing


class _Rewatched(Sieve):
    """Scores the rows before each shard's `settled` under today's watches.

    It leaves those that a watch may raise to `_Raised`, so the others' stored scores bound theirs.
    """

    def __init__(self, wanted: Wanted, reader: Reader, settled: list[int]) -> None:
        self._wanted, self.reader, self._settled = wanted, reader, settled
        self.columns = [*wanted.columns, WATCH_COLUMN]
        self._touched: dict[int, Touched] = {}
        self.raised: dict[int, Indices] = {}

    def among(self, snapshot: Snapshot, selection: Selection) -> Indices | None:
        shard, found = snapshot.shard.number, self._wanted.among(snapshot, selection)
        earlier = replace(selection, seqs=found, to_seq=self._settled[shard])
        self._touched[shard] = self.reader.watched.within(snapshot, earlier)
        self.raised[shard] = self._touched[shard].seqs
        return found

    def condition(self, shard: int) -> Condition | None:
        return self._wanted.condition(shard)

    def in_file(self, file: Snapshot, selection: Selection) -> Indices | None:
        return self._wanted.in_file(file, selection)

    def scores(self, shard: int, rows: pa.Table) -> Scores:
        left = is_among(numbers(rows["seq"]), self.raised[shard])
        return np.where(left, np.nan, self.rescored(shard, rows))

    def rescored(self, shard: int, rows: pa.Table) -> Scores:
        changes = self._watched(shard, rows) - numbers(rows[WATCH_COLUMN], 0)
        return self.reader.under_watches(self._wanted.scores(shard, rows), changes)

    def _watched(self, shard: int, rows: pa.Table) -> Scores:
        earlier = numbers(rows["seq"]) < self._settled[shard]
        return np.where(earlier, self._touched[shard].holds(rows), numbers(rows[WATCH_COLUMN], 0))

    def marked(self, rows: pa.Table) -> pa.Table:
        """Give the rows' watch signal today's value."""
        shards, watched = numbers(rows["shard"]), np.zeros(rows.num_rows)
        for shard in np.unique(shards).tolist():
            watched = np.where(shards == shard, self._watched(shard, rows), watched)
        return overlaid(rows, pa.table({WATCH_COLUMN: watched}))


class _Raised(Sieve):
    """It must follow its `_Rewatched` among the sieves."""

    def __init__(self, others: _Rewatched) -> None:
        self._others, self.columns = others, others.columns

    def among(self, snapshot: Snapshot, selection: Selection) -> Indices:
        return self._others.raised[snapshot.shard.number]

    def condition(self, shard: int) -> Condition | None:
        return self._others.condition(shard)

    def scores(self, shard: int, rows: pa.Table) -> Scores:
        return self._others.rescored(shard, rows)

    def ceiling(self, score: float) -> float:
        if score >= 1:  # a file of format 1 does not know its best score
            return math.inf
        return float(self._others.reader.under_watches(score, 1)) + _ROUNDING
