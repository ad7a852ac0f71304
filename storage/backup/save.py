"""Taking a backup beside running writers: one commit of each shard, then the journal."""

import fcntl
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from zlib_ng.zlib_ng import crc32

from storage.backup.folder import Backup, BackupFolder, Contents, Piece
from storage.files.checked import CheckedFile, Checksum
from storage.files.faults import crash_point
from storage.files.hot import Hot
from storage.files.journal import last_entry
from storage.files.manifest import CATALOG, Catalog, decode, encode
from storage.files.warm import WarmFile
from storage.read.duplicates import supersessions_of
from storage.read.export import Listed, Manifest, export
from storage.read.layout import JOURNAL_FILE, read_layout
from storage.read.reader import StoreReader
from storage.types.errors import DamageError, StorageError

Extras = Callable[[], Mapping[str, bytes]]


def back_up(
    store: StoreReader, path: Path, extras: Extras = dict, *, check: bool = False
) -> Backup:
    """Copy what the folder lacks. `check` reads what it has, too, and replaces what is damaged."""
    path = path.resolve()
    if path.is_relative_to(store.path):
        raise StorageError(f"{path} is inside the store. Name a folder elsewhere.")
    store.disk.make_folder(path)
    folder = BackupFolder(path, store.disk)
    with folder.locked(fcntl.LOCK_EX):
        contents, files = _capture(store, extras)
        folder.claim(contents.layout.id)
        number, earlier = folder.newest(), {}
        with suppress(DamageError):  # then the warm logs are copied whole
            if number:
                earlier = (last := folder.read(number)).files
                if any(map(int.__lt__, _progress(contents), _progress(last))):
                    raise StorageError(
                        f"{path} holds newer rows or labels than this store. Nothing was changed. "
                        "Restore from it, or name a new folder."
                    )
        copier = _Copier(store.path, folder, check)
        for shard, listed in zip(contents.shards, files, strict=True):
            for file in listed:
                name = file.name.as_posix()
                if file.checksum:
                    contents.files[name] = [copier.whole(file, file.checksum)]
                else:
                    contents.files[name] = copier.log(file, shard, earlier.get(name, []))
        crash_point("backup.files_written")
        folder.publish(number + 1, contents)
        return folder.summary(number + 1, contents, copier.copied)


def _progress(contents: Contents) -> list[int]:
    """Give counts that never fall in one store, but are lower in an older copy of it."""
    return [last_entry(contents.journal.entries), *(each.head.next_seq for each in contents.shards)]


def _capture(store: StoreReader, extras: Extras) -> tuple[Contents, list[list[Listed]]]:
    """The order matters: no follower may be ahead of the rows, and no shard of the journal."""
    started, own = time.time(), dict(extras())
    exported = [export(shard) for shard in store.open_shards()]
    if not (layout := read_layout(store.path)):
        raise StorageError(f"There is no store in {store.path}.")
    with Hot(store.path / JOURNAL_FILE).read() as entries:
        journal = Manifest(dict(entries.contents()))
    shards = [manifest for manifest, _ in exported]
    _forget_later_rows(shards)
    contents = Contents(
        time=started, layout=layout, shards=shards, journal=journal, files={}, extras=own
    )
    return contents, [files for _, files in exported]


def _forget_later_rows(shards: Sequence[Manifest]) -> None:
    """A shard may hide a row that another got after its turn. That number will go to a new row."""
    ends = np.array([shard.head.next_seq for shard in shards])
    for shard in shards:
        catalog = decode(shard.entries[CATALOG], Catalog)
        held = supersessions_of(catalog)
        if (later := held[:, 3] >= ends[held[:, 2]]).any():
            catalog.supersessions = held[~later].tobytes()
            shard.entries[CATALOG] = encode(catalog)


class _Copier:
    """Checks every byte that it copies, so that a damaged store cannot replace a good backup."""

    def __init__(self, root: Path, folder: BackupFolder, check: bool) -> None:
        self._root, self._folder, self._check = root, folder, check
        self.copied: list[Piece] = []

    def whole(self, file: Listed, checksum: Checksum) -> Piece:
        piece = Piece(_named(file.name, f"{checksum.crc32:08x}"), checksum)
        if not self._holds(piece):
            CheckedFile(self._root / file.name, checksum, lambda *_: file.source).read()
            self._put(piece, file.source.read(0, file.size))
        return piece

    def log(self, file: Listed, shard: Manifest, earlier: Sequence[Piece]) -> list[Piece]:
        """Keep the earlier pieces that still begin the log, and add the rest as one."""
        [segment] = (each for each in shard.head.segments if each.number == int(file.name.stem))
        (warm := WarmFile(self._root / file.name, lambda *_: file.source)).reach(file.size)
        for frame in warm.frames(segment):
            for name in frame.header.sections:
                frame.section(name)
        pieces, rest = [], file.source.read(0, file.size)
        for piece in earlier:
            size = piece.checksum.size
            if crc32(rest[:size]) != piece.checksum.crc32 or not self._holds(piece):
                break
            pieces.append(piece)
            rest = rest[size:]
        if rest:
            checksum = Checksum(len(rest), 0, crc32(rest))
            tag = f"{file.size - len(rest)}-{checksum.crc32:08x}"
            pieces.append(Piece(_named(file.name, tag), checksum))
            self._put(pieces[-1], rest)
        return pieces

    def _holds(self, piece: Piece) -> bool:
        try:
            if self._check:
                self._folder.checked(piece)
            return (self._folder.path / piece.name).stat().st_size == piece.checksum.size
        except (DamageError, FileNotFoundError):
            return False

    def _put(self, piece: Piece, data: memoryview) -> None:
        self._folder.disk.put(self._folder.path / piece.name, [data])
        self.copied.append(piece)


def _named(path: Path, tag: str) -> str:
    return path.with_stem(f"{path.stem}.{tag}").as_posix()
