"""Look-ups by term: the transactions that touch an address, or that are of a kind."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from storage.files import terms
from storage.files.keys import NO_ROW, Keys, lookup, spans_in
from storage.files.manifest import Page, Part
from storage.files.terms import Postings
from storage.files.warm import Frame
from storage.read.finding import schema_for
from storage.read.shard import Snapshot
from storage.types.batch import RECORD_SCHEMA, Batch, Indices
from storage.types.errors import MissingFileError
from storage.types.ranges import Mask
from storage.types.schema import ROW_TABLES, concat, conform, numbers, schema_of
from storage.types.selection import EVERYTHING, LARGEST, Bounds, Selection

_FEW_TERMS = 256  # more are in most files
_FEW_SPANS = 16  # are searched whole; each stands for about a file of each table
_PLACE = ("chain_id", "block_number", "tx_index", "shard", "seq")

_Number = TypeVar("_Number", np.int64, np.uint64)


def postings(
    snapshot: Snapshot,
    keys: Keys,
    selection: Selection = EVERYTHING,
    tables: Sequence[str] = ROW_TABLES,
) -> Postings:
    """Find the terms in these tables' files that may hold selected rows, and in such frames.

    Rows that are dead or not selected may be among them.
    """
    keys, found = distinct(keys), list[Postings]()
    if len(keys):
        spans = _Spans(snapshot, keys)
        for table in tables:
            for part in _parts(snapshot, table, selection, spans):
                found += _in_part(snapshot, part, keys)
        for frame in _frames(snapshot, selection):
            found += _in_frame(snapshot, frame, keys, tables)
    named, seqs = terms.joined(found)
    wanted = selection.may_hold_seqs(seqs, seqs)
    return named[wanted], seqs[wanted]


def seqs_with(
    snapshot: Snapshot,
    keys: Keys,
    selection: Selection = EVERYTHING,
    tables: Sequence[str] = ROW_TABLES,
) -> Indices:
    return distinct(postings(snapshot, keys, selection, tables)[1], in_runs=True)


def distinct(values: NDArray[_Number], *, in_runs: bool = False) -> NDArray[_Number]:
    """Like `np.unique`, which hashes and is several times slower.

    Values that come in a few ascending runs, as a few terms' postings do, need only be merged.
    """
    values, first = (
        np.sort(values, kind="stable" if in_runs else None),
        np.ones(len(values), np.bool_),
    )
    first[1:] = values[1:] != values[:-1]
    return values[first]


def is_among(seqs: Indices, ascending: Indices) -> Mask:
    return ascending.searchsorted(seqs) < ascending.searchsorted(seqs, "right")


class _Spans:
    """Encloses the cold rows that may have some terms."""

    def __init__(self, snapshot: Snapshot, keys: Keys) -> None:
        known_from, wanted = snapshot.catalog.spans_from, distinct(terms.unplaced(keys))
        self.firsts, self._reaches = np.array([0]), np.array([LARGEST])
        if known_from is not None and len(wanted) <= _FEW_TERMS:
            values = lookup(list(snapshot.runs.values()), wanted)[1]
            firsts, lasts = spans_in(np.sort(values[values < NO_ROW])[::-1])
            self.firsts = np.append(0, firsts)
            self._reaches = np.maximum.accumulate(np.append(known_from - 1, lasts))

    def meet(self, first: Indices, last: Indices) -> Mask:
        return self._reaches[self.firsts.searchsorted(last, "right") - 1] >= first


class Touchers:
    """The rows that touch any of some addresses, as a ranking's `Condition`.

    A file's index is read when one of its rows is first asked about.
    """

    columns = terms.ADDRESS_COLUMNS["transactions"]

    def __init__(self, snapshot: Snapshot, addresses: Sequence[str], tables: Sequence[str]) -> None:
        self._snapshot, self._tables = snapshot, tables
        self._addresses = pa.array([address.lower() for address in addresses], pa.string())
        self._keys = distinct(terms.address_keys(addresses, tables))
        self._spans = _Spans(snapshot, self._keys)
        self._warm_from = min((each.first_seq for each in snapshot.head.segments), default=LARGEST)
        self._found: dict[tuple[str, int], Indices] = {}

    @property
    def widespread(self) -> bool:
        return len(self._spans.firsts) > _FEW_SPANS

    def may_hold(self, first: Indices, last: Indices) -> Mask:
        return self._spans.meet(first, last) | (last >= self._warm_from)

    def evident(self, rows: pa.Table) -> Mask:
        texts = pa.chunked_array([c for name in self.columns for c in rows[name].chunks], "string")
        named = pc.is_in(texts, self._addresses).to_numpy()
        return np.asarray(named.reshape(len(self.columns), len(rows)).any(axis=0))

    def confirm(self, seqs: Indices) -> Mask:
        others = [table for table in self._tables if table != "transactions"]
        found = np.zeros(len(seqs), np.bool_)
        for each in self._in_holders(Selection(seqs=np.sort(seqs)), others):
            found |= is_among(seqs, each)
        return found

    def among(self, selection: Selection) -> Indices:
        edges = selection.from_seq, selection.to_seq
        found = (
            s[slice(*s.searchsorted(edges))] for s in self._in_holders(selection, self._tables)
        )
        seqs = distinct(np.concatenate([terms.NO_POSTINGS[1], *found]), in_runs=True)
        return seqs[selection.may_hold_seqs(seqs, seqs)]

    def _in_holders(self, selection: Selection, tables: Sequence[str]) -> Iterator[Indices]:
        snapshot, keys = self._snapshot, self._keys
        searches = {
            (table, part.number): partial(_in_part, snapshot, part, keys)
            for table in tables
            for part in _parts(snapshot, table, selection, self._spans)
        }
        for frame in _frames(snapshot, selection):
            search = partial(_in_frame, snapshot, frame, keys, self._tables)
            searches["frame", frame.header.number] = search
        for holder, search in searches.items():
            if holder not in self._found:
                self._found[holder] = distinct(terms.joined(search())[1], in_runs=True)
            yield self._found[holder]


def _parts(
    snapshot: Snapshot,
    table: str,
    selection: Selection,
    spans: _Spans,
    page: Page | None = None,
) -> Iterator[Part]:
    if listed := snapshot.listed(table, selection, page):
        for each in compress(listed, spans.meet(*np.array([e.seqs for e in listed]).T)):
            if isinstance(each, Page):
                yield from _parts(snapshot, table, selection, spans, each)
            else:
                yield each


def _frames(snapshot: Snapshot, selection: Selection) -> list[Frame]:
    return [f for frames, _ in snapshot.warm_frames("transactions", (), selection) for f in frames]


def _in_part(snapshot: Snapshot, part: Part, keys: Keys) -> list[Postings]:
    if place := part.indexes.get(terms.NAME):
        try:
            return list(terms.search(snapshot.file(part).read, *place, keys))
        except MissingFileError:
            pass  # the scan finds its successor, or says so
    return list(_scan(snapshot.only(parts=[part]), part.table, keys, EVERYTHING))


def _in_frame(
    snapshot: Snapshot, frame: Frame, keys: Keys, tables: Sequence[str]
) -> list[Postings]:
    if terms.NAME in frame.header.sections:
        data = frame.section(terms.NAME)
        return list(terms.search(terms.in_memory(data), 0, len(data), keys))
    first, last = frame.header.seqs
    warm, own = (
        snapshot.only(segments=snapshot.head.segments),
        Selection(from_seq=first, to_seq=last + 1),
    )
    return [each for table in tables for each in _scan(warm, table, keys, own)]


def _scan(snapshot: Snapshot, table: str, keys: Keys, selection: Selection) -> Iterator[Postings]:
    """Stand in for the index that a file of format 1 lacks."""
    for rows in snapshot.read(table, [*terms.COLUMNS[table], "seq"], selection):
        named, seqs = terms.postings_of(table, rows, numbers(rows["seq"]))
        wanted = np.isin(named, keys)
        yield named[wanted], seqs[wanted]


def touching(
    snapshots: Sequence[Snapshot],
    keys: Keys,
    columns: Sequence[str] | None,
    selection: Selection,
    *,
    newest_first: bool,
    limit: int | None,
) -> Batch:
    matches = [(snapshot, seqs_with(snapshot, keys, selection)) for snapshot in snapshots]
    schema, no_records = schema_for(snapshots, columns), RECORD_SCHEMA.empty_table()
    sign = -1 if newest_first else 1
    if columns is not None and (limit is None or sum(len(own) for _, own in matches) <= limit):
        # The limit will drop no row, so one visit to each file gets the columns too.
        rows = _first_places(matches, schema.names, selection, sign, None)
        return Batch(no_records, conform(rows, schema))
    places = _first_places(matches, (), selection, sign, limit)
    shards, seqs = numbers(places["shard"]), numbers(places["seq"])
    found = [Batch(no_records, schema.empty_table())]
    for snapshot in snapshots:
        if (own := seqs[shards == snapshot.shard.number]).size:
            rows = conform(snapshot.fetch(own, schema.names), schema)
            found.append(
                snapshot.with_children(rows) if columns is None else Batch(no_records, rows)
            )
    batch = Batch.concat(found)
    held = zip(*(batch.transactions[name].to_pylist() for name in ("shard", "seq")), strict=True)
    where = {place: index for index, place in enumerate(held)}
    asked = zip(shards.tolist(), seqs.tolist(), strict=True)
    order = np.array([where[place] for place in asked if place in where], np.int64)
    if columns is None:
        return batch.take_transactions(order, no_records)
    return Batch(no_records, batch.transactions.take(order))


def _first_places(
    matches: Sequence[tuple[Snapshot, Indices]],
    columns: Sequence[str],
    selection: Selection,
    sign: int,
    limit: int | None,
) -> pa.Table:
    """Visit the files and frames with matches in the order of their heights, until none matters."""
    waiting: list[tuple[tuple[int, int], Snapshot, Indices]] = []
    for snapshot, seqs in matches:
        matching = replace(selection, seqs=seqs)
        holders: list[tuple[Bounds, Sequence[int]]]
        holders = [(p, [p.chain_id or 0]) for p in snapshot.parts("transactions", matching)]
        holders += [(f.header, f.header.chains) for f in _frames(snapshot, matching)]
        for bounds, chains in holders:
            own = seqs[
                seqs.searchsorted(bounds.seqs[0]) : seqs.searchsorted(bounds.seqs[1], "right")
            ]
            edge = min(sign * height for height in bounds.blocks)
            for chain_id in chains:
                if selection.chain_id in (None, chain_id):
                    waiting.append(((chain_id, edge), snapshot, own))
    schema = schema_of("transactions", [*_PLACE, *columns])
    kept = schema.empty_table()
    found: list[pa.Table] = []
    for (chain_id, edge), snapshot, own in sorted(waiting, key=lambda each: each[0]):
        if len(kept) == limit:
            last = kept[-1:].to_pylist()[0]
            if (last["chain_id"], sign * last["block_number"]) < (chain_id, edge):
                break
        found += snapshot.read(
            "transactions", schema.names, replace(selection, chain_id=chain_id, seqs=own)
        )
        if limit is not None:
            found = [kept := _in_order(concat(found, schema), sign)[:limit]]
    return _in_order(concat(found, schema), sign)


def _in_order(places: pa.Table, sign: int) -> pa.Table:
    chains, *others = (numbers(places[name]) for name in _PLACE)
    return places.take(np.lexsort([*(sign * each for each in reversed(others)), chains]))
