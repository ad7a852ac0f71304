"""Making a store from a backup. `store.json` comes last, so half a restore is never a store."""

import fcntl
import shutil
from pathlib import Path

from storage.backup.folder import Backup, BackupFolder, Contents, damaged
from storage.files.disk import Disk, writing
from storage.files.faults import crash_point
from storage.read.layout import JOURNAL_FILE, RESTORING, alone_in, write_layout
from storage.read.shard import shard_folder
from storage.types.errors import DamageError, StorageError

_OF_A_STORE = ("store.json", JOURNAL_FILE, "shards", "cold")


def restore(path: Path, root: Path, disk: Disk) -> Backup:
    folder, root = BackupFolder(path.resolve(), disk), root.resolve()
    if root.is_relative_to(folder.path):
        raise StorageError(f"{root} is inside the backup. Name a data directory elsewhere.")
    if not (folder.owner() and folder.newest()):
        raise StorageError(f"{folder.path} holds no finished backup.")
    disk.make_folder(root)
    with folder.locked(fcntl.LOCK_SH), alone_in(root):
        try:
            contents = folder.read(number := folder.newest())
            _begin(root, disk, contents)
            _write(folder, contents, root)
        except DamageError as error:
            raise damaged(error) from error
        crash_point("restore.files_written")
        write_layout(root, disk, contents.layout)
        disk.remove(root / RESTORING)
    return folder.summary(number, contents, contents.pieces)


def _begin(root: Path, disk: Disk, contents: Contents) -> None:
    """Refuse any remains of a store, but clear away those of a restore that was cut short."""
    for name in (*contents.files, *contents.extras):
        if not (root / name).resolve().is_relative_to(root):
            raise StorageError(f"The backup names {name!r}, which is outside the data directory.")
    if (root / RESTORING).exists() and not (root / "store.json").exists():
        with writing(root):
            for name in ("shards", "cold"):
                if (root / name).exists():
                    shutil.rmtree(root / name)
        for name in (JOURNAL_FILE, f"{JOURNAL_FILE}-lock", *contents.extras):
            disk.remove(root / name)
    if any((root / name).exists() for name in (*_OF_A_STORE, *contents.extras)):
        raise StorageError(
            f"{root} holds a store, and a restore never overwrites one. "
            "Move it away, or name another data directory."
        )
    disk.put(root / RESTORING, [])


def _write(folder: BackupFolder, contents: Contents, root: Path) -> None:
    for name, pieces in contents.files.items():
        folder.disk.put(root / name, map(folder.checked, pieces))
    for name, data in contents.extras.items():
        folder.disk.put(root / name, [data])
        if name.endswith(".key"):
            with writing(root / name):
                (root / name).chmod(0o600)
    hot = {shard_folder(root, n) / "hot.mdb": each for n, each in enumerate(contents.shards)}
    for path, manifest in (hot | {root / JOURNAL_FILE: contents.journal}).items():
        folder.disk.make_folder(path.parent)
        manifest.restore(path)
        with writing(path):
            folder.disk.sync(path.parent)
