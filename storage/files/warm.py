"""The warm tier: an append log with one frame a commit, rows and their scores together.

Frame, little-endian:  crc32 u32 | header bytes u32 | header (MessagePack) | sections
The checksum covers the length and the header, which holds each section's length and checksum.
The sections are `keys` and `terms`, and `records`, `transactions`, `inputs` (their calldata) and
each child table that has rows, as Zstd Arrow streams. Columns that scoring attached to a child
table follow in a section of their own, such as `logs.attached`. Header and sections are padded to
8 bytes.

Invariant: every byte before the segment's `end` in the manifest is synced and belongs to a
whole frame. Later bytes are cut off by the next writer; a bad frame before `end` is damage.
"""

import math
import struct
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
from zlib_ng.zlib_ng import crc32

from storage.files import terms
from storage.files.checked import CheckedFile
from storage.files.disk import Chunk
from storage.files.keys import KeyRun, Pairs, pairs_in, sort_pairs
from storage.files.manifest import Joined, Segment
from storage.files.source import Opener, Source
from storage.files.tokens import with_token_columns
from storage.types.batch import CHILDREN, Batch, Indices, RecordKind
from storage.types.errors import DamageError
from storage.types.schema import (
    INHERITED,
    ROW_TABLES,
    conform,
    from_ipc,
    numbers,
    overlaid,
    signal_columns,
    to_ipc,
)
from storage.types.selection import LARGEST

RECORD_TABLES = {
    "blocks": RecordKind.BLOCK,
    "rejects": RecordKind.REJECT,
    "signals": RecordKind.SIGNALS,
    "tokens": RecordKind.TOKEN,
}
_MANY_ROWS = 4096
_ATTACHED = ".attached"
_PREFIX = struct.Struct("<II")

Sections = dict[str, memoryview]


class FrameHeader(msgspec.Struct, frozen=True, kw_only=True):
    number: int
    stamp: int  # wall-clock nanoseconds, which order duplicates in different shards
    seqs: tuple[int, int]  # first and last
    records: tuple[int, int]
    blocks: tuple[int, int]
    chains: tuple[int, ...]
    tables: tuple[str, ...]  # those with rows
    signals: tuple[str, ...] = msgspec.field(name="trace")  # signal and detail columns
    sections: dict[str, tuple[int, int]]
    oldest: int | None = None  # chain time; these three are not known in format 1
    newest: int = LARGEST
    top_score: float = math.inf


def _bounds(values: pa.ChunkedArray) -> tuple[int, int]:
    known = numbers(values.drop_null() if values.null_count else values)
    return (int(known.min()), int(known.max())) if known.size else (0, -1)


def encode_bulk(rows: Batch) -> Sections:
    """Compress the largest sections, which need not wait for the rows' scores."""
    tables = {"inputs": rows.transactions.select(["input"])}
    for name, (_, own) in CHILDREN.items():
        if (child := getattr(rows, name)).num_rows:
            tables[name] = conform(child, own)
    return {name: _section(table) for name, table in tables.items()}


def encode_ahead(rows: Batch, first_seq: int) -> Sections:
    """Encode the bulk, and index the addresses. The kinds come later, as a run of their own."""
    unsorted = rows.transactions.select(terms.ADDRESS_COLUMNS["transactions"])
    seqs = first_seq + np.arange(len(unsorted))
    return encode_bulk(rows) | {terms.NAME: memoryview(_index(rows, unsorted, seqs))}


def encode_attached(attached: Mapping[str, pa.Table]) -> Sections:
    """Compress the children's late columns apart, so that the bulk is not compressed again."""
    return {name + _ATTACHED: _section(attached[name]) for name in CHILDREN if name in attached}


def _section(table: pa.Table, *, threads: bool = False) -> memoryview:
    # Every chunk is compressed alone, which makes many small ones slow and large.
    chunks = max(column.num_chunks for column in table.columns)
    whole = table.combine_chunks() if chunks > 1 + table.num_rows // 1024 else table
    # A follower has the time to compress well, and writes a third less for it.
    return to_ipc(whole, threads=threads) if len(whole) >= _MANY_ROWS else to_ipc(whole, level=1)


def _index(rows: Batch, transactions: pa.Table, seqs: Indices) -> bytes:
    found = [terms.postings_of("transactions", transactions, seqs)]
    for name, offsets in rows.offsets.items():
        found.append(terms.postings_of(name, getattr(rows, name), seqs.repeat(np.diff(offsets))))
    return terms.encode_run(*terms.joined(found))


def whole_index(rows: Batch, addresses: memoryview | None) -> memoryview:
    seqs = numbers(rows.transactions["seq"])
    if addresses is None:
        return memoryview(_index(rows, rows.transactions, seqs))
    kinds = rows.transactions.drop_columns(terms.ADDRESS_COLUMNS["transactions"])
    run = terms.encode_run(*terms.postings_of("transactions", kinds, seqs))
    return memoryview(b"".join([addresses, run]))


def encode_frame(number: int, stamp: int, rows: Batch, keys: Pairs, bulk: Sections) -> list[Chunk]:
    """Frame rows whose transactions, and records to be shown, carry their `seq`."""
    sections = {
        "keys": keys.ravel().view(np.uint8).data,
        "records": _section(rows.records),
        "transactions": _section(rows.transactions.drop_columns("input"), threads=True),
        **bulk,
        terms.NAME: whole_index(rows, bulk.get(terms.NAME)),
    }
    kinds = set(numbers(rows.records["kind"])[numbers(rows.records["seq"]) >= 0].tolist())
    tables = [name for name, kind in RECORD_TABLES.items() if kind in kinds]
    tables += [name for name in ROW_TABLES if getattr(rows, name).num_rows]
    times = rows.transactions["block_time"].cast(pa.timestamp("ms")).cast(pa.int64())
    seconds = np.concatenate([numbers(times) // 1000, numbers(rows.records["timestamp"])])
    header = FrameHeader(
        oldest=int(seconds.min(initial=LARGEST, where=seconds >= 0)),
        newest=int(seconds.max(initial=-1)),
        top_score=float(numbers(rows.transactions["score"]).max(initial=-math.inf)),
        number=number,
        stamp=stamp,
        seqs=_bounds(rows.transactions["seq"]),
        records=_bounds(rows.records["seq"]),
        blocks=_bounds(rows.records["block_number"]),
        chains=tuple(sorted(set(numbers(rows.records["chain_id"]).tolist()) - {-1})),
        tables=tuple(tables),
        signals=signal_columns(rows.transactions.schema.names),
        sections={name: (len(data), crc32(data)) for name, data in sections.items()},
    )
    return pack_frame(header, sections)


def pack_frame(header: FrameHeader, sections: Sections) -> list[Chunk]:
    packed = msgspec.msgpack.encode(header)
    checksum = crc32(packed, crc32(len(packed).to_bytes(4, "little")))
    chunks: list[Chunk] = [_PREFIX.pack(checksum, len(packed))]
    for data in (memoryview(packed), *sections.values()):
        chunks += [data, bytes(-len(data) % 8)]
    return chunks


@dataclass(frozen=True)
class Frame:
    path: Path
    header: FrameHeader
    start: int  # of its sections
    source: Source  # the whole segment

    def section(self, wanted: str) -> memoryview:
        start = self.start
        for name, (length, checksum) in self.header.sections.items():
            if name == wanted:
                data = self.source.read(start, start + length)
                if crc32(data) != checksum:
                    raise DamageError(
                        self.path, f"the {name} at byte {start:,} fail their checksum"
                    )
                return data
            start += length + -length % 8
        raise KeyError(wanted)

    def batch(self) -> Batch:
        children = (
            self.child(name, None) if name in self.header.tables else own.empty_table()
            for name, (_, own) in CHILDREN.items()
        )
        records = from_ipc(self.section("records"))
        return Batch(records, self._transactions(None), *children).widened()

    def read(self, table: str, columns: Sequence[str]) -> pa.Table:
        """Give at least those of the columns that the frame has, dead rows included."""
        if table == "transactions":
            return self._transactions(columns)
        if table in CHILDREN:
            return self._children(table, columns)
        records = from_ipc(self.section("records"), [*columns, "kind", "timestamp", "token"])
        wanted = numbers(records["kind"]) == RECORD_TABLES[table]
        records = records.filter(wanted & (numbers(records["seq"]) >= 0))
        if table == "tokens":
            return with_token_columns(records)
        times = records["timestamp"].cast(pa.timestamp("s")).cast(pa.timestamp("ms"))
        return records.append_column("block_time", times)

    def _transactions(self, columns: Sequence[str] | None) -> pa.Table:
        rows = from_ipc(self.section("transactions"), columns)
        if columns is None or "input" in columns:
            return rows.append_column("input", from_ipc(self.section("inputs"))["input"])
        return rows

    def child(self, table: str, columns: Sequence[str] | None) -> pa.Table:
        rows = from_ipc(self.section(table), columns)
        if table + _ATTACHED in self.header.sections:
            return overlaid(rows, from_ipc(self.section(table + _ATTACHED), columns))
        return rows

    def _children(self, table: str, columns: Sequence[str]) -> pa.Table:
        count, _ = CHILDREN[table]
        inherited = {name: INHERITED[name] for name in columns if name in INHERITED}
        parents = self._transactions([*inherited.values(), "seq", count])
        owners = np.repeat(np.arange(parents.num_rows), numbers(parents[count], 0))
        rows = self.child(table, columns)
        for name, source in (inherited | {"seq": "seq"}).items():
            rows = rows.append_column(name, parents[source].take(owners))
        return rows


def frame_at(path: Path, source: Source, at: int, end: int) -> tuple[FrameHeader, int]:
    """Read a frame's header, and tell where its sections start."""
    checksum, length = _PREFIX.unpack(source.read(at, at + 8).tobytes().ljust(8, b"\xff"))
    packed = source.read(at + 4, min(at + 8 + length, end))
    if not length or crc32(packed) != checksum:
        raise DamageError(path, f"the frame at byte {at:,} fails its checksum")
    return msgspec.msgpack.decode(packed[4:], type=FrameHeader), at + 8 + length + -length % 8


class Outline(msgspec.Struct, frozen=True, array_like=True):
    """What walking a stretch of frames finds."""

    headers: list[tuple[FrameHeader, int]]  # with the start of their sections
    keys: list[bytes]


def pack_outline(frames: Sequence[Frame]) -> bytes:
    keys = [bytes(frame.section("keys")) for frame in frames]
    return msgspec.msgpack.encode(Outline([(frame.header, frame.start) for frame in frames], keys))


class WarmFile:
    """A segment's file, held and indexed as far as it has been committed.

    `copies` are the segment's joined frames, whose tails spare a reader far away the walk.
    """

    def __init__(self, path: Path, opener: Opener) -> None:
        self.path = path
        self.failure: DamageError | None = None
        self.source = opener(path, 0, None)
        self._opener = opener
        self._lock = threading.RLock()
        self._end = 0
        self._headers: list[tuple[FrameHeader, int]] = []
        self._parsed = 0
        self._runs: list[KeyRun] = []
        self._keyed = 0
        self._told_keys: dict[int, memoryview] = {}  # by an outline, and not in a run yet
        self.copies: Sequence[tuple[Joined, CheckedFile]] = ()

    def reach(self, end: int) -> None:
        """Hold the file up to `end`. A failure is kept, and raised only by a read."""
        with self._lock:
            if self._end < end:
                try:
                    (source := self._opener(self.path, end, None)).hold()
                    self.source, self._end, self.failure = source, end, None
                except DamageError as error:
                    self.failure = error

    def frames(self, segment: Segment, skip: int = 0) -> list[Frame]:
        with self._lock:
            if self.failure and self._end < segment.end:
                raise self.failure
            self._read_outlines()
            while len(self._headers) < segment.frames:
                self._parse_next(segment.first_frame + len(self._headers))
            headers = self._headers[skip : segment.frames]
            return [Frame(self.path, header, start, self.source) for header, start in headers]

    def _read_outlines(self) -> None:
        stop = 0
        for joined, file in self.copies:
            first, stop = stop, stop + joined.frames
            if first <= len(self._headers) < stop:
                with suppress(DamageError):  # the log itself tells the same
                    if packed := file.own_tail:
                        outline = msgspec.msgpack.decode(packed, type=Outline)
                        for place in range(len(self._headers) - first, joined.frames):
                            self._add(*outline.headers[place])
                            self._told_keys[first + place] = memoryview(outline.keys[place])

    def _parse_next(self, number: int) -> None:
        header, start = frame_at(self.path, self.source, self._parsed, self._end)
        if header.number != number:
            raise DamageError(self.path, f"frame {header.number} stands where {number} should")
        self._add(header, start)

    def _add(self, header: FrameHeader, start: int) -> None:
        self._headers.append((header, start))
        self._parsed = start + sum(size + -size % 8 for size, _ in header.sections.values())

    def runs(self, segment: Segment) -> list[KeyRun]:
        """Give the segment's keys in a few sorted runs, perhaps with those of later frames."""
        with self._lock:
            if self._keyed < segment.frames:
                frames, told = (
                    enumerate(self.frames(segment, self._keyed), self._keyed),
                    self._told_keys,
                )
                added = [
                    pairs_in(told.pop(n) if n in told else f.section("keys")) for n, f in frames
                ]
                self._runs.append(KeyRun(sort_pairs(added)))
                self._keyed = segment.frames
            while len(self._runs) > 1 and (
                segment.sealed_at is not None
                or len(self._runs[-2].pairs) <= 2 * len(self._runs[-1].pairs)
            ):
                last = [run.pairs for run in self._runs[-2:]]
                self._runs[-2:] = [KeyRun(sort_pairs(last, presorted=True))]
            return list(self._runs)
