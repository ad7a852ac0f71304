"""Immutable files in which every byte read is checked first.

Layout:  body | one crc32 for each 16 KiB of the body | tail
A manifest holds the `Checksum`, which covers all that follows the body. A Parquet file keeps
its footer in the tail, so that other readers step over the checksums. A file of the index, which
a library writes and reads whole, has no body: it is all tail.
"""

import io
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from threading import get_ident

import msgspec
import numpy as np
import pyarrow as pa
from zlib_ng.zlib_ng import crc32

from storage.files.disk import Chunk, Disk
from storage.types.batch import Indices
from storage.types.errors import DamageError, DiskError, MissingFileError

BLOCK_BYTES = 16 * 1024


class Checksum(msgspec.Struct, frozen=True, array_like=True):
    size: int
    body_bytes: int
    crc32: int


def write_checked(
    disk: Disk, path: Path, body: Iterable[Chunk], tail: Callable[[], Chunk] = bytes
) -> Checksum:
    """`tail` is called once the body has been written."""
    sums: list[int] = []
    written = 0

    def chunks() -> Iterator[Chunk]:
        nonlocal written
        for chunk in body:
            rest = memoryview(chunk)
            while rest:
                used = written % BLOCK_BYTES
                piece, rest = rest[: BLOCK_BYTES - used], rest[BLOCK_BYTES - used :]
                sums.append(crc32(piece, sums.pop() if used else 0))
                written += len(piece)
            yield chunk
        yield np.array(sums, "<u4").tobytes()
        yield tail()

    disk.put(path, chunks())
    table = np.array(sums, "<u4").tobytes()
    return Checksum(written + len(table) + len(tail()), written, crc32(tail(), crc32(table)))


def map_file(path: Path, at_least: int) -> pa.Buffer:
    """Map a file. The mapping holds no descriptor and outlives the file's deletion."""
    try:
        with pa.memory_map(bytes(path)) as file:
            mapped = file.read_buffer()
    except FileNotFoundError:
        raise MissingFileError(path) from None
    except OSError as error:
        raise DiskError(f"Cannot read {path}: {error}") from error
    if mapped.size < at_least:
        raise DamageError(path, f"it has {mapped.size:,} bytes of {at_least:,}")
    return mapped


class CheckedFile:
    """A mapped file. A failure to open it is kept, and raised only by a read."""

    def __init__(self, path: Path, checksum: Checksum) -> None:
        self.path = path
        self.checksum = checksum
        self.failure: DamageError | None = None
        try:
            self._mapped = map_file(path, checksum.size)
        except DamageError as error:
            self.failure = error

    @cached_property
    def unchecked(self) -> memoryview:
        """All bytes. Call `check_blocks` on those that a result depends on."""
        if self.failure:
            raise self.failure
        view = memoryview(self._mapped).cast("B")
        self._require(view, self.checksum.body_bytes, len(view), self.checksum.crc32)
        return view

    def _require(self, data: memoryview, start: int, stop: int, expected: int) -> None:
        if crc32(data[start:stop]) != expected:
            raise DamageError(self.path, f"the bytes from {start:,} on fail their checksum")

    @cached_property
    def _sums(self) -> list[int]:
        blocks = -(-self.checksum.body_bytes // BLOCK_BYTES)
        return list(np.frombuffer(self.unchecked, "<u4", blocks, self.checksum.body_bytes).tolist())

    def check_blocks(self, blocks: Iterable[int] | Indices) -> None:
        body, sums = self.unchecked[: self.checksum.body_bytes], self._sums
        for block in blocks:
            start = int(block) * BLOCK_BYTES
            self._require(body, start, start + BLOCK_BYTES, sums[block])

    def read(self, start: int = 0, stop: int | None = None) -> memoryview:
        """Give checked bytes; by default the whole body."""
        stop = self.checksum.body_bytes if stop is None else stop
        if start < (end := min(stop, self.checksum.body_bytes)):
            self.check_blocks(range(start // BLOCK_BYTES, -(-end // BLOCK_BYTES)))
        return self.unchecked[start:stop]


class CheckedReader(io.RawIOBase):
    """A checked file as a file object, for pyarrow and DuckDB.

    Each thread has its own position: DuckDB's threads share one object, and another's seek can
    fall between a thread's seek and its read.
    """

    def __init__(self, file: CheckedFile) -> None:
        self._file = file
        self._positions: dict[int, int] = {}

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._positions.get(get_ident(), 0)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self.tell(), self._file.checksum.size)[whence]
        self._positions[get_ident()] = position
        return position

    def read_buffer(self, size: int = -1) -> memoryview:
        start = self.tell()
        data = self._file.read(start, self._file.checksum.size if size < 0 else start + size)
        self._positions[get_ident()] = start + len(data)
        return data

    def read(self, size: int = -1) -> bytes:
        return bytes(self.read_buffer(size))
