"""Every change that the store makes to its own files. LMDB writes and syncs for itself.

The primitives are methods, so that a test can stand in a disk that fills up or loses power.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from storage.files.faults import crash_point
from storage.types.errors import DiskError

Chunk = bytes | memoryview
UNFINISHED = ".tmp"


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the system's refusal into an error that names the file."""
    try:
        yield
    except OSError as error:
        raise DiskError(
            f"Cannot write {path}: {error.strerror or error}. Earlier commits are safe; "
            "make room or allow access, then run the command again."
        ) from error


class Disk:
    def write(self, path: Path, offset: int, chunks: Iterable[Chunk]) -> None:
        """Make `chunks` the file's contents from `offset` on, creating it if need be."""
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
            file.truncate(offset)
            file.seek(offset)
            file.writelines(chunks)

    def sync(self, path: Path) -> None:
        """Make a file's bytes, or a folder's names, survive a power loss."""
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

    def rename(self, source: Path, target: Path) -> None:
        source.replace(target)

    def remove(self, path: Path) -> None:
        with writing(path):
            path.unlink(missing_ok=True)

    def make_folder(self, path: Path) -> None:
        if not path.is_dir():
            self.make_folder(path.parent)
            with writing(path):
                path.mkdir(exist_ok=True)
                self.sync(path.parent)

    def put(self, path: Path, chunks: Iterable[Chunk], *, tag: str = "") -> None:
        """Write a file durably, whole or not at all. Rivals for one path differ in `tag`."""
        self.make_folder(path.parent)
        unfinished = path.with_name(path.name + tag + UNFINISHED)
        try:
            with writing(path):
                self.write(unfinished, 0, chunks)
                crash_point("file.written")
                self.sync(unfinished)
                crash_point("file.synced")
                self.rename(unfinished, path)
                crash_point("file.renamed")
                self.sync(path.parent)
        except Exception:
            with suppress(DiskError):
                self.remove(unfinished)
            raise
