"""Look-ups across all shards: by hash, and by score."""

import heapq
import itertools
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from storage.files.copies import LEFT_OUT
from storage.files.manifest import Copy, Page, Part
from storage.files.warm import Frame
from storage.read.shard import Snapshot
from storage.types.batch import RECORD_SCHEMA, Batch, Indices
from storage.types.errors import MissingFileError
from storage.types.ranges import Ranges
from storage.types.schema import (
    TABLES,
    concat,
    conform,
    from_ipc,
    numbers,
    schema_of,
    signal_columns,
)
from storage.types.selection import LARGEST, Bounds, Selection

_HASH = re.compile(r"0x[0-9a-f]{64}")
_FEW_ROWS = 4  # of a file are read at once, rather than looked for in its further copies

Scores = NDArray[np.float64]


class Sieve:
    """Narrows a ranking, or scores its rows anew. As it stands, it changes nothing."""

    columns: Sequence[str] = ()  # those that `scores` needs

    def among(self, snapshot: Snapshot, selection: Selection) -> Indices | None:
        """Give the only rows that may pass, ascending, if they are known."""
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
            ranking.add_shard(_Stream(snapshot, narrowed, sieve))
    kept, tables = ranking.finish(), list[pa.Table]()

    def add(rows: pa.Table, ranks: NDArray[np.void]) -> None:
        tables.append(
            rows.set_column(schema.names.index("score"), "score", [-ranks["minus_score"]])
        )

    copied, unread = kept[kept["copied"] >= 0], kept[kept["copied"] < 0]
    if len(copied):
        add(concat(ranking.copied, schema).take(copied["copied"]), copied)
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

    @cached_property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(["seq", "score", "chain_id", "block_time", *self.sieve.columns]))

    def live(self, rows: pa.Table, dead: Ranges, schema: pa.Schema) -> pa.Table:
        return conform(self.selection.apply(rows, dead | self.snapshot.hidden), schema)


class _Ranking:
    """Rows rank by (-score, shard, seq). Work waits under the best rank that it could find."""

    _RANK = np.dtype(
        [("minus_score", "f8"), *((name, "i8") for name in ("shard", "seq", "chain_id", "copied"))]
    )

    def __init__(self, count: int, since: Mapping[int, int], schema: pa.Schema) -> None:
        self._count, self._since, self._schema = count, since, schema
        # Rows met in a copy are kept with the columns asked for, which spares a second visit.
        self.copied: list[pa.Table] = []
        self._copied_rows = 0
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

    def _is_recent(self, bounds: Bounds, chains: Iterable[int]) -> bool:
        return any(bounds.newest >= self._since.get(chain_id, -1) for chain_id in chains)

    def _wait(
        self, stream: _Stream, bounds: Bounds, score: float, work: Callable[[], None]
    ) -> None:
        rank = -stream.sieve.ceiling(score), stream.snapshot.shard.number, bounds.seqs[0]
        heapq.heappush(self._waiting, (rank, next(self._turns), work))

    def _add_listed(self, stream: _Stream, page: Page | None) -> None:
        for each in stream.snapshot.listed("transactions", stream.selection, page):
            if self._is_recent(each, [each.chain_id or 0]):
                if isinstance(each, Page):
                    work = partial(self._read_copies, stream, each, each.copies)
                else:
                    work = partial(self._open, stream, each)
                self._wait(stream, each, each.top_score, work)

    def _open(self, stream: _Stream, part: Part) -> None:
        """Take a file's copy of its best rows, and go on only if that runs out."""
        floor = part.top_score
        if part.best:
            with suppress(MissingFileError):  # the scan finds its successor, or says so
                data = stream.snapshot.file(part).read(*part.best)
                floor = self._take(stream, data, part.dead, whole=True)["score"][-1].as_py()
        self._wait(stream, part, floor, partial(self._narrow, stream, part))

    def _narrow(self, stream: _Stream, part: Part) -> None:
        seqs = stream.sieve.in_file(stream.snapshot.only(parts=[part]), stream.selection)
        if seqs is not None:
            stream = replace(stream, selection=replace(stream.selection, seqs=seqs))
        seqs = stream.selection.seqs
        few = seqs is not None and np.diff(seqs.searchsorted(part.span.edges)) <= _FEW_ROWS
        self._read_copies(stream, part, () if few else part.copies)

    def _read_copies(self, stream: _Stream, holder: Part | Page, copies: Sequence[Copy]) -> None:
        """Take the first of these copies. Once there is none, turn to the files or their rows."""
        snapshot = stream.snapshot
        if copies:
            file = (
                snapshot.file(holder) if isinstance(holder, Part) else snapshot.pages[holder.number]
            )
            with suppress(MissingFileError):
                whole = LEFT_OUT not in self._schema.names
                self._take(stream, file.read(*copies[0].place), holder.dead, whole=whole)
                if (floor := copies[0].floor) > -math.inf:
                    rest = partial(self._read_copies, stream, holder, copies[1:])
                    self._wait(stream, holder, floor, rest)
                return
        if isinstance(holder, Page):
            self._add_listed(stream, holder)
        else:
            for rows in snapshot.only(parts=[holder]).read(
                "transactions", stream.columns, stream.selection
            ):
                self._keep(stream, rows)

    def _take(self, stream: _Stream, data: memoryview, dead: Ranges, *, whole: bool) -> pa.Table:
        """Rank a copy's rows, and give them all."""
        schema = schema_of(
            "transactions", [*stream.columns, *(self._schema.names if whole else ())]
        )
        rows = from_ipc(data, schema.names)
        self._keep(stream, stream.live(rows, dead, schema), whole=whole)
        return rows

    def _read_frame(self, stream: _Stream, frame: Frame, dead: Ranges) -> None:
        rows = frame.read("transactions", stream.columns)
        self._keep(stream, stream.live(rows, dead, schema_of("transactions", stream.columns)))

    def _keep(self, stream: _Stream, rows: pa.Table, *, whole: bool = False) -> None:
        snapshot = stream.snapshot
        minus_scores = -stream.sieve.scores(snapshot.shard.number, rows)
        full = len(self._kept) == self._count
        wanted = minus_scores <= (self._kept["minus_score"][-1] if full else np.inf)
        if self._since:
            chains, times = numbers(rows["chain_id"]), numbers(rows["block_time"].cast(pa.int64()))
            for chain_id, seconds in self._since.items():
                wanted &= (chains != chain_id) | (times // 1000 >= seconds)
        if not wanted.any():
            return
        new = np.full(int(wanted.sum()), -1, self._RANK)
        if whole:
            self.copied.append(rows.select(self._schema.names).filter(wanted))
            new["copied"] = self._copied_rows + np.arange(len(new))
            self._copied_rows += len(new)
        new["minus_score"], new["seq"] = minus_scores[wanted], numbers(rows["seq"])[wanted]
        new["shard"], new["chain_id"] = snapshot.shard.number, numbers(rows["chain_id"])[wanted]
        both = np.concatenate([self._kept, new])
        both = both[np.lexsort([both["seq"], both["shard"], both["minus_score"]])]
        # A scan meets the rows of the copies again.
        first = np.ones(len(both), np.bool_)
        first[1:] = (np.diff(both["seq"]) != 0) | (np.diff(both["shard"]) != 0)
        self._kept = both[first][: self._count]
