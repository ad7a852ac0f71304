"""Immutable files in which every byte read is checked first.

Layout:  body | one crc32 for each 16 KiB of the body | tail
A manifest holds the `Checksum`, which covers all that follows the body. A Parquet file keeps
its footer in the tail, so that other readers step over the checksums. A file of the index, which
a library writes and reads whole, has no body: it is all tail.
"""

import io
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from pathlib import Path
from threading import get_ident

import numpy as np
from zlib_ng.zlib_ng import crc32

from storage.files.disk import Chunk, Disk
from storage.files.source import Checksum as Checksum
from storage.files.source import MappedFile, Opener
from storage.types.batch import Indices
from storage.types.errors import DamageError

BLOCK_BYTES = 16 * 1024


def write_checked(
    disk: Disk, path: Path, body: Iterable[Chunk], tail: Callable[[], Chunk] = bytes
) -> Checksum:
    return pack_checked(partial(disk.put, path), body, tail)


def pack_checked(
    put: Callable[[Iterable[Chunk]], None], body: Iterable[Chunk], tail: Callable[[], Chunk]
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

    put(chunks())
    table = np.array(sums, "<u4").tobytes()
    return Checksum(written + len(table) + len(tail()), written, crc32(tail(), crc32(table)))


class CheckedFile:
    """A file that is opened by its first read."""

    def __init__(self, path: Path, checksum: Checksum, opener: Opener = MappedFile) -> None:
        self.path = path
        self.checksum = checksum
        self.source = opener(path, checksum.size, checksum)
        self.failure: DamageError | None = None

    def hold(self) -> None:
        """Outlive the file's deletion. A failure is kept, and raised only by a read."""
        try:
            self.source.hold()
            self.failure = None
        except DamageError as error:
            self.failure = error

    @cached_property
    def tail(self) -> memoryview:
        """All that follows the body, checked."""
        data = self.source.read(self.checksum.body_bytes, None)
        self._require(data, self.checksum.body_bytes, self.checksum.crc32)
        return data

    @property
    def own_tail(self) -> memoryview:
        """The tail as it was given, without the body's checksums."""
        return self.tail[self._sums.nbytes :]

    def _require(self, data: memoryview, start: int, expected: int) -> None:
        if crc32(data) != expected:
            raise DamageError(self.path, f"the bytes from {start:,} on fail their checksum")

    @cached_property
    def _sums(self) -> Indices:
        return np.frombuffer(self.tail, "<u4", -(-self.checksum.body_bytes // BLOCK_BYTES))

    def check_blocks(self, blocks: Iterable[int] | Indices) -> None:
        for block in blocks:
            self.read(int(block) * BLOCK_BYTES, (int(block) + 1) * BLOCK_BYTES)

    def read(self, start: int = 0, stop: int | None = None) -> memoryview:
        """Give checked bytes; by default the whole body."""
        body, sums = self.checksum.body_bytes, self._sums
        stop = body if stop is None else stop
        if start >= body:
            return self.tail[start - body : max(stop - body, 0)]
        low, high = start - start % BLOCK_BYTES, min(stop + -stop % BLOCK_BYTES, body)
        data = self.source.read(low, high)
        for at in range(low, high, BLOCK_BYTES):
            self._require(data[at - low : at - low + BLOCK_BYTES], at, sums[at // BLOCK_BYTES])
        if stop > body:
            return memoryview(b"".join([data[start - low :], self.tail[: stop - body]]))
        return data[start - low : stop - low]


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
