"""An owner's account of what the bucket holds of its shard, and the step to the next manifest."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace
from zlib_ng.zlib_ng import crc32

from storage.bucket.ahead import Ahead
from storage.bucket.manifests import (
    Manifest,
    Piece,
    file_key,
    items_of,
    manifest_name,
    manifest_numbers,
    object_name,
    seal,
)
from storage.bucket.objects import Bucket
from storage.bucket.tables import pack_table
from storage.files.checked import CheckedFile, Checksum
from storage.files.faults import crash_point
from storage.files.hot import Changes
from storage.files.manifest import HEAD, encode
from storage.files.warm import Frame
from storage.types.errors import BucketError, FencedError

Files = dict[str, tuple[Piece, ...]]  # by their paths in the store

AT_ONCE = 8  # requests
RECENT_BYTES = 128 * 2**10  # more changes than this leave the manifest for a table
_KEPT_MANIFESTS = 8
_LOG_FAN, _TABLE_FAN = 8, 3
_LARGEST_JOINED_BYTES = 16 * 2**20


class Log(NamedTuple):
    """The committed bytes of a warm log."""

    data: memoryview
    frames: Sequence[Frame]


Upload = CheckedFile | Log | Piece  # a piece is in the bucket already


def create_next(bucket: Bucket, shard: int, manifest: Manifest) -> bool:
    """Tell whether the manifest is now the shard's newest. It is safe to repeat."""
    if not bucket.create(manifest_name(shard, manifest.number), seal(manifest)):
        return False
    crash_point("bucket.manifest_created")
    # After a long pause the number may be free only because a successor has deleted it again.
    numbers = manifest_numbers(bucket, shard)
    if numbers[-1:] != [manifest.number]:
        return False
    if len(numbers) > 2 * _KEPT_MANIFESTS:
        with suppress(BucketError):  # the sweep tells of keys that may not delete
            bucket.delete([manifest_name(shard, each) for each in numbers[:-_KEPT_MANIFESTS]])
    return True


def fenced(bucket: Bucket, shard: int) -> FencedError:
    return FencedError(
        f"Another host has taken shard {shard} of {bucket.url}, so this one has stopped writing it."
    )


def _to_keep(sizes: Sequence[int], fan: int, most: float = float("inf")) -> int:
    """Say how many pieces stay; the rest become one with the new, last one.

    A piece is sent again only in one `fan` times its size, so a byte is sent few times.

    >>> _to_keep([90, 10, 10], 3), _to_keep([90, 10, 10, 10], 3)
    (2, 1)
    """
    due = (n for n, size in enumerate(sizes) if size * fan <= sum(sizes[n:]) <= most)
    return next(due, len(sizes) - 1)


class Ledger:
    """One thread at a time may use it. After a `BucketError`, any call may be repeated."""

    def __init__(self, bucket: Bucket, shard: int, manifest: Manifest, files: Files) -> None:
        self.bucket, self.shard = bucket, shard
        self.manifest, self.files = manifest, files
        self.doubted: set[str] = set()  # files to send again, whatever the manifest says
        self._uploaded: set[str] = set()  # for the next manifest
        self._unanswered: tuple[Manifest, Files] | None = None
        self.ahead = Ahead(self._put_early)

    def settle(self) -> None:
        """Find out what became of the last manifest, which only the same bytes can."""
        if self._unanswered:
            if not create_next(self.bucket, self.shard, self._unanswered[0]):
                raise fenced(self.bucket, self.shard)
            (self.manifest, self.files), self._unanswered = self._unanswered, None
            self._uploaded.clear()
            self.ahead.forget({piece.name for piece in pieces_of(self.manifest, self.files)})
            self.doubted.clear()

    def holds(self, path: str, checksum: Checksum) -> bool:
        pieces = self.files.get(path)
        return bool(pieces and pieces[0].checksum == checksum and path not in self.doubted)

    def append(self, changes: Changes, files: Mapping[str, Upload | None], holder: str) -> None:
        """Publish a shard's next state. A file that is None stays as the bucket has it."""
        fresh = {path: file for path, file in files.items() if file is not None}
        with ThreadPoolExecutor(AT_ONCE, "golem-upload") as pool:
            sent = dict(zip(fresh, pool.map(self._send, fresh, fresh.values()), strict=True))
        crash_point("bucket.files_sent")
        listed = {path: sent.get(path) or self.files[path] for path in files}
        recent = self.manifest.recent | changes
        recent |= dict.fromkeys(map(file_key, self.files.keys() - listed.keys()))
        recent |= {file_key(path): encode(pieces) for path, pieces in sent.items()}
        tables, head = self.manifest.tables, recent.pop(HEAD)
        if sum(len(key) + len(value or b"") for key, value in recent.items()) > RECENT_BYTES:
            tables, recent = self._with_table(recent), {}
        elif not tables:
            recent = {key: value for key, value in recent.items() if value is not None}
        manifest = replace(
            self.manifest,
            number=self.manifest.number + 1,
            time=time.time(),
            holder=holder,
            tables=tables,
            recent=recent | {HEAD: head},
        )
        self._unanswered = manifest, listed
        self.settle()

    def _put(self, path: str, checksum: Checksum, data: bytes | memoryview) -> Piece:
        name = object_name(self.shard, path, self.manifest.number + 1, checksum)
        if name not in self._uploaded:
            self.bucket.put(name, data)
            self._uploaded.add(name)
        return Piece(name, checksum)

    def _put_early(self, path: str, file: CheckedFile) -> Piece:
        """Unlike the rest, it may run beside a round."""
        file.read()
        name = object_name(self.shard, path, self.manifest.number + 1, file.checksum)
        self.bucket.put(name, file.source.read(0, file.checksum.size))
        return Piece(name, file.checksum)

    def _send(self, path: str, file: Upload) -> tuple[Piece, ...]:
        """Check every byte first, so that damage here never replaces a sound copy there."""
        if isinstance(file, Piece):
            return (file,)
        if isinstance(file, CheckedFile):
            if early := self.ahead.piece(path, file.checksum):
                return (early,)
            file.read()
            return (self._put(path, file.checksum, file.source.read(0, file.checksum.size)),)
        pieces = () if path in self.doubted else self.files.get(path, ())
        sizes = [piece.checksum.size for piece in pieces]
        if not (added := len(file.data) - sum(sizes)):
            return pieces
        kept = _to_keep([*sizes, added], _LOG_FAN, _LARGEST_JOINED_BYTES)
        start = sum(sizes[:kept])
        for frame in file.frames:
            for name in frame.header.sections if frame.start > start else ():
                frame.section(name)
        data = file.data[start:]
        return *pieces[:kept], self._put(path, Checksum(len(data), 0, crc32(data)), data)

    def _with_table(self, recent: Changes) -> tuple[Piece, ...]:
        tables = self.manifest.tables
        data, checksum = pack_table(sorted(recent.items()))
        kept = _to_keep([*(table.checksum.size for table in tables), checksum.size], _TABLE_FAN)
        if kept < len(tables):
            items = items_of(self.bucket, tables[kept:], recent)
            data, checksum = pack_table(item for item in items if kept or item[1] is not None)
        return *tables[:kept], self._put("hot/entries.table", checksum, data)


def pieces_of(manifest: Manifest, files: Files) -> Iterator[Piece]:
    groups: Iterable[Sequence[Piece]] = (manifest.tables, *files.values())
    return (piece for group in groups for piece in group)
