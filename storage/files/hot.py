"""The hot tier: LMDB, with a checksum on every entry, since LMDB has none of its own.

Entry:  key -> crc32 of key and value, u32 little-endian | value
"""

import mmap
import os
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import lmdb
import lmdb.verify
from zlib_ng.zlib_ng import crc32

from storage.types.errors import DamageError, DiskError, MissingFileError

# Address space only; growing a map would break the other processes' transactions.
_MAP_BYTES = 64 * 2**30
_QUICK_CHECK_BYTES = 512 * 2**10  # a larger file's pages are walked only by `verify`
_COMMIT = b"commit"
_DAMAGE = (
    lmdb.CorruptedError,
    lmdb.InvalidError,
    lmdb.PageNotFoundError,
    lmdb.VersionMismatchError,
    lmdb.IncompatibleError,
    lmdb.BadTxnError,
)

Changes = dict[bytes, bytes | None]  # None deletes


class Entries:
    """One transaction's view of the entries."""

    def __init__(self, path: Path, transaction: lmdb.Transaction) -> None:
        self.path = path
        self.changes: Changes = {}
        self._transaction = transaction

    def _checked(self, key: bytes | memoryview, stored: bytes | memoryview) -> bytes:
        value = bytes(stored[4:])
        if stored[:4] != crc32(value, crc32(key)).to_bytes(4, "little"):
            raise DamageError(self.path, f"the entry {key[:40]!r} fails its checksum")
        return value

    def get(self, key: bytes) -> bytes | None:
        cursor = self._transaction.cursor()
        if cursor.set_range(key):
            value = self._checked(*cursor.item())
            if cursor.key() == key:
                return value
            more = cursor.prev()
        else:
            more = cursor.last()
        # A search misled by a damaged key ends beside it, so sound neighbours prove absence.
        if more:
            self._checked(*cursor.item())
        return None

    def require(self, key: bytes) -> bytes:
        value = self.get(key)
        if value is None:
            raise DamageError(self.path, f"the entry {key!r} is missing")
        return value

    def items(self, prefix: bytes, start: bytes = b"") -> Iterator[tuple[bytes, bytes]]:
        """Yield the entries under a prefix in order, from `start`, with the prefix cut off."""
        self.get(prefix + start or b"\0")
        cursor = self._transaction.cursor()
        if cursor.set_range(prefix + start):
            for key, stored in cursor:
                value = self._checked(key, stored)
                if key[: len(prefix)] != prefix:
                    return
                yield bytes(key[len(prefix) :]), value

    def contents(self) -> Iterator[tuple[bytes, bytes]]:
        """Yield all entries but the one that belongs to this very file."""
        return (item for item in self.items(b"") if item[0] != _COMMIT)

    def last(self, prefix: bytes) -> tuple[bytes, bytes] | None:
        cursor = self._transaction.cursor()
        if not (cursor.prev() if cursor.set_range(prefix + b"\xff" * 9) else cursor.last()):
            return None
        key, stored = map(bytes, cursor.item())
        value = self._checked(key, stored)
        return (key[len(prefix) :], value) if key.startswith(prefix) else None

    def put(self, key: bytes, value: bytes) -> None:
        self._transaction.put(key, crc32(value, crc32(key)).to_bytes(4, "little") + value)
        if key != _COMMIT:
            self.changes[key] = value

    def delete(self, key: bytes) -> None:
        if self._transaction.delete(key):
            self.changes[key] = None


@contextmanager
def _translated(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise DamageError(path, f"LMDB reports {error}") from error
    except lmdb.Error as error:
        raise DiskError(f"Cannot use {path}: {error}. Earlier commits are safe.") from error


class Hot:
    """A handle on one LMDB file. A process may open a file only once, so handles share it."""

    def __init__(self, path: Path, *, create: bool = False) -> None:
        self.path = path
        self.pid = os.getpid()
        with _opening, _translated(path):
            _close_unused()
            if not create and not (path.exists() and path.stat().st_size):
                raise MissingFileError(path, "the file is missing or empty")
            shared = _shared.get(_identity(path)) if path.exists() else None
            if shared is None:
                shared = _Shared(_open(path, create), self.pid, weakref.WeakSet())
                _shared[_identity(path)] = shared
            shared.users.add(self)
        self._environment = shared.environment
        # LMDB's first pages have no checksum, and a damaged one can lead to an earlier commit.
        with _translated(path), self._environment.begin() as transaction:
            marked = Entries(path, transaction).get(_COMMIT)
            if marked and int.from_bytes(marked) != transaction.id():
                raise DamageError(path, "its first pages do not lead to its last commit")

    @contextmanager
    def read(self) -> Iterator[Entries]:
        with _translated(self.path), self._environment.begin() as transaction:
            yield Entries(self.path, transaction)

    @contextmanager
    def write(self) -> Iterator[Entries]:
        """Commit and sync all changes on leaving, or none."""
        with _translated(self.path), self._environment.begin(write=True) as transaction:
            entries = Entries(self.path, transaction)
            yield entries
            entries.put(_COMMIT, transaction.id().to_bytes(8))

    def clear_dead_readers(self) -> None:
        """Release the pages that killed readers still pin."""
        self._environment.reader_check()


class _Shared(NamedTuple):
    environment: lmdb.Environment
    pid: int
    users: weakref.WeakSet[Hot]


_shared: dict[tuple[int, int], _Shared] = {}
_opening = threading.Lock()


def _identity(path: Path) -> tuple[int, int]:
    found = path.stat()
    return found.st_dev, found.st_ino


def _close_unused() -> None:
    """Close the files that nobody uses, and those inherited by a fork, which nobody may."""
    for identity, shared in list(_shared.items()):
        if not shared.users or shared.pid != os.getpid():
            _shared.pop(identity).environment.close()


def check_pages(path: Path) -> None:
    """Walk LMDB's pages without LMDB, which a damaged page can crash.

    The walk needs the file at rest, so it finds nothing if a commit lands meanwhile.
    """

    def first_pages() -> bytes:
        with path.open("rb") as file:
            return file.read(2 * mmap.PAGESIZE)

    if not path.exists():
        raise MissingFileError(path)
    try:
        before = first_pages()
        try:
            findings = lmdb.verify.verify(str(path), subdir=False)  # type: ignore[no-untyped-call]
        except lmdb.verify.VerifyError as error:
            findings = [str(error)]
        if findings and first_pages() == before:
            raise DamageError(path, f"LMDB's pages are unsound ({findings[0]})")
    except OSError as error:
        raise DiskError(f"Cannot read {path}: {error.strerror}.") from error


def _open(path: Path, create: bool) -> lmdb.Environment:
    if not create and path.stat().st_size <= _QUICK_CHECK_BYTES:
        check_pages(path)
    writable = create or os.access(path, os.W_OK)
    environment = lmdb.open(
        str(path),
        subdir=False,
        map_size=_MAP_BYTES,
        max_readers=512,
        max_spare_txns=0,
        readonly=not writable,
        lock=writable or os.access(f"{path}-lock", os.W_OK),
        mode=0o666,
        lib_version=0,
    )
    # LMDB would answer a read past the end of the file with SIGBUS.
    used = (environment.info()["last_pgno"] + 1) * environment.stat()["psize"]
    if path.stat().st_size < used:
        environment.close()
        raise DamageError(path, "it is cut short")
    return environment
