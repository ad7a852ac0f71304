"""What a bucket holds of a shard: numbered manifests, of which only the highest counts.

A manifest is whole by itself. It names sorted tables of the shard's hot entries and carries the
changes since the last table. Beside the hot entries, those say which objects hold each file.
An object's name has the number of the manifest that was next as it was sent, so no later owner
reuses it.

Sealed:  crc32 u32 little-endian | size u64 | Zstd of MessagePack
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import NamedTuple, TypeVar

import msgspec
import pyarrow as pa
from zlib_ng.zlib_ng import crc32

from storage.bucket.objects import Bucket, MissingObjectError
from storage.bucket.tables import Item, Recent, Table, merged
from storage.files.checked import CheckedFile, Checksum
from storage.files.hot import Changes
from storage.files.manifest import HEAD, Head, decode, encode
from storage.read.layout import StoreLayout, parse_layout
from storage.types.errors import BucketDamageError, DamageError, IncompatibleStoreError

LAYOUT = "store.json"
FILE = b"\xff"  # with a file's path in the store, the key of its pieces; no hot entry begins so
_FETCH_BYTES = 16 * 2**20

_Value = TypeVar("_Value")


class Piece(msgspec.Struct, frozen=True, array_like=True):
    """An object: a whole file, or a stretch of a warm log."""

    name: str
    checksum: Checksum


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    store: str  # the store's id
    number: int
    time: float  # of its writing, by the owner's clock
    claim: str  # drawn anew whenever a writer takes the shard
    holder: str  # the owner in words, or empty if it has let go
    tables: tuple[Piece, ...] = ()  # oldest first
    recent: Changes = {}  # has the head, unless the first owner has published nothing yet

    @property
    def head(self) -> Head | None:
        return decode(packed, Head) if (packed := self.recent.get(HEAD)) else None


def shard_prefix(shard: int) -> str:
    return f"shards/{shard:03}"


def manifest_name(shard: int, number: int) -> str:
    return f"{shard_prefix(shard)}/manifests/{number:012}.manifest"


def object_name(shard: int, path: str, number: int, checksum: Checksum) -> str:
    """Name the object for a file of the store.

    >>> object_name(1, "cold/logs/chain_id=1/001-7.parquet", 12, Checksum(9, 0, 255))
    'shards/001/cold/logs/chain_id=1/001-7.12-000000ff.parquet'
    """
    own = PurePosixPath(path.removeprefix(f"{shard_prefix(shard)}/"))
    return f"{shard_prefix(shard)}/{own.with_stem(f'{own.stem}.{number}-{checksum.crc32:08x}')}"


def file_key(path: str) -> bytes:
    return FILE + path.encode()


def decode_pieces(value: bytes) -> tuple[Piece, ...]:
    return decode(value, tuple[Piece, ...])


def seal(value: object) -> bytes:
    packed = encode(value)
    body: bytes = len(packed).to_bytes(8, "little") + pa.compress(packed, "zstd", asbytes=True)
    return crc32(body).to_bytes(4, "little") + body


def read_sealed(bucket: Bucket, name: str, shape: type[_Value]) -> _Value:
    data = bucket.get(name)
    if len(data) <= 12 or data[:4] != crc32(data[4:]).to_bytes(4, "little"):
        raise BucketDamageError(bucket.url, name, "it fails its checksum")
    size = int.from_bytes(data[4:12], "little")
    return decode(pa.decompress(data[12:], size, codec="zstd", asbytes=True), shape)


def published_layout(bucket: Bucket) -> StoreLayout | None:
    try:
        return parse_layout(bucket.get(LAYOUT), f"{bucket.url}/{LAYOUT}")
    except MissingObjectError:
        return None
    except DamageError as error:
        raise BucketDamageError(bucket.url, LAYOUT, error.problem) from None


def require_same_store(bucket: Bucket, published: str, own: str | None) -> None:
    if published != own:
        raise IncompatibleStoreError(
            f"{bucket.url} holds another store than the data directory does. Nothing was changed. "
            "Name an empty data directory to use that store, or another prefix for this one."
        )


def manifest_numbers(bucket: Bucket, shard: int) -> list[int]:
    """List them in order. An owner keeps few, so it takes one request."""
    stems = (PurePosixPath(name).stem for name in bucket.sizes(f"{shard_prefix(shard)}/manifests"))
    return sorted(int(stem) for stem in stems if stem.isdecimal())


def newest(
    bucket: Bucket, shard: int, store: str | None, known: Manifest | None = None
) -> Manifest | None:
    """Give a shard's newest manifest, which must be of the store with this id."""
    missing = None
    while numbers := manifest_numbers(bucket, shard):
        if known and known.number == numbers[-1]:
            return known
        try:
            found = read_sealed(bucket, manifest_name(shard, numbers[-1]), Manifest)
        except MissingObjectError:  # it has been outdated and deleted since the listing
            if missing == (missing := numbers[-1]):
                raise
            continue
        require_same_store(bucket, found.store, store)
        return found
    return None


def chunks_of(bucket: Bucket, piece: Piece) -> Iterator[memoryview]:
    """Yield an object's bytes, unchecked."""
    size = piece.checksum.size
    for start in range(0, size, _FETCH_BYTES):
        with _as_bucket_damage(bucket, piece):
            yield bucket.read(piece.name, start, min(start + _FETCH_BYTES, size))


class _InMemory:
    def __init__(self, data: bytes | memoryview) -> None:
        self._data = memoryview(data)

    def hold(self) -> None:
        """Nothing can take it away."""

    def read(self, start: int, stop: int | None) -> memoryview:
        return self._data[start:stop]


class _Ranged(NamedTuple):
    bucket: Bucket
    piece: Piece

    def hold(self) -> None:
        """The bucket keeps a replaced object for a while."""

    def read(self, start: int, stop: int | None) -> memoryview:
        return self.bucket.read(self.piece.name, start, stop or self.piece.checksum.size)


@contextmanager
def _as_bucket_damage(bucket: Bucket, piece: Piece) -> Iterator[None]:
    try:
        yield
    except DamageError as error:
        raise BucketDamageError(bucket.url, piece.name, error.problem) from None
    except MissingObjectError:
        raise BucketDamageError(bucket.url, piece.name, "it is missing") from None


def fetch(bucket: Bucket, piece: Piece) -> CheckedFile:
    """Give a whole object in memory, checked."""
    source = _InMemory(b"".join(chunks_of(bucket, piece)))
    file = CheckedFile(Path(piece.name), piece.checksum, lambda *_: source)
    with _as_bucket_damage(bucket, piece):
        file.read()
    return file


def checked_chunks(bucket: Bucket, piece: Piece) -> Iterator[memoryview]:
    """Like `fetch`, for an object that may be too large to hold."""
    if (size := piece.checksum.size) <= _FETCH_BYTES:
        yield fetch(bucket, piece).source.read(0, None)
        return
    with _as_bucket_damage(bucket, piece):
        file = CheckedFile(Path(piece.name), piece.checksum, lambda *_: _Ranged(bucket, piece))
        for start in range(0, size, _FETCH_BYTES):
            yield file.read(start, min(start + _FETCH_BYTES, size))


def items_of(bucket: Bucket, tables: Iterable[Piece], recent: Changes) -> Iterator[Item]:
    """Yield each key once, in order, with None for one that was deleted."""
    layers = [Table(fetch(bucket, table)).items() for table in tables]
    return merged([*layers, Recent(recent).items()])


def contents(
    bucket: Bucket, manifest: Manifest
) -> tuple[dict[bytes, bytes], dict[str, tuple[Piece, ...]]]:
    """Fetch all of a manifest's hot entries, and each file's pieces by its path in the store."""
    entries, files = {}, {}
    for key, value in items_of(bucket, manifest.tables, manifest.recent):
        if value is not None and key.startswith(FILE):
            files[key[len(FILE) :].decode()] = decode_pieces(value)
        elif value is not None:
            entries[key] = value
    return entries, files
