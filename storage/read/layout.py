"""`store.json`: a store's format and layout. It is written last, so a store is whole."""

import fcntl
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from zlib_ng.zlib_ng import crc32

from storage.files.disk import Disk, writing
from storage.files.hot import Hot
from storage.files.manifest import Catalog, Head, load_head, save
from storage.read.shard import shard_folder
from storage.types.errors import DamageError, DiskError, IncompatibleStoreError

FORMAT_VERSION = 2
MOST_SHARDS = 256
JOURNAL_FILE = "journal.mdb"
AWAY = "cold/in-bucket"  # an empty file, there once a Parquet file has left this disk
BACKUP_MARKER = "backup.json"  # in a backup's folder, in place of `store.json`
RESTORING = "restoring"  # an empty file, there until a restore is done


class StoreLayout(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    id: str
    shards: int
    spread: int
    checksum: int = 0

    def with_checksum(self) -> "StoreLayout":
        version = f" {self.format_version}" if self.format_version > 1 else ""
        checksum = crc32(f"{self.id} {self.shards} {self.spread}{version}".encode())
        return msgspec.structs.replace(self, checksum=checksum)


class _Versioned(msgspec.Struct):
    format_version: int


def requested_layout(shards: int | None, spread: int | None) -> StoreLayout:
    spread = 1 if spread is None else spread
    shards = spread if shards is None else shards
    if not 1 <= spread <= shards <= MOST_SHARDS:
        raise IncompatibleStoreError(
            f"shards = {shards} and spread = {spread} cannot be: "
            f"spread must be from 1 to shards, and shards at most {MOST_SHARDS}."
        )
    return StoreLayout(id=str(uuid.uuid4()), shards=shards, spread=spread).with_checksum()


def needs_bucket(root: Path) -> IncompatibleStoreError:
    return IncompatibleStoreError(
        f"{root} keeps some of its files only in a bucket. "
        "Name it in store.bucket or GOLEM_STORE_BUCKET."
    )


def layout_stamp(root: Path) -> tuple[int, int] | None:
    """Tell one store from another that later takes its place."""
    try:
        found = (root / "store.json").stat()
    except OSError:
        return None
    return found.st_ino, found.st_mtime_ns


def read_layout(root: Path) -> StoreLayout | None:
    path = root / "store.json"
    # The views come after the layout, so they must be looked for before it.
    used = os.path.exists(root / "cold" / "views.sql")  # noqa: PTH110 (never raises)
    try:
        text = path.read_bytes()
    except FileNotFoundError:
        # A writer would take the backup's files for a crash's leftovers, and delete them.
        if (root / BACKUP_MARKER).exists():
            raise IncompatibleStoreError(
                f"{root} is a backup, not a store. Nothing was changed. "
                "Give it to `golem restore`, with another data directory."
            ) from None
        if used:
            raise DamageError(path, "the file is missing") from None
        return None
    except OSError as error:
        raise DiskError(f"Cannot read {path}: {error.strerror}.") from error
    return parse_layout(text, str(path))


def parse_layout(text: bytes, where: str) -> StoreLayout:
    path = Path(where)
    try:
        version = msgspec.json.decode(text, type=_Versioned).format_version
        if version > FORMAT_VERSION:
            raise IncompatibleStoreError(
                f"{where} has format {version}, and this Golem knows formats up to "
                f"{FORMAT_VERSION}. Nothing was changed. Upgrade Golem to open it."
            )
        layout = msgspec.json.decode(text, type=StoreLayout)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise DamageError(path, str(error)) from error
    if layout != layout.with_checksum() or version < 1:
        raise DamageError(path, "it fails its checksum")
    return layout


@contextmanager
def alone_in(root: Path) -> Iterator[None]:
    with writing(root):
        folder = os.open(root, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


def layout_text(layout: StoreLayout) -> bytes:
    return msgspec.json.format(msgspec.json.encode(layout)) + b"\n"


def write_layout(root: Path, disk: Disk, layout: StoreLayout) -> None:
    disk.put(root / "store.json", [layout_text(layout)])


def raise_format(root: Path, disk: Disk) -> None:
    with alone_in(root):
        if (layout := read_layout(root)) and layout.format_version < FORMAT_VERSION:
            raised = msgspec.structs.replace(layout, format_version=FORMAT_VERSION)
            write_layout(root, disk, raised.with_checksum())


def create_store(root: Path, disk: Disk, layout: StoreLayout, encoder_version: int) -> None:
    """Make an empty store, unless another process gets there first."""
    disk.make_folder(root)
    with alone_in(root):
        if read_layout(root):
            return
        if (root / RESTORING).exists():
            raise IncompatibleStoreError(f"A restore into {root} was cut short. Run it again.")
        for number in range(layout.shards):
            _create_shard(root, disk, number, encoder_version)
        with writing(root):
            Hot(root / JOURNAL_FILE, create=True)
            disk.sync(root / JOURNAL_FILE)
        write_layout(root, disk, layout)


def _create_shard(root: Path, disk: Disk, number: int, encoder_version: int) -> None:
    folder = shard_folder(root, number)
    disk.make_folder(folder)
    with writing(folder):
        with Hot(folder / "hot.mdb", create=True).write() as entries:
            if entries.get(b"head") and load_head(entries).next_frame:
                raise DamageError(root / "store.json", "the file is missing")
            save(entries, Head(encoder_version=encoder_version), Catalog())
        disk.sync(folder)
