"""The files inside a zip or tar archive, read without unpacking it."""

import lzma
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path, PurePosixPath
from types import SimpleNamespace
from typing import IO, Any

from pipeline.sources.files.paths import is_scratch
from pipeline.sources.files.streams import Chunks, file_chunks, in_steps
from pipeline.sources.limits import UnreadableError, room_named

_MAX_COPY_BYTES = 1 << 30
_TAR_STEP = 1 << 18
_FAILURES = (
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, OSError, EOFError),
    *(RuntimeError, ValueError, OverflowError),  # a password, a rare method, a wild offset
)


def zip_members(chunks: Chunks, path: Path | None) -> Iterator[tuple[str, Chunks]]:
    with (
        nullcontext(path) if path else copied(chunks) as whole,
        _damage_named(),
        zipfile.ZipFile(whole) as archive,
    ):
        if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
            raise UnreadableError("this is a workbook, whose numbers are rounded; export CSV")
        for member in archive.infolist():
            if not member.is_dir() and _is_wanted(member.filename):
                with archive.open(member) as file:
                    yield member.filename, _chunks_of(file)


def tar_members(chunks: Chunks) -> Iterator[tuple[str, Chunks]]:
    """Read in one pass, so that a tar file of any size can be piped, compressed or cut off."""
    steps = filter(None, in_steps(chunks, _TAR_STEP))
    stream: Any = SimpleNamespace(read=lambda _: next(steps, b""))  # tarfile takes short reads
    with _damage_named(), tarfile.open(fileobj=stream, mode="r|", bufsize=_TAR_STEP) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            if _is_wanted(member.name) and (file := archive.extractfile(member)):
                yield member.name, _chunks_of(file)


@contextmanager
def copied(chunks: Chunks) -> Iterator[Path]:
    """Put a stream in a temporary file, for the formats that are read from their end."""
    with room_named("copy Parquet or zip data to"):
        scratch = tempfile.TemporaryDirectory(prefix="golem-")
    with scratch as folder:
        path, size = Path(folder, "copy"), 0
        for chunk in chunks:
            if (size := size + len(chunk)) > _MAX_COPY_BYTES:
                raise UnreadableError(
                    "Parquet or zip data in a pipe or an archive is limited to 1 GiB; "
                    "save it as a file and give its path"
                )
            with room_named("copy Parquet or zip data to"), path.open("ab") as file:
                file.write(chunk)
        yield path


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
