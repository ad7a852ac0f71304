"""The hot tier: LMDB, with a checksum on every entry, since LMDB has none of its own.

Entry:  key -> crc32 of key and value, u32 little-endian | value
"""

import mmap
import os
import resource
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import lmdb
import lmdb.verify
from zlib_ng.zlib_ng import crc32

from storage.files.hot_pages import check_headers
from storage.types.errors import DamageError, DiskError, MissingFileError

# Address space only, and so much that a map never has to grow.
_MAP_BYTES = 64 * 2**30
# Where address space is limited, a map is its file and this much more, and grows with it.
_ROOM_TO_READ, _ROOM_TO_WRITE = 32 * 2**20, 512 * 2**20
_QUICK_CHECK_BYTES = 512 * 2**10  # of a larger file's pages, only the headers are checked
COMMIT = b"commit"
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
        return (item for item in self.items(b"") if item[0] != COMMIT)

    def last(self, prefix: bytes) -> tuple[bytes, bytes] | None:
        cursor = self._transaction.cursor()
        if not (cursor.prev() if cursor.set_range(prefix + b"\xff" * 9) else cursor.last()):
            return None
        key, stored = map(bytes, cursor.item())
        value = self._checked(key, stored)
        return (key[len(prefix) :], value) if key.startswith(prefix) else None

    def put(self, key: bytes, value: bytes) -> None:
        self._transaction.put(key, crc32(value, crc32(key)).to_bytes(4, "little") + value)
        if key != COMMIT:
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
        short = _is_limited() and isinstance(error, lmdb.MapFullError | lmdb.MemoryError)
        advice = " Raise the limit on address space, `ulimit -v`." * short
        raise DiskError(f"Cannot use {path}: {error}. Earlier commits are safe.{advice}") from error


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
                shared = _Shared(_open(path, create), self.pid)
                _shared[_identity(path)] = shared
            shared.users.add(self)
        self._shared = shared
        # LMDB's first pages have no checksum, and a damaged one can lead to an earlier commit.
        with _translated(path), self._shared.begin() as transaction:
            marked = Entries(path, transaction).get(COMMIT)
            if marked and int.from_bytes(marked) != transaction.id():
                raise DamageError(path, "its first pages do not lead to its last commit")

    @property
    def size(self) -> int:
        return self.path.stat().st_size

    @contextmanager
    def read(self) -> Iterator[Entries]:
        with _translated(self.path), self._shared.begin() as transaction:
            yield Entries(self.path, transaction)

    @contextmanager
    def write(self) -> Iterator[Entries]:
        """Commit and sync all changes on leaving, or none."""
        with _translated(self.path), self._shared.begin(write=True) as transaction:
            entries = Entries(self.path, transaction)
            yield entries
            entries.put(COMMIT, transaction.id().to_bytes(8))

    def clear_dead_readers(self) -> None:
        """Release the pages that killed readers still pin."""
        self._shared.environment.reader_check()


def _is_limited() -> bool:
    return resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY


def map_bytes(path: Path, *, write: bool) -> int:
    """Say how much address space to give an LMDB file."""
    if not _is_limited():
        return _MAP_BYTES
    size = path.stat().st_size if path.exists() else 0
    return size + (_ROOM_TO_WRITE if write else _ROOM_TO_READ)


@dataclass
class _Shared:
    environment: lmdb.Environment
    pid: int
    users: weakref.WeakSet[Hot] = field(default_factory=weakref.WeakSet)
    lock: threading.Lock = field(default_factory=threading.Lock)
    transactions: list[None] = field(default_factory=list)  # one for each that is open

    @contextmanager
    def begin(self, *, write: bool = False) -> Iterator[lmdb.Transaction]:
        with self.lock:
            if _is_limited() and not self.transactions:  # a new map would end them
                self._make_room(_ROOM_TO_WRITE if write else _ROOM_TO_READ)
            self.transactions.append(None)
        try:
            with self.environment.begin(write=write) as transaction:
                yield transaction
        finally:
            self.transactions.pop()

    def _make_room(self, room: int) -> None:
        info = self.environment.info()
        used = (info["last_pgno"] + 1) * mmap.PAGESIZE
        while info["map_size"] < used + room // 2:
            # A map that fails closes the file for good, and the rest of the process needs room too.
            if _can_reserve(2 * room):
                self.environment.set_mapsize(used + room)
                return
            if (room := room // 2) < _ROOM_TO_READ // 8:
                return


def _can_reserve(size: int) -> bool:
    try:
        mmap.mmap(-1, size, mmap.MAP_PRIVATE, prot=0).close()
    except OSError:
        return False
    return True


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
        map_size=map_bytes(path, write=False),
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
    if path.stat().st_size > _QUICK_CHECK_BYTES:
        try:
            with environment.begin() as transaction:
                check_headers(path, transaction.id())
        except BaseException:
            environment.close()
            raise
    return environment
