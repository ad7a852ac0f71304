"""Field memory's store on disk, shared by every process that opens the same folder."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path
from typing import Literal

import lmdb

from pipeline.core.errors import StoreError
from storage.files.hot import map_bytes


class LmdbTransaction:
    def __init__(self, transaction: lmdb.Transaction) -> None:
        self._transaction = transaction

    def get(self, key: bytes) -> bytes | None:
        value = self._transaction.get(key)
        return None if value is None else bytes(value)

    def put(self, key: bytes, value: bytes) -> None:
        self._transaction.put(key, value)

    def delete(self, key: bytes) -> None:
        self._transaction.delete(key)

    def scan(self, prefix: bytes) -> list[tuple[bytes, bytes]]:
        cursor = self._transaction.cursor()
        if not cursor.set_range(prefix):
            return []
        pairs = ((bytes(key), bytes(value)) for key, value in cursor)
        return list(takewhile(lambda pair: pair[0].startswith(prefix), pairs))


class LmdbFieldStore:
    """Each transaction opens the file under a file lock.

    That costs little at the rate of alerts, and leaves no handle to share between threads, to
    close, or to inherit by a fork. The kernel frees the lock of a process that dies.
    """

    writer_scope: Literal["distributed"] = "distributed"

    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder)
        self._file = self.folder / "routing.mdb"

    @property
    def exists(self) -> bool:
        return self._file.exists()

    @contextmanager
    def transaction(self) -> Iterator[LmdbTransaction]:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with (self.folder / "routing.lock").open("a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                with self._open() as environment, environment.begin(write=True) as transaction:
                    yield LmdbTransaction(transaction)
        except (lmdb.Error, OSError) as error:
            raise StoreError(f"cannot use the routing records in {self._file}: {error}") from error

    def _open(self) -> lmdb.Environment:
        size = map_bytes(self._file, write=True)
        return lmdb.open(str(self._file), subdir=False, lock=False, map_size=size, lib_version=0)
