"""What a shard consists of. Both halves change in one LMDB transaction: the commit point.

The `Head` is small and changes with every commit. The `Catalog` lists the immutable files and
is written only when it changes; it lists the older Parquet files through `pages`, so that it
stays small. Rows are never edited: a file's `dead` rows are skipped by
readers and left out when the file is next rewritten.
"""

import math
from typing import Any, TypeVar

import msgspec
import numpy as np
from msgspec import field

from storage.files.checked import Checksum
from storage.files.hot import Entries
from storage.types.destinations import Destination
from storage.types.ranges import Ranges

HEAD, CATALOG = b"head", b"files"

_Value = TypeVar("_Value")
_NO_RANGES = Ranges()


class Blob(msgspec.Struct, frozen=True):
    """A key run, a layer of a checkpoint, the orphans' scores, or joined frames."""

    number: int
    checksum: Checksum = field(name="seal")


class Joined(msgspec.Struct, frozen=True, array_like=True):
    """A copy of neighbouring frames as one."""

    blob: Blob
    frames: int
    bulk: bool  # whether it has their calldata, logs and calls


class Segment(msgspec.Struct, kw_only=True):
    """A file of the warm log."""

    number: int
    first_frame: int
    first_seq: int
    opened_at: float  # wall clock
    sealed_at: float | None = None
    end: int = 0  # every byte before it is synced and belongs to a whole frame
    frames: int = 0
    rows: int = 0
    times: dict[int, tuple[int, int]] = field(default_factory=dict)  # oldest and newest, by chain
    dead: Ranges = field(default_factory=Ranges)
    dead_records: Ranges = field(default_factory=Ranges)
    joined: list[Joined] = field(default_factory=list)  # of its first frames, in order


class Copy(msgspec.Struct, frozen=True, array_like=True):
    """A copy of high-scoring rows."""

    place: tuple[int, int]
    floor: float  # the most that a row scores which is in neither this copy nor an earlier one


class Bounded(msgspec.Struct, kw_only=True):
    """A file that stands for rows of one table and chain, with their bounds."""

    number: int
    table: str
    chain_id: int | None
    checksum: Checksum = field(name="seal")
    rows: int
    seqs: tuple[int, int]  # first and last
    blocks: tuple[int, int]
    newest: int  # chain time; -1 if no row has one
    oldest: int | None = None  # None in format 1
    top_score: float = math.inf  # infinite where it is not known
    signals: tuple[str, ...] = field(default=(), name="trace")  # its signal and detail columns
    copies: tuple[Copy, ...] = ()  # without calldata; a part's go on from its `best`
    dead: Ranges = field(default_factory=Ranges)

    @property
    def span(self) -> Ranges:
        return Ranges.span(self.seqs[0], self.seqs[1] + 1)


class Part(Bounded, kw_only=True):
    """A Parquet file, in the order of `seq`."""

    width: int = 0  # how many columns it has, which tells older files from newer; 0 in format 1
    refreshed_to: int = 0  # the encoder, if the file was written to refresh its fingerprints
    best: tuple[int, int] | None = None  # where the copy of its highest-scoring rows lies
    indexes: dict[str, tuple[int, int]] = field(default_factory=dict)  # where each of them lies


class Page(Bounded, kw_only=True):
    """A file that lists parts."""

    files: int
    file_bytes: int


class ChainTotals(msgspec.Struct, kw_only=True):
    transactions: int = 0
    blocks: int = 0
    timestamp: int | None = None
    pruned_below: int | None = None


class Head(msgspec.Struct, kw_only=True):
    encoder_version: int
    epoch: int = 0  # rises when another host goes on from a bucket, and may give numbers again
    version: int = 0
    catalog_version: int = 0
    next_seq: int = 0
    next_record: int = 0
    next_frame: int = 0
    next_file: int = 0
    logged_bytes: int = 0  # all that the warm logs ever took
    offsets: dict[str, int] = field(default_factory=dict)
    chains: dict[int, ChainTotals] = field(default_factory=dict)
    segments: list[Segment] = field(default_factory=list)
    checkpoint: Blob | None = None
    beneath: list[Blob] = field(default_factory=list)  # its earlier layers, oldest first
    preview: Blob | None = None  # newer values than the checkpoint's, for readers only
    checkpoint_frame: int = 0  # the checkpoint has learned every earlier frame
    orphans: Blob | None = None
    rejects: int = 0
    alerts: int = 0
    outbox_start: int = 1
    outbox_end: int = 1
    outbox_dropped: int = 0
    searched: dict[int, int] = field(default_factory=dict)  # see storage.write.peer_shards
    destinations: dict[str, Destination] | None = None  # None until a writer has named them

    @property
    def layers(self) -> list[Blob]:
        return [*self.beneath, self.checkpoint] if self.checkpoint else []

    @property
    def blobs(self) -> list[Blob]:
        """List the files of the folder `state`."""
        joined = (each.blob for segment in self.segments for each in segment.joined)
        return [blob for blob in (*self.layers, self.preview, self.orphans, *joined) if blob]


class Catalog(msgspec.Struct, kw_only=True):
    loose: list[Part] = field(default_factory=list, name="parts")  # those on no page
    pages: list[Page] = field(default_factory=list)
    runs: list[Blob] = field(default_factory=list)
    spans_from: int | None = None  # the runs give the terms' spans for the cold rows from this seq
    supersessions: bytes = field(default=b"", name="claims")  # see storage.read.duplicates


def _encode_ranges(ranges: Ranges) -> bytes:
    return ranges.edges.astype("<i8").tobytes()


def _decode_ranges(_: type, data: Any) -> Ranges:
    return Ranges(np.frombuffer(data, "<i8")) if data else _NO_RANGES


def encode(value: object) -> bytes:
    return msgspec.msgpack.encode(value, enc_hook=_encode_ranges)


def decode(data: bytes | memoryview, shape: type[_Value]) -> _Value:
    return msgspec.msgpack.decode(data, type=shape, dec_hook=_decode_ranges)


def load_head(entries: Entries) -> Head:
    return decode(entries.require(HEAD), Head)


def load_catalog(entries: Entries) -> Catalog:
    return decode(entries.require(CATALOG), Catalog)


def save(entries: Entries, head: Head, catalog: Catalog | None) -> None:
    head.version += 1
    if catalog is not None and (packed := encode(catalog)) != entries.get(CATALOG):
        head.catalog_version += 1
        entries.put(CATALOG, packed)
    entries.put(HEAD, encode(head))
