"""The files of a shard that its next manifest must name."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from zlib_ng.zlib_ng import crc32

from storage.bucket.away import object_named
from storage.bucket.ledger import Files, Ledger, Log, Upload
from storage.bucket.manifests import Piece
from storage.files.checked import CheckedFile
from storage.files.cold import ColdFile
from storage.index.file_set import export_files
from storage.read.shard import Shard, Snapshot
from storage.types.errors import DamageError

Listing = dict[str, Upload | None]  # None for a file that the bucket has


def store_path(shard: Shard, path: Path) -> str:
    return str(path)[len(str(shard.cold.parent)) :].lstrip("/")


def index_files(shard: Shard, ledger: Ledger, *, last: bool) -> Listing:
    """List the look-alike index. Readers make up for one that is behind the rows.

    So a folder stays as the bucket has it if it is damaged here, and until its large files have
    arrived, unless this is the owner's `last` round.
    """
    listing: Listing = {}
    for folder in (shard.path / "index" / "postings", shard.path / "index" / "vectors"):
        prefix, waiting = store_path(shard, folder), ledger.ahead.folders.pop(folder, None)
        try:
            # What was begun is published first, or an index that changes often never would be.
            files = waiting if waiting and not last else export_files(folder)
            fresh = dict(_unless_held(shard, ledger, files))
            for file in filter(None, fresh.values()):
                file.read()
            if last or ledger.ahead.send({name: file for name, file in fresh.items() if file}):
                listing |= fresh
                continue
            ledger.ahead.folders[folder] = files
        except DamageError:
            pass
        listing |= {name: None for name in ledger.files if name.startswith(prefix)}
    return listing


def row_files(snapshot: Snapshot, ledger: Ledger) -> Listing:
    """List all that the hot entries name. Files on pages are opened only if they must be sent."""
    shard = snapshot.shard
    listing: Listing = dict(_unless_held(shard, ledger, snapshot.named_files()))
    for part in (part for page in snapshot.pages.values() for part in page.parts()):
        name = store_path(shard, shard.part_path(part))
        listing[name] = None if ledger.holds(name, part.checksum) else shard.part_file(part)
    for name, file in listing.items():
        # A file that has left the disk must keep the object that its note names.
        if isinstance(file, ColdFile) and (noted := object_named(file.path)):
            listing[name] = Piece(noted, file.checksum)
    for segment in snapshot.head.segments:
        warm, frames = snapshot.warm[segment.number], snapshot.frames(segment)
        listing[store_path(shard, warm.path)] = Log(warm.source.read(0, segment.end), frames)
    return listing


def _unless_held(
    shard: Shard, ledger: Ledger, files: list[CheckedFile]
) -> Iterator[tuple[str, CheckedFile | None]]:
    for file in files:
        name = store_path(shard, file.path)
        yield name, None if ledger.holds(name, file.checksum) else file


def rewritten_logs(snapshot: Snapshot, files: Files) -> Iterator[str]:
    """Name the warm logs that no longer begin as the bucket's do, as after a repair."""
    for segment in snapshot.head.segments:
        warm = snapshot.warm[segment.number]
        with suppress(DamageError):  # raised again by the upload
            name, rest = store_path(snapshot.shard, warm.path), warm.source.read(0, segment.end)
            for piece in files.get(name, ()):
                if crc32(rest[: piece.checksum.size]) != piece.checksum.crc32:
                    yield name
                    break
                rest = rest[piece.checksum.size :]
