"""A folder of checked files, and the manifest that lists the live ones.

A file is written under a name never used before, synced, and only then listed; the manifest is
replaced by a rename. A crash leaves the old list or the new one, and at worst a stray file.
Nothing is written in place, because that would kill a process that has the file mapped.
"""

import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

import msgspec
from zlib_ng.zlib_ng import crc32

from storage.files.checked import CheckedFile, Checksum
from storage.files.disk import Disk, writing
from storage.files.faults import crash_point
from storage.files.source import MappedFile, Source, map_file
from storage.types.errors import DamageError, DiskError

FORMAT = 1
# Of the smallest files, so much is hashed at each opening. Any other file is hashed only if it was
# touched since it was last found sound.
ALWAYS_HASHED_BYTES = 16 << 20

Content = TypeVar("Content")
Fetch = Callable[[str], Path]


class ListedFile(msgspec.Struct, frozen=True):
    """A listed file. What `first` and `stop` count is its owner's business."""

    name: str
    first: int
    stop: int
    size: int
    crc32: int
    touched: tuple[int, int]  # modification and change time, in nanoseconds


class _Listing(msgspec.Struct, frozen=True):
    format: int
    tag: str
    mark: int
    entries: list[ListedFile]


class OpenedFiles(msgspec.Struct, Generic[Content]):
    """The opened files of one manifest. The content of a missing or corrupt file is None."""

    mark: int
    files: list[tuple[ListedFile, Content | None]]
    problems: list[DamageError]


class FileSet:
    """One writer and any number of readers. Files listed under another `tag` count as absent.

    `fetch` takes a file's name and gives the path to read it from, if that is not in the folder.
    """

    def __init__(self, folder: Path, tag: str, fetch: Fetch | None = None) -> None:
        self.folder = folder
        self._fetch = fetch or folder.joinpath
        self._tag = tag
        self._disk = Disk()
        self._manifest = folder / "manifest"

    def open(
        self, load: Callable[[Path], Content], *, thorough: bool = False
    ) -> OpenedFiles[Content]:
        """Check and open every listed file. `thorough` hashes even the large, untouched ones."""
        while True:
            listed = self._read()
            opened = self._open(listed, load, thorough)
            # A writer may have replaced the files meanwhile, which is no damage.
            if not opened.problems or self._read() == listed:
                return opened

    def write(
        self, suffix: str, save: Callable[[Path], object], first: int, stop: int
    ) -> ListedFile:
        """Have `save` write a new file. Readers see it once it is published."""
        path = self.folder / f"{uuid.uuid4().hex}{suffix}"
        self._disk.make_folder(self.folder)
        with writing(path):
            try:
                save(path)
                self._disk.sync(path)
                self._disk.sync(self.folder)
            except (OSError, RuntimeError) as error:  # usearch raises the latter on a full disk
                path.unlink(missing_ok=True)
                raise OSError(getattr(error, "strerror", None) or str(error)) from error
        mapped = map_file(path, 0)
        crash_point("index.file_written")
        return ListedFile(path.name, first, stop, mapped.size, crc32(mapped), _touched(path))

    def publish(self, entries: list[ListedFile], mark: int = 0) -> None:
        """Make `entries` the live files, and delete all others."""
        body = msgspec.json.encode(_Listing(FORMAT, self._tag, mark, entries))
        self._disk.put(self._manifest, [b"%08x\n" % crc32(body), body])
        crash_point("index.published")
        live = {self._manifest.name, *(entry.name for entry in entries)}
        for path in self.folder.iterdir():
            if path.name not in live and path.is_file():
                self._disk.remove(path)

    def listed(self) -> list[ListedFile]:
        """Give the live files without opening them."""
        fields = _fields(self._read() or b"") or {}
        current = (fields.get("format"), fields.get("tag")) == (FORMAT, self._tag)
        return msgspec.convert(fields, _Listing).entries if current else []

    def has_other_tag(self) -> bool:
        fields = _fields(self._read() or b"")
        return fields is not None and fields.get("tag") != self._tag

    def _read(self) -> bytes | None:
        try:
            return self._fetch(self._manifest.name).read_bytes()
        except FileNotFoundError:
            return None
        except OSError:
            return b""

    def _open(
        self, listed: bytes | None, load: Callable[[Path], Content], thorough: bool
    ) -> OpenedFiles[Content]:
        if listed is None:
            return OpenedFiles(0, [], [])
        if (fields := _fields(listed)) is None:
            return OpenedFiles(0, [], [DamageError(self._manifest, "it fails its checksum")])
        if (fields.get("format"), fields.get("tag")) != (FORMAT, self._tag):
            return OpenedFiles(0, [], [])
        manifest = msgspec.convert(fields, _Listing)
        opened: OpenedFiles[Content] = OpenedFiles(manifest.mark, [], [])
        sizes = [entry.size for entry in manifest.entries]
        for entry in manifest.entries:
            is_small = sum(size for size in sizes if size <= entry.size) <= ALWAYS_HASHED_BYTES
            path = self.folder / entry.name
            try:
                local = self._fetch(entry.name)
                opened.files.append((_checked(entry, local, thorough or is_small), load(local)))
            except (OSError, RuntimeError, DamageError, DiskError, ValueError) as error:
                opened.files.append((entry, None))
                cause = error.problem if isinstance(error, DamageError) else str(error)
                opened.problems.append(DamageError(path, cause))
        return opened


def export_files(folder: Path) -> list[CheckedFile]:
    """Give a folder's manifest and the files that it lists, held."""
    path = folder / "manifest"
    if not path.exists():
        return []
    while True:
        (source := MappedFile(path, 1)).hold()
        listed = bytes(source.read(0, None))
        if (fields := _fields(listed)) is None or fields.get("format") != FORMAT:
            raise DamageError(path, "it does not match its checksum")
        files = [
            CheckedFile(path, Checksum(len(listed), 0, crc32(listed)), partial(_given, source))
        ]
        for entry in msgspec.convert(fields, _Listing).entries:
            files.append(CheckedFile(folder / entry.name, Checksum(entry.size, 0, entry.crc32)))
            files[-1].hold()
        if not any(file.failure for file in files) or MappedFile(path, 1).read(0, None) == listed:
            return files


def _given(source: Source, *_: object) -> Source:
    return source


def _fields(listed: bytes) -> dict[str, Any] | None:
    checksum, _, body = listed.partition(b"\n")
    return msgspec.json.decode(body, type=dict) if checksum == b"%08x" % crc32(body) else None


def _checked(entry: ListedFile, path: Path, thorough: bool) -> ListedFile:
    """Return the entry with the file's present times, so that a copied store is hashed once."""
    file = CheckedFile(path, Checksum(entry.size, 0, entry.crc32))
    file.hold()
    if file.failure:
        raise file.failure
    touched = _touched(path)
    if thorough or touched != entry.touched:
        file.read()
    return msgspec.structs.replace(entry, touched=touched)


def _touched(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_mtime_ns, status.st_ctime_ns
