"""What has been read from a bucket, kept on the local disk within a limit.

Objects never change, so a cached block is never out of date. Each block is a file, which any
process may add or delete at any time; those that were used longest ago go first.

Block:  crc32 u32 little-endian | bytes
"""

import hashlib
import mmap
import os
import tempfile
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice, takewhile
from pathlib import Path

from zlib_ng.zlib_ng import crc32

from storage.files.disk import writing

BLOCK_BYTES = 256 * 2**10
_BLOCKS_A_REQUEST = 32
_BLOCKS_IN_MEMORY = 64
_MAPPED_FROM_BYTES = 32 * 2**20
_TRIMS_A_FILL = 16

Fetch = Callable[[str, int, int], bytes | memoryview]  # takes an object's name and a range


class Cache:
    """Safe to share between threads. If the disk refuses a block, it is only not kept."""

    def __init__(self, folder: Path, limit_bytes: int) -> None:
        self.folder = folder
        self._limit = limit_bytes
        self._room = 0  # what may be added before the folder is measured again
        self._lock = threading.Lock()
        self._memory: OrderedDict[tuple[str, int], memoryview] = OrderedDict()

    def read(
        self, fetch: Fetch, name: str, size: int, start: int, stop: int, ahead: bool = False
    ) -> memoryview:
        """Give a range of an object of that size. `ahead` is for one who may read on."""
        if (stop := min(stop, size)) <= start:
            return memoryview(b"")
        pieces = self._pieces(fetch, name, size, start, stop, ahead)
        if start // BLOCK_BYTES == (stop - 1) // BLOCK_BYTES:
            return next(pieces)
        if stop - start < _MAPPED_FROM_BYTES:
            return memoryview(b"".join(pieces))
        # A whole file of keys may be larger than memory.
        with writing(self.folder), tempfile.TemporaryFile(dir=self.folder.parent) as file:
            file.writelines(pieces)
            file.flush()
            return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))

    def whole(self, fetch: Fetch, name: str, size: int) -> Path:
        """Give an object as one unchecked file. Map it at once, since it may soon be deleted."""
        path = self._path(name, "whole")
        try:
            os.utime(path)
        except OSError:
            step = _BLOCKS_A_REQUEST * BLOCK_BYTES
            pieces = (fetch(name, at, min(at + step, size)) for at in range(0, size, step))
            with writing(path):
                self._add(path, size, pieces)
        return path

    def _path(self, name: str, suffix: object) -> Path:
        return (
            self.folder / f"{hashlib.blake2b(name.encode(), digest_size=16).hexdigest()}.{suffix}"
        )

    def _pieces(
        self, fetch: Fetch, name: str, size: int, start: int, stop: int, ahead: bool
    ) -> Iterator[memoryview]:
        blocks = range(start // BLOCK_BYTES, -(-stop // BLOCK_BYTES))
        spare = min(_BLOCKS_A_REQUEST, self._limit // BLOCK_BYTES // _TRIMS_A_FILL) if ahead else 0
        fetched: dict[int, memoryview] = {}
        for block in blocks:
            if (data := fetched.get(block) or self._held(name, block)) is None:
                # As far ahead as has been read in a row, so that a look-up takes little.
                behind = takewhile(lambda n: self._path(name, n).exists(), range(block - 1, -1, -1))
                last = min(blocks.stop + len(list(islice(behind, spare))), -(-size // BLOCK_BYTES))
                end = min(last, block + _BLOCKS_A_REQUEST)
                fetched = self._fetch_from(fetch, name, size, block, end)
                data = fetched[block]
            at = block * BLOCK_BYTES
            yield data[max(start - at, 0) : stop - at]

    def _fetch_from(
        self, fetch: Fetch, name: str, size: int, first: int, end: int
    ) -> dict[int, memoryview]:
        """Fetch a block and, in the same request, the missing ones that follow it."""
        end = next((n for n in range(first + 1, end) if self._path(name, n).exists()), end)
        data = memoryview(fetch(name, first * BLOCK_BYTES, min(end * BLOCK_BYTES, size)))
        fetched = {}
        for place, block in enumerate(range(first, end)):
            piece = bytes(data[place * BLOCK_BYTES : (place + 1) * BLOCK_BYTES])
            fetched[block] = self._remember(name, block, memoryview(piece))
            with suppress(OSError):
                chunks = iter([crc32(piece).to_bytes(4, "little"), piece])
                self._add(self._path(name, block), 4 + len(piece), chunks)
        return fetched

    def _held(self, name: str, block: int) -> memoryview | None:
        if data := self._memory.get((name, block)):
            return self._remember(name, block, data)
        try:
            stored = memoryview((path := self._path(name, block)).read_bytes())
        except OSError:
            return None
        if len(stored) <= 4 or stored[:4] != crc32(stored[4:]).to_bytes(4, "little"):
            return None
        with suppress(OSError):
            os.utime(path)
        return self._remember(name, block, stored[4:])

    def _remember(self, name: str, block: int, data: memoryview) -> memoryview:
        with self._lock:
            self._memory[name, block] = data
            self._memory.move_to_end((name, block))
            if len(self._memory) > _BLOCKS_IN_MEMORY:
                self._memory.popitem(last=False)
        return data

    def _add(self, path: Path, size: int, chunks: Iterator[bytes | memoryview]) -> None:
        self.folder.mkdir(exist_ok=True)
        with self._lock:
            self._room -= size
            if self._room < 0:
                self._room = self._limit // _TRIMS_A_FILL
                self._trim(self._limit - self._room - size)
        # It is not synced: a checksum finds what a power loss leaves of it.
        with tempfile.NamedTemporaryFile(dir=self.folder, delete=False) as file:
            try:
                file.writelines(chunks)
                file.flush()
                Path(file.name).replace(path)
            finally:
                Path(file.name).unlink(missing_ok=True)

    def _trim(self, to_bytes: int) -> None:
        files = []
        for entry in os.scandir(self.folder):
            with suppress(FileNotFoundError):
                files.append(((found := entry.stat()).st_mtime, found.st_size, entry.path))
        for used_at, size, path in sorted(files, reverse=True):
            in_hand = not path.rpartition(".")[2].isdecimal() and time.time() - used_at < 5
            if (to_bytes := to_bytes - size) < 0 and not in_hand:  # being written, or mapped next
                Path(path).unlink(missing_ok=True)
