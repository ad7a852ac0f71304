"""Cold files that have left the owner's disk.

A short note takes the file's place and name, so merging, pruning and recovery treat it as they
treat the file. It names the object, from which reads then come.
"""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from storage.bucket.ledger import Files
from storage.bucket.manifests import Piece, chunks_of
from storage.bucket.objects import Bucket
from storage.files.disk import Disk
from storage.files.source import Checksum, MappedFile, Source, map_file
from storage.read.layout import AWAY, needs_bucket
from storage.read.shard import Shard
from storage.types.errors import DamageError

_NOTE = b"This file is in the bucket, as "


def _leave_note(disk: Disk, root: Path, path: Path, piece: Piece) -> None:
    if not (root / AWAY).exists():
        disk.put(root / AWAY, [], tag=f".{path.name}")
    disk.put(path, [_NOTE, piece.name.encode()], tag=".note")


def send_away(disk: Disk, shard: Shard, published: Files, keep_bytes: int) -> None:
    """Replace a shard's oldest published Parquet files by notes, until `keep_bytes` are left."""
    root, snapshot, sent = shard.cold.parent, shard.snapshot(), False
    for part in sorted(snapshot.parts(), key=lambda part: (-part.newest, -part.number)):
        path = shard.part_path(part)
        with suppress(FileNotFoundError):  # that is damage, and a reader's to report
            if path.stat().st_size == part.checksum.size:
                keep_bytes -= part.checksum.size
                if keep_bytes < 0 and (pieces := published.get(str(path.relative_to(root)))):
                    _leave_note(disk, root, path, pieces[0])
                    sent = True
    if sent:
        shard.release()


def left_in_bucket(disk: Disk, root: Path, files: Files) -> Files:
    """Spare a takeover the Parquet files, by leaving notes for them; give the other files."""
    rest = {}
    for name, pieces in files.items():
        if name.endswith(".parquet") and (root / name).resolve().is_relative_to(root):
            _leave_note(disk, root, root / name, pieces[0])
        else:
            rest[name] = pieces
    return rest


def bring_back(disk: Disk, root: Path, bucket: Bucket | None) -> None:
    """Replace each note by its file, if the bucket still has that. No writer may be running."""
    if not (root / AWAY).exists():
        return
    if not bucket:
        raise needs_bucket(root)
    sizes = bucket.sizes("shards")
    for path in root.glob("cold/**/*.parquet"):
        if (name := object_named(path)) in sizes:
            disk.put(path, chunks_of(bucket, Piece(name, Checksum(sizes[name], 0, 0))))
    disk.remove(root / AWAY)


def object_named(path: Path) -> str:
    """Give the name in a note, or nothing for any other file."""
    data = memoryview(map_file(path, 0)).cast("B")
    return bytes(data[len(_NOTE) :]).decode(errors="replace") if data[: len(_NOTE)] == _NOTE else ""


class FileOrNote:
    """A `Source` for a Parquet file of the folder's own copy."""

    def __init__(self, path: Path, checksum: Checksum, remote: Callable[[Piece], Source]) -> None:
        self._path, self._checksum, self._remote = path, checksum, remote
        self._source: Source = MappedFile(path, checksum.size)

    def hold(self) -> None:
        try:
            self._source.hold()
        except DamageError:
            if not (name := object_named(self._path)):
                raise
            self._source = self._remote(Piece(name, self._checksum))

    def read(self, start: int, stop: int | None) -> memoryview:
        self.hold()
        return self._source.read(start, stop)
