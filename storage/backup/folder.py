"""A backup's folder, which like a bucket holds only objects that are written once.

`backup.json` says whose it is, and the highest-numbered file in `manifests` is the backup. The
objects have the store's own paths with their checksums in their names, since a restored store
gives its next files numbers that the original may have used too.

Manifest:  crc32 u32 little-endian | size u64 | Zstd of `Contents` in MessagePack
"""

import fcntl
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import pyarrow as pa
from zlib_ng.zlib_ng import crc32

from storage.files.checked import CheckedFile, Checksum
from storage.files.disk import UNFINISHED, Disk, writing
from storage.read.export import Manifest
from storage.read.layout import BACKUP_MARKER, FORMAT_VERSION, StoreLayout
from storage.types.errors import DamageError, IncompatibleStoreError, StorageError

_PREFIX = struct.Struct("<IQ")


class Piece(msgspec.Struct, frozen=True):
    """An object: a whole file, or the stretch by which a warm log had grown."""

    name: str
    checksum: Checksum


class Contents(msgspec.Struct, kw_only=True):
    time: float
    layout: StoreLayout
    shards: list[Manifest]
    journal: Manifest
    files: dict[str, list[Piece]]  # by their paths in the store
    extras: dict[str, bytes]  # the program's own small files

    @property
    def pieces(self) -> list[Piece]:
        return [piece for pieces in self.files.values() for piece in pieces]


class Backup(msgspec.Struct, frozen=True, kw_only=True):
    """What a backup holds, and how much of it this call copied."""

    folder: str
    number: int
    time: int  # when it was taken, in Unix seconds
    transactions: int
    files: int
    bytes: int
    copied_files: int
    copied_bytes: int


class _Marker(msgspec.Struct):
    store: str
    format_version: int = FORMAT_VERSION


class BackupFolder:
    def __init__(self, path: Path, disk: Disk) -> None:
        self.path = path
        self.disk = disk

    @contextmanager
    def locked(self, how: int) -> Iterator[None]:
        with writing(self.path):
            folder = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.flock(folder, how)
            yield
        finally:
            fcntl.flock(folder, fcntl.LOCK_UN)
            os.close(folder)

    def owner(self) -> str | None:
        """Give the id of the store whose backup this is."""
        if not (path := self.path / BACKUP_MARKER).exists():
            return None
        try:
            marker = msgspec.json.decode(path.read_bytes(), type=_Marker)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise damaged(DamageError(path, str(error))) from error
        if marker.format_version > FORMAT_VERSION:
            raise IncompatibleStoreError(f"A newer Golem wrote {self.path}. Upgrade to use it.")
        return marker.store

    def claim(self, store_id: str) -> None:
        """Refuse a folder with anything else in it, since a backup deletes what it outdates."""
        owner = self.owner()
        if owner is None:
            harmless = {"lost+found", BACKUP_MARKER + UNFINISHED}
            if {path.name for path in self.path.iterdir()} - harmless:
                raise StorageError(f"{self.path} is neither empty nor a backup. Name a new folder.")
            marker = msgspec.json.encode(_Marker(store_id))
            self.disk.put(self.path / BACKUP_MARKER, [marker, b"\n"])
        elif owner != store_id:
            raise StorageError(f"{self.path} is the backup of another store. Name a new folder.")

    def newest(self) -> int:
        """Give the last finished backup's number, or 0."""
        found = self.path.glob(f"manifests/{'[0-9]' * 8}.manifest")
        return max((int(path.stem) for path in found), default=0)

    def _manifest(self, number: int) -> Path:
        return self.path / "manifests" / f"{number:08}.manifest"

    def read(self, number: int) -> Contents:
        data = (path := self._manifest(number)).read_bytes()
        checksum, size = _PREFIX.unpack_from(data.ljust(_PREFIX.size, b"\xff"))
        if len(data) <= _PREFIX.size or crc32(data[4:]) != checksum:
            raise DamageError(path, "it fails its checksum")
        packed = pa.decompress(data[_PREFIX.size :], size, codec="zstd", asbytes=True)
        return msgspec.msgpack.decode(packed, type=Contents)

    def publish(self, number: int, contents: Contents) -> None:
        """Make these contents the backup, and only then delete what they do not list."""
        packed = msgspec.msgpack.encode(contents)
        body = len(packed).to_bytes(8, "little") + pa.compress(packed, "zstd", asbytes=True)
        with writing(self.path):  # a manifest may hold a key
            self._manifest(number).parent.mkdir(0o700, exist_ok=True)
            self.disk.sync(self.path)
        self.disk.put(self._manifest(number), [crc32(body).to_bytes(4, "little"), body])
        listed = {self._manifest(number), *(self.path / each.name for each in contents.pieces)}
        for name in ("manifests", "shards", "cold"):
            for path in list((self.path / name).rglob("*")):
                if path not in listed and path.is_file():
                    self.disk.remove(path)

    def checked(self, piece: Piece) -> memoryview:
        file = CheckedFile(self.path / piece.name, piece.checksum)
        file.read()
        return file.source.read(0, None)

    def summary(self, number: int, contents: Contents, copied: list[Piece]) -> Backup:
        chains = (chain for shard in contents.shards for chain in shard.head.chains.values())
        return Backup(
            folder=str(self.path),
            number=number,
            time=int(contents.time),
            transactions=sum(chain.transactions for chain in chains),
            files=len(contents.pieces),
            bytes=sum(piece.checksum.size for piece in contents.pieces),
            copied_files=len(copied),
            copied_bytes=sum(piece.checksum.size for piece in copied),
        )


def damaged(error: DamageError) -> StorageError:
    return StorageError(f"The backup's file {error.path} is damaged: {error.problem}.")
