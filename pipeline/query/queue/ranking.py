"""The queue: the best rows, without the muted ones, with look-alikes folded."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from itertools import islice

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.core.config import GolemConfig
from pipeline.core.errors import UsageError
from pipeline.evm.transaction import Transaction
from pipeline.learning.labels.likeness import Behaviours
from pipeline.learning.labels.stakes import WATCH_COLUMN, covered_by, stakes_in
from pipeline.query.queue.abridged import abridge, honest_account
from pipeline.query.queue.candidates import Filters, best_rows
from pipeline.query.queue.page_token import Moment, PageToken
from pipeline.query.queue.reader import Reader
from pipeline.query.queue.results import QueueRow
from storage import Store

# Look-alikes are counted among this many best rows. More are read if those fill no page.
_FIRST_DEPTH = 1000
_LAST_DEPTH = 64_000
_FOLDED_SHOWN = 5
_PETTY_DOLLARS = 10_000  # below this, and unpriced, a row is no worse than another
_DEFAULTS = asdict(Filters())


@dataclass(frozen=True)
class _Group:
    rank: int
    score: float
    shard: int
    seq: int
    members: NDArray[np.int64]  # the places of its look-alikes among the rows read
    muted_by: str | None

    def follows(self, token: PageToken) -> bool:
        return (-self.score, self.shard, self.seq) > (-token.score, token.shard, token.seq)


def read_queue(
    store: Store, config: GolemConfig, n: int, filters: Filters, after: str | None
) -> list[QueueRow]:
    checksum = zlib.crc32(repr(filters).encode(errors="replace"))
    token = None if after is None else PageToken.decode(after)
    if token and (token.filters, len(token.moment.next_seqs)) != (checksum, store.shards):
        raise UsageError(
            "that cursor belongs to other filters or another store; give the same ones"
        )
    reader = Reader(store, config, token.moment.journal_end if token else None)
    moment = token.moment if token else _now(store, filters, reader)
    asked = {key: value for key, value in asdict(filters).items() if value != _DEFAULTS[key]}
    filters = _as_applied(filters, reader)
    if n == 0 or not any(moment.next_seqs) or (filters.muted and not reader.labels.muted):
        return []
    depth = max(_FIRST_DEPTH, n) if filters.fold else n
    while True:
        rows = best_rows(store, reader, filters, moment, depth)
        groups = (g for g in _groups(store, rows, reader, filters) if not token or g.follows(token))
        page = list(islice(groups, n))
        if len(page) == n or rows.num_rows < depth or depth >= max(_LAST_DEPTH, 4 * n):
            break
        depth = max(4 * depth, _FIRST_DEPTH) if token or depth > n else 4 * depth
    # Only a folded queue needs the depth, and other cursors should not vary with it.
    start = PageToken(moment, checksum, 0, 0, 0, asked, depth if filters.fold else 0)
    return _described(store, reader, rows, page, start)


def read_folded(store: Store, config: GolemConfig, cursor: str, n: int) -> list[QueueRow]:
    """List the look-alikes behind the row with this cursor, as the queue then stood."""
    token = PageToken.decode(cursor)
    if len(token.moment.next_seqs) != store.shards:
        raise UsageError("that cursor belongs to another store")
    if not token.depth:
        return []
    reader = Reader(store, config, token.moment.journal_end)
    try:
        filters = _as_applied(msgspec.convert(token.asked, Filters), reader)
    except msgspec.ValidationError:
        raise UsageError(f"{cursor[:80]!r} is not the cursor of a row of the queue") from None
    rows = best_rows(store, reader, filters, token.moment, token.depth)
    for group in _groups(store, rows, reader, filters):
        if (group.shard, group.seq) == (token.shard, token.seq):
            places = group.members[:n]
            muted_by = reader.muted_by(rows.take(places))
            members = [
                _Group(group.rank, *_key(rows, place), places[:0], label)
                for place, label in zip(places.tolist(), muted_by, strict=True)
            ]
            return _described(store, reader, rows, members, token)
    return []


def _as_applied(filters: Filters, reader: Reader) -> Filters:
    # Whoever names a label or an address wants each of its transactions.
    return replace(
        filters,
        label=filters.label and reader.labels.spelling(filters.label),
        fold=filters.fold and filters.label is None and filters.touching is None,
    )


def _described(
    store: Store, reader: Reader, rows: pa.Table, groups: list[_Group], token: PageToken
) -> list[QueueRow]:
    stored = _whole_rows(store, ((group.shard, group.seq) for group in groups))
    return [
        _describe(group, found, reader, rows, token)
        for group in groups
        if (found := stored.get((group.shard, group.seq)))
    ]


def _now(store: Store, filters: Filters, reader: Reader) -> Moment:
    earliest = None
    if filters.since_seconds is not None:
        heads = (head for chain, head in store.heads().items() if filters.chain_id in (None, chain))
        newest = max((head.timestamp or 0 for head in heads), default=0)
        earliest = max(newest - filters.since_seconds, 0)
    next_seqs = [store.next_seq(shard) for shard in range(store.shards)]
    return Moment(next_seqs, reader.journal_end, earliest)


def _groups(store: Store, rows: pa.Table, reader: Reader, filters: Filters) -> Iterator[_Group]:
    """Each best row that is left takes its look-alikes, so reading deeper changes no leader.

    One with far more at stake is not taken: it goes on to lead a group of its own.
    """
    if not rows.num_rows:
        return
    muted_by = reader.muted_by(rows)
    left = np.array([_is_shown(label, filters) for label in muted_by])
    behaviours = Behaviours.from_table(rows)
    circles = _circles(store, rows, reader) if filters.fold else np.empty(0, np.int64)
    stakes, rank = stakes_in(rows, reader.watch_points), 0
    dollars = np.fmax(rows["usd"].to_numpy(), _PETTY_DOLLARS)
    for leader in np.flatnonzero(left).tolist():
        if not left[leader]:
            continue
        rank, left[leader], folded = rank + 1, False, np.empty(0, np.int64)
        if filters.fold:
            alike = behaviours.alike(behaviours.take(np.array([leader])))[0]
            folded = np.flatnonzero(alike & left & (circles == circles[leader]))
            folded = folded[dollars[folded] <= dollars[leader]]
            folded = folded[covered_by(stakes[leader], stakes[folded])]
            left[folded] = False
        yield _Group(rank, *_key(rows, leader), folded, muted_by[leader])


def _key(rows: pa.Table, place: int) -> tuple[float, int, int]:
    return rows["score"][place].as_py(), rows["shard"][place].as_py(), rows["seq"][place].as_py()


def _circles(store: Store, rows: pa.Table, reader: Reader) -> NDArray[np.int64]:
    """Number the rows that may fold together: of one chain, touching the same watched addresses."""
    keys: list[tuple[object, ...]] = [(chain_id,) for chain_id in rows["chain_id"].to_pylist()]
    watched = np.flatnonzero(rows[WATCH_COLUMN].to_numpy() > 0)
    # With a single watch, there is no need to read which one a row touches.
    several = len(reader.watches) > 1 and len(watched)
    touched = reader.watched.addresses_of(store, rows.take(watched)) if several else None
    for place, at in enumerate(watched.tolist()):
        keys[at] += ("watched", touched and touched[place])
    numbers = {key: number for number, key in enumerate(set(keys))}
    return np.array([numbers[key] for key in keys])


def _is_shown(muted_by: str | None, filters: Filters) -> bool:
    if filters.muted:
        return muted_by is not None and filters.label in (None, muted_by)
    # Whoever asks for a label by name wants its examples, muted or not.
    return muted_by is None or filters.label is not None


def _whole_rows(
    store: Store, places: Iterable[tuple[int, int]]
) -> dict[tuple[int, int], Transaction]:
    seqs = defaultdict(list)
    for shard, seq in places:
        seqs[shard].append(seq)
    return {
        (shard, stored.row["seq"]): stored
        for shard in seqs
        for stored in abridge(store.fetch_rows(shard, sorted(seqs[shard])))
    }


def _describe(
    group: _Group, stored: Transaction, reader: Reader, rows: pa.Table, token: PageToken
) -> QueueRow:
    row, reading = stored.row, reader.read(stored)
    token = msgspec.structs.replace(token, score=group.score, shard=group.shard, seq=group.seq)
    return QueueRow(
        hash=row["hash"],
        score=group.score,
        count=1 + len(group.members),
        reasons=reading.reasons,
        rarity=reading.rarity,
        rank=group.rank,
        chain_id=row["chain_id"],
        block_number=row["block_number"],
        time=row["block_time"],
        from_address=row["from_address"],
        to_address=row["to_address"],
        protocol=row["protocol"],
        function=stored.function(reader.names),
        alert=bool(row["alert"]),
        labels=[given.label for given in reader.labels.of(row["chain_id"], row["hash"])],
        watched=reading.watched,
        muted_by=group.muted_by,
        folded=rows["hash"].take(group.members[:_FOLDED_SHOWN]).to_pylist(),
        cursor=token.encode(),
        kind=row["kind"],
        summary=honest_account(stored, reader.names).summary,
        usd=row["usd"],
    )
