"""Look-ups across all shards: by hash, and by score."""

import heapq
import itertools
import math
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from storage.files.copies import LEFT_OUT
from storage.files.manifest import Copy, Page, Part
from storage.files.warm import Frame
from storage.read.shard import Snapshot
from storage.types.batch import RECORD_SCHEMA, Batch, Indices
from storage.types.errors import MissingFileError
from storage.types.ranges import Mask, Ranges
from storage.types.schema import (
    TABLES,
    concat,
    conform,
    from_ipc,
    numbers,
    overlaid,
    schema_of,
    signal_columns,
)
from storage.types.selection import LARGEST, Bounds, Selection

_HASH = re.compile(r"0x[0-9a-f]{64}")
_FEW_ROWS = 4  # of a file are read at once, rather than looked for in its further copies

Scores = NDArray[np.float64]


class Condition(Protocol):
    """A test that takes an index. The rows that pass lie in too many files to list them all."""

    @property
    def columns(self) -> Sequence[str]: ...

    def may_hold(self, first: Indices, last: Indices) -> Mask:
        """Tell, without opening a file, in which inclusive spans a row may pass."""

    def evident(self, rows: pa.Table) -> Mask:
        """Tell which rows pass by their own `columns`."""

    def confirm(self, seqs: Indices) -> Mask:
        """Tell which of some rows pass, if none does evidently."""

    def among(self, selection: Selection) -> Indices:
        """Give the selected rows that pass, ascending."""


class Sieve:
    """Narrows a ranking, or scores its rows anew. As it stands, it changes nothing."""

    columns: Sequence[str] = ()  # those that `scores` needs

    def among(self, snapshot: Snapshot, selection: Selection) -> Indices | None:
        """Give the only rows that may pass, ascending, if they are known."""
        return None

    def condition(self, shard: int) -> Condition | None:
        """Give what the last `among` left to be tested of the rows that the ranking reaches."""
        return None

    def in_file(self, file: Snapshot, selection: Selection) -> Indices | None:
        """Like `among`, for a snapshot of one file, asked only if the ranking gets that far."""
        return None

    def scores(self, shard: int, rows: pa.Table) -> Scores:
        """Give each row's score, or NaN to leave it out."""
        return numbers(rows["score"])

    def ceiling(self, score: float) -> float:
        """Give the most that `scores` makes of a stored score, or of any lower one."""
        return score


def schema_for(snapshots: Sequence[Snapshot], columns: Sequence[str] | None) -> pa.Schema:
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
    schema = schema_for(snapshots, columns)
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
    sieves: Sequence[Sieve],
) -> pa.Table:
    """Open pages, files and frames in the order of their best scores, until none can matter."""
    schema = schema_for(snapshots, columns and [*columns, "score"])
    ranking = _Ranking(count, since, schema)
    for snapshot in snapshots:
        number = snapshot.shard.number
        stop = LARGEST if to_seq is None else to_seq.get(number, 0)
        selection = Selection(chain_id=chain_id, from_seq=from_seq.get(number, 0), to_seq=stop)
        earliest = min((since.get(chain, -1) for chain in snapshot.head.chains), default=-1)
        recent = selection if earliest < 0 else replace(selection, times=(earliest, LARGEST))
        for sieve in sieves:
            narrowed = replace(selection, seqs=sieve.among(snapshot, recent))
            ranking.add_shard(_Stream(snapshot, narrowed, sieve, sieve.condition(number)))
    kept, tables = ranking.finish(), list[pa.Table]()

    def add(rows: pa.Table, ranks: NDArray[np.void]) -> None:
        tables.append(
            rows.set_column(schema.names.index("score"), "score", [-ranks["minus_score"]])
        )

    copied, unread = kept[kept["copy"] >= 0], kept[kept["copy"] < 0]
    if len(copied):
        add(ranking.copied_rows(copied), copied)
    for snapshot in snapshots:
        own = np.sort(unread[unread["shard"] == snapshot.shard.number], order="seq")
        # A chain at a time, so that each file's share lies whole in its copy.
        for chain in np.unique(own["chain_id"]).tolist():
            wanted = Selection(chain_id=chain, seqs=own["seq"][own["chain_id"] == chain])
            for rows in snapshot.read("transactions", schema.names, wanted):
                add(rows, own[own["seq"].searchsorted(numbers(rows["seq"]))])
    rows = concat(tables, schema)
    order = np.lexsort([numbers(rows["seq"]), numbers(rows["shard"]), -numbers(rows["score"])])
    return rows.take(order)


@dataclass(frozen=True)
class _Stream:
    """One shard's rows, through one sieve."""

    snapshot: Snapshot
    selection: Selection
    sieve: Sieve
    condition: Condition | None
    narrowed: bool = False  # by one file's index

    @cached_property
    def columns(self) -> list[str]:
        tested = [*self.sieve.columns, *(self.condition.columns if self.condition else ())]
        return list(dict.fromkeys(["seq", "score", "chain_id", "block_time", *tested]))

    @cached_property
    def _schema(self) -> pa.Schema:
        return schema_of("transactions", self.columns)

    def live(self, rows: pa.Table, dead: Ranges) -> pa.Table:
        return conform(self.selection.apply(rows, dead | self.snapshot.hidden), self._schema)


class _Ranking:
    """Rows rank by (-score, shard, seq). Work waits under the best rank that it could find."""

    _RANK = np.dtype(
        [("minus_score", "f8"), *((name, "i8") for name in ("shard", "seq", "chain_id", "copy"))]
    )

    def __init__(self, count: int, since: Mapping[int, int], schema: pa.Schema) -> None:
        self._count, self._since, self._schema = count, since, schema
        # The copies that gave rows, with the columns that ranked them. They spare a second visit.
        self._copies: list[tuple[memoryview, pa.Table]] = []
        self._kept = np.empty(0, self._RANK)
        self._waiting: list[tuple[tuple[float, int, int], int, Callable[[], None]]] = []
        self._turns = itertools.count()

    def add_shard(self, stream: _Stream) -> None:
        self._add_listed(stream, None)
        warm = stream.snapshot.warm_frames("transactions", stream.columns, stream.selection)
        for frames, dead in warm:
            for frame in frames:
                if self._is_recent(frame.header, frame.header.chains):
                    work = partial(self._read_frame, stream, frame, dead)
                    self._wait(stream, frame.header, frame.header.top_score, work)

    def finish(self) -> NDArray[np.void]:
        while self._waiting:
            rank, _, work = heapq.heappop(self._waiting)
            if len(self._kept) == self._count and self._kept[-1].item()[:3] < rank:
                break
            work()
        return self._kept

    @property
    def _worst(self) -> float:
        """The `minus_score` that a further row must reach."""
        return self._kept["minus_score"][-1] if len(self._kept) == self._count else math.inf

    def _is_recent(self, bounds: Bounds, chains: Iterable[int]) -> bool:
        return any(bounds.newest >= self._since.get(chain_id, -1) for chain_id in chains)

    def _wait(
        self, stream: _Stream, bounds: Bounds, score: float, work: Callable[[], None]
    ) -> None:
        rank = -stream.sieve.ceiling(score), stream.snapshot.shard.number, bounds.seqs[0]
        self._queue(rank, work)

    def _queue(self, rank: tuple[float, int, int], work: Callable[[], None]) -> None:
        heapq.heappush(self._waiting, (rank, next(self._turns), work))

    def _add_listed(self, stream: _Stream, page: Page | None) -> None:
        listed = stream.snapshot.listed("transactions", stream.selection, page)
        if stream.condition and listed:
            possible = stream.condition.may_hold(*np.array([each.seqs for each in listed]).T)
            listed = list(itertools.compress(listed, possible))
        for each in listed:
            if self._is_recent(each, [each.chain_id or 0]):
                if isinstance(each, Page):
                    work = partial(self._read_copies, stream, each, each.copies)
                else:
                    work = partial(self._open, stream, each)
                self._wait(stream, each, each.top_score, work)

    def _open(self, stream: _Stream, part: Part) -> None:
        """Take a file's copy of its best rows, and go on only if that runs out."""
        floor, gave = part.top_score, False
        if part.best:
            with suppress(MissingFileError):  # the scan finds its successor, or says so
                data = stream.snapshot.file(part).read(*part.best)
                floor, gave = self._take(stream, data, part.dead, whole=True)
        self._go_on(stream, part, part.copies, floor, gave=gave)

    def _go_on(
        self,
        stream: _Stream,
        holder: Part | Page,
        copies: Sequence[Copy],
        floor: float,
        *,
        gave: bool,
    ) -> None:
        """While a file's copies give rows, those are common, and its index would list many."""
        common = gave and copies and stream.selection.seqs is None and not stream.condition
        if isinstance(holder, Page) or stream.narrowed or common:
            self._wait(stream, holder, floor, partial(self._read_copies, stream, holder, copies))
        else:
            self._wait(stream, holder, floor, partial(self._narrow, stream, holder, copies))

    def _narrow(self, stream: _Stream, part: Part, copies: Sequence[Copy]) -> None:
        selection = stream.selection
        if (
            seqs := stream.sieve.in_file(stream.snapshot.only(parts=[part]), selection)
        ) is not None:
            selection = replace(selection, seqs=seqs)
        if stream.condition:
            selection = replace(selection, seqs=stream.condition.among(selection.within(part)))
        stream = replace(stream, selection=selection, condition=None, narrowed=True)
        seqs = selection.seqs
        few = seqs is not None and np.diff(seqs.searchsorted(part.span.edges)) <= _FEW_ROWS
        self._read_copies(stream, part, () if few else copies)

    def _read_copies(self, stream: _Stream, holder: Part | Page, copies: Sequence[Copy]) -> None:
        """Take the first of these copies. Once there is none, turn to the files or their rows."""
        snapshot = stream.snapshot
        if copies:
            file = (
                snapshot.file(holder) if isinstance(holder, Part) else snapshot.pages[holder.number]
            )
            with suppress(MissingFileError):
                whole = LEFT_OUT not in self._schema.names
                _, gave = self._take(stream, file.read(*copies[0].place), holder.dead, whole=whole)
                if (floor := copies[0].floor) > -math.inf:
                    self._go_on(stream, holder, copies[1:], floor, gave=gave)
                return
        if isinstance(holder, Page):
            self._add_listed(stream, holder)
        else:
            for rows in snapshot.only(parts=[holder]).read(
                "transactions", stream.columns, stream.selection
            ):
                self._keep(stream, rows)

    def _take(
        self, stream: _Stream, data: memoryview, dead: Ranges, *, whole: bool
    ) -> tuple[float, bool]:
        """Rank a copy's rows. Give its lowest score, and whether any may be among the best."""
        rows = from_ipc(data, stream.columns)
        scores, ceiling = numbers(rows["score"]), stream.sieve.ceiling
        high = rows[: bisect_right(scores, self._worst, key=lambda score: -ceiling(score))]
        number = len(self._copies) if whole else -1
        if (gave := self._keep(stream, stream.live(high, dead), number)) and whole:
            self._copies.append((data, rows))
        return float(scores.min(initial=math.inf)), gave

    def copied_rows(self, ranks: NDArray[np.void]) -> pa.Table:
        """Give rows that were met in copies, in this order, with the columns asked for."""
        tables, places, start = [], np.empty(len(ranks), np.int64), 0
        for number in np.unique(ranks["copy"]).tolist():
            (data, ranked), own = self._copies[number], ranks["copy"] == number
            order = np.argsort(seqs := numbers(ranked["seq"]))
            found = order[seqs.searchsorted(ranks["seq"][own], sorter=order)]
            rows = from_ipc(data, set(self._schema.names) - set(ranked.schema.names))
            tables.append(conform(overlaid(rows, ranked), self._schema)[: found.max() + 1])
            places[own], start = start + found, start + len(tables[-1])
        return concat(tables, self._schema).take(places)

    def _read_frame(self, stream: _Stream, frame: Frame, dead: Ranges) -> None:
        rows = frame.read("transactions", stream.columns)
        self._keep(stream, stream.live(rows, dead))

    def _keep(self, stream: _Stream, rows: pa.Table, copy: int = -1) -> bool:
        """Rank rows, and tell whether any of them may be among the best."""
        snapshot = stream.snapshot
        minus_scores = -stream.sieve.scores(snapshot.shard.number, rows)
        wanted = minus_scores <= self._worst
        if self._since:
            chains, times = numbers(rows["chain_id"]), numbers(rows["block_time"].cast(pa.int64()))
            for chain_id, seconds in self._since.items():
                wanted &= (chains != chain_id) | (times // 1000 >= seconds)
        seqs = numbers(rows["seq"])
        if stream.condition:
            wanted &= stream.condition.may_hold(seqs, seqs)
        if not wanted.any():
            return False
        new = np.full(int(wanted.sum()), copy, self._RANK)
        new["minus_score"], new["seq"] = minus_scores[wanted], seqs[wanted]
        new["shard"], new["chain_id"] = snapshot.shard.number, numbers(rows["chain_id"])[wanted]
        if stream.condition:
            evident = stream.condition.evident(rows)[wanted]
            new, doubtful = new[evident], new[~evident]
            order = np.lexsort([doubtful["seq"], doubtful["minus_score"]])
            self._doubt(stream.condition, doubtful[order], 1)
        self._merge(new)
        return True

    def _doubt(self, condition: Condition, rows: NDArray[np.void], count: int) -> None:
        """Have rows confirmed as the ranking reaches them, best first and ever more at once."""

        def confirm() -> None:
            self._merge(rows[:count][condition.confirm(rows["seq"][:count])])
            self._doubt(condition, rows[count:], 2 * count)

        if len(rows):
            self._queue(rows[0].item()[:3], confirm)

    def _merge(self, new: NDArray[np.void]) -> None:
        both = np.concatenate([self._kept, new])
        both = both[np.lexsort([both["seq"], both["shard"], both["minus_score"]])]
        # A scan meets the rows of the copies again.
        first = np.ones(len(both), np.bool_)
        first[1:] = (np.diff(both["seq"]) != 0) | (np.diff(both["shard"]) != 0)
        self._kept = both[first][: self._count]
