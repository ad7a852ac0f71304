"""Where a listed file's bytes come from. Every read of a shard's files passes through here."""

from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import msgspec
import pyarrow as pa

from storage.types.errors import DamageError, DiskError, MissingFileError


class Checksum(msgspec.Struct, frozen=True, array_like=True):
    size: int
    body_bytes: int
    crc32: int


class Source(Protocol):
    """Bytes that never change, and that nobody has checked yet. Making one costs nothing."""

    def hold(self) -> None:
        """Stay readable even if the file is deleted, where that is possible."""

    def read(self, start: int, stop: int | None) -> memoryview:
        """Give a range; None is the file's end. Raise `MissingFileError` if the file is gone."""


# Takes a file's path, the number of bytes that the manifest knows it to have, and its checksum
# unless it is a warm log.
Opener = Callable[[Path, int, Checksum | None], Source]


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


class MappedFile:
    """A local file, mapped when it is first held or read."""

    def __init__(self, path: Path, size: int, _checksum: Checksum | None = None) -> None:
        self._path, self._size = path, size
        self._data = memoryview(b"")

    def hold(self) -> None:
        if not self._data:
            self._data = memoryview(map_file(self._path, self._size)).cast("B")

    def read(self, start: int, stop: int | None) -> memoryview:
        self.hold()
        return self._data[start:stop]
