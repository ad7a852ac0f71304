"""Finding the transaction of a trace that came without it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from storage.read.shard import Snapshot
from storage.types.batch import Batch
from storage.types.ranges import Mask
from storage.types.schema import numbers
from storage.types.selection import Selection

_SELECTOR_CHARACTERS = 10
_COLUMNS = (
    *("chain_id", "hash", "block_number", "block_hash", "tx_index"),
    *("from_address", "to_address", "value", "input", "status", "call_count"),
)


@dataclass(frozen=True, slots=True)
class _Row:
    """A transaction, or what a trace tells of one."""

    chain_id: int
    hash: str | None
    block_number: int | None
    block_hash: str | None
    tx_index: int | None
    from_address: str
    to_address: str | None
    value: str | None
    input: str | None
    status: int | None
    call_count: int | None
    at: int  # its place in the batch, or its seq
    is_stored: bool = False


@dataclass
class Fates:
    """What becomes of each trace, by its place. One that is in none of these is a repeat."""

    arriving: dict[int, int] = field(default_factory=dict)  # row of the batch -> trace
    stored: dict[int, int] = field(default_factory=dict)  # seq -> trace
    waiting: list[int] = field(default_factory=list)
    rejected: dict[int, str] = field(default_factory=dict)


def decide(snapshot: Snapshot, traces: Batch, first_new: int, rows: pa.Table, taken: int) -> Fates:
    """Match traces with `rows`, of which the first `taken` are admitted now, and with the store.

    The traces before `first_new` have waited, so the store is known to lack their transactions.
    """
    asked = _distinct(traces)
    senders = pa.array({t.from_address for t in asked if not t.hash}, pa.string())
    hashes = traces.transactions["hash"].drop_null().combine_chunks()
    named = pc.or_(pc.is_in(rows["hash"], hashes), pc.is_in(rows["from_address"], senders))
    places = np.flatnonzero(numbers(named))
    arriving = _rows(rows.select(_COLUMNS).take(places), places.tolist())
    known = _by_name([*arriving, *_stored(snapshot, [t for t in asked if t.at >= first_new])])
    admitted = {(row.chain_id, row.hash) for row in arriving if row.at < taken}

    fates = Fates()
    claims: dict[tuple[bool, int], list[_Row]] = defaultdict(list)
    for trace in asked:
        found = _owner(trace, known.get((trace.chain_id, trace.hash or trace.from_address), []))
        if isinstance(found, str):
            fates.rejected[trace.at] = found
        elif found is None or (not found.is_stored and found.at >= taken):
            fates.waiting.append(trace.at)
        elif found.is_stored and (found.chain_id, found.hash) in admitted:
            fates.rejected[trace.at] = (
                f"the trace comes with a record of {found.hash} that it does not fit"
            )
        elif found.call_count is None:
            claims[found.is_stored, found.at].append(trace)
    for (is_stored, at), rivals in claims.items():
        sure = [trace for trace in rivals if _is_pinned(trace)]
        if sure or len(rivals) == 1:
            (fates.stored if is_stored else fates.arriving)[at] = (sure or rivals)[0].at
        else:
            cause = f"{len(rivals)} different traces with no hash fit one transaction"
            fates.rejected |= {trace.at: f"{cause}; none is attached" for trace in rivals}
    return fates


def is_spare(peers: Sequence[Snapshot], traces: Batch) -> Mask:
    """Mark the traces of no height whose transactions are in other shards, which had them too."""
    spare = np.zeros(len(traces.records), np.bool_)
    asked = [trace for trace in _distinct(traces) if trace.block_number is None] if peers else []
    for peer in peers if asked else ():
        known = _by_name(_stored(peer, asked))
        for trace in asked:
            rows = known[trace.chain_id, trace.hash or trace.from_address]
            spare[trace.at] |= _owner(trace, rows) is not None
    return spare


def _by_name(rows: Iterable[_Row]) -> dict[tuple[int, str | None], list[_Row]]:
    known: dict[tuple[int, str | None], list[_Row]] = defaultdict(list)
    for row in rows:
        known[row.chain_id, row.hash].append(row)
        known[row.chain_id, row.from_address].append(row)
    return known


def _rows(table: pa.Table, places: list[int], *, is_stored: bool = False) -> list[_Row]:
    columns = [table[name].to_pylist() for name in _COLUMNS]
    return list(map(_Row, *columns, places, [is_stored] * len(places)))


def _distinct(traces: Batch) -> list[_Row]:
    failed = traces.calls["error"].take(traces.call_offsets[:-1]).is_valid()
    table = traces.transactions.select(_COLUMNS).drop_columns("status")
    table = table.append_column("status", pc.if_else(failed, 0, 1))
    firsts: dict[tuple[object, ...], _Row] = {}
    for trace in _rows(table, list(range(len(table)))):
        identity = [getattr(trace, name) for name in _COLUMNS]
        if not _is_pinned(trace):
            calls = traces.calls.slice(traces.call_offsets[trace.at], trace.call_count)
            identity.append(repr(calls.to_pydict()))
        firsts.setdefault(tuple(identity), trace)
    return list(firsts.values())


def _is_pinned(trace: _Row) -> bool:
    has_block = trace.block_number is not None or trace.block_hash is not None
    return trace.hash is not None or (has_block and trace.tx_index is not None)


def _stored(snapshot: Snapshot, traces: list[_Row]) -> Iterator[_Row]:
    """Read the rows with the traces' hashes, and those sent by the senders of the others."""
    hashes = pa.chunked_array([sorted({t.hash for t in traces if t.hash})], pa.string())
    seqs = [numbers(snapshot.locate(hashes, [])[1]["seq"])]
    for chain_id in {t.chain_id for t in traces if not t.hash}:
        own = [t for t in traces if not t.hash and t.chain_id == chain_id]
        heights = [t.block_number for t in own if t.block_number is not None]
        span = (min(heights), max(heights)) if len(heights) == len(own) else None
        senders = pa.array({t.from_address for t in own}, pa.string())
        selection = Selection(chain_id=chain_id, blocks=span)
        for rows in snapshot.read("transactions", ["from_address", "seq"], selection):
            seqs.append(numbers(rows["seq"].filter(pc.is_in(rows["from_address"], senders))))
    rows = snapshot.fetch(np.concatenate(seqs), _COLUMNS)
    return reversed(_rows(rows, rows["seq"].to_pylist(), is_stored=True))


def _owner(trace: _Row, rows: list[_Row]) -> _Row | str | None:
    """Choose among rows, best first. A text is the cause of a refusal, and None means to wait."""
    fitting: dict[str | None, _Row] = {}
    cause = None
    for row in rows:
        if not trace.hash and _differ(trace, row, "block_number", "tx_index"):
            continue
        if fault := _contradiction(trace, row):
            is_named = trace.hash or (trace.block_number is not None and _is_pinned(trace))
            cause = cause or (fault if is_named else None)
        else:
            fitting.setdefault(row.hash, row)
    if len(fitting) > 1:
        first, second, *_ = fitting
        return (
            f"the trace names no hash, and its root call fits {len(fitting)} transactions, "
            f"such as {first} and {second}; it is attached to none"
        )
    for row in fitting.values():
        # Other calls under the same root: it may be of a like transaction that is yet to come.
        is_other = not _is_pinned(trace) and _differ(trace, row, "call_count")
        return None if is_other else row
    return cause


def _differ(trace: _Row, row: _Row, *names: str) -> str | None:
    """Name the first column that both know, and that they disagree on."""
    for name in names:
        ours, theirs = getattr(trace, name), getattr(row, name)
        if ours != theirs and ours is not None and theirs is not None:
            return name
    return None


def _contradiction(trace: _Row, row: _Row) -> str | None:
    if name := _differ(trace, row, "block_number", "block_hash"):
        return (
            f"the trace is of block {getattr(trace, name)}, but transaction {row.hash} "
            f"is in block {getattr(row, name)}, as after a reorg"
        )
    name = _differ(trace, row, "from_address", "to_address", "value", "status")
    if name is None and _differ(trace, row, "input"):
        # Some tracers cut long input short.
        may_be_cut = trace.hash or len(trace.input or "") >= _SELECTOR_CHARACTERS
        name = None if may_be_cut and str(row.input).startswith(str(trace.input)) else "input"
    return name and f"the trace's root call contradicts the {name} of transaction {row.hash}"
