"""The files inside a zip or tar archive, read without unpacking it."""

import io
import lzma
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path, PurePosixPath
from typing import IO, Any

from pipeline.core.errors import InputError
from pipeline.sources.files.paths import is_scratch
from pipeline.sources.files.streams import Chunks, file_chunks
from pipeline.sources.limits import UnreadableError

_MAX_COPY_BYTES = 1 << 30
_FAILURES = (
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, OSError, EOFError),
    *(RuntimeError, ValueError, OverflowError),  # a password, a rare method, a wild offset
)


def members_of(chunks: Chunks, path: Path | None, *, is_zip: bool) -> Iterator[tuple[str, Chunks]]:
    return _zip_members(chunks, path) if is_zip else _tar_members(chunks)


def _zip_members(chunks: Chunks, path: Path | None) -> Iterator[tuple[str, Chunks]]:
    seekable = nullcontext(path) if path else copied(chunks)
    with seekable as whole, _damage_named(), zipfile.ZipFile(whole) as archive:
        if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
            raise UnreadableError("this is a workbook, whose numbers are rounded; export CSV")
        for member in archive.infolist():
            if not member.is_dir() and _is_wanted(member.filename):
                with archive.open(member) as file:
                    yield member.filename, _chunks_of(file)


def _tar_members(chunks: Chunks) -> Iterator[tuple[str, Chunks]]:
    """Read in one pass, so that a tar file of any size can be piped, compressed or cut off."""
    stream = io.BufferedReader(_ChunkFile(chunks))
    with _damage_named(), tarfile.open(fileobj=stream, mode="r|", bufsize=1 << 18) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            if _is_wanted(member.name) and (file := archive.extractfile(member)):
                yield member.name, _chunks_of(file)


@contextmanager
def copied(chunks: Chunks) -> Iterator[Path]:
    """Put a stream in a temporary file, for the formats that are read from their end."""
    with _room_named():
        scratch = tempfile.TemporaryDirectory(prefix="golem-")
    with scratch as folder:
        path, size = Path(folder, "copy"), 0
        for chunk in chunks:
            if (size := size + len(chunk)) > _MAX_COPY_BYTES:
                raise UnreadableError(
                    "Parquet or zip data in a pipe or an archive is limited to 1 GiB; "
                    "save it as a file and give its path"
                )
            with _room_named(), path.open("ab") as file:
                file.write(chunk)
        yield path


@contextmanager
def _room_named() -> Iterator[None]:
    """A full disk is no fault of the input, so it stops the run and leaves no reject."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot copy Parquet or zip data to {tempfile.gettempdir()}: {error.strerror}; "
            "set TMPDIR to a folder with room for it"
        ) from error


def _is_wanted(name: str) -> bool:
    return not any(map(is_scratch, PurePosixPath(name).parts))


def _chunks_of(file: IO[bytes]) -> Chunks:
    with _damage_named():
        yield from file_chunks(file)


@contextmanager
def _damage_named() -> Iterator[None]:
    try:
        yield
    except _FAILURES as error:
        raise UnreadableError(f"the archive is damaged, cut off or locked ({error})") from error


class _ChunkFile(io.RawIOBase):
    def __init__(self, chunks: Chunks) -> None:
        self._chunks = filter(None, chunks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size
