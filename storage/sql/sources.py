"""How DuckDB reaches the tiers: never by a path of its own, and only through checksums."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import fsspec
import pyarrow as pa
import pyarrow.dataset as ds

from storage.checked import CheckedFile, CheckedReader
from storage.errors import StorageError

PROTOCOL = "golem"

# DuckDB passes on only the text of an error that it meets, so the error itself is noted here.
Failures = list[StorageError]


class _NotingReader(CheckedReader):
    def __init__(self, file: CheckedFile, failures: Failures) -> None:
        super().__init__(file)
        self._failures = failures

    def read(self, size: int = -1) -> bytes:
        try:
            return super().read(size)
        except StorageError as error:
            self._failures.append(error)
            raise


class ColdFiles(fsspec.AbstractFileSystem):  # type: ignore[misc]
    """A read-only file system that holds the cold files of some snapshots, and nothing else."""

    protocol = PROTOCOL
    cachable = False

    def __init__(self, failures: Failures) -> None:
        super().__init__()
        self._files: dict[str, CheckedFile] = {}
        self._failures = failures

    def add(self, file: CheckedFile) -> str:
        self._files[file.path.name] = file
        return f"{PROTOCOL}://{file.path.name}"

    def _file(self, path: str) -> CheckedFile:
        if file := self._files.get(self._strip_protocol(path)):
            return file
        raise FileNotFoundError(path)

    def _open(self, path: str, mode: str = "rb", **_: Any) -> io.RawIOBase:
        if mode != "rb":
            raise PermissionError("SQL cannot write to the store")
        return _NotingReader(self._file(path), self._failures)

    def info(self, path: str, **_: Any) -> dict[str, Any]:
        return {"name": path, "size": self._file(path).seal.size, "type": "file"}

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(0, UTC)


Reader = Callable[[Sequence[str]], Iterable[pa.Table]]


class LazyTable(ds.InMemoryDataset):  # type: ignore[misc]
    """A table that is read only when DuckDB scans it, and then only in the columns it asks for."""

    def __init__(self, schema: pa.Schema, read: Reader, failures: Failures) -> None:
        super().__init__(schema.empty_table())
        self._read = read
        self._failures = failures

    def scanner(self, columns: list[str] | None = None, filter: Any = None) -> ds.Scanner:
        wanted = self.schema.names if columns is None else columns
        # An expression does not list its columns, but it prints them.
        tested = "" if filter is None else str(filter)
        needed = [name for name in self.schema.names if name in wanted or name in tested]
        schema = pa.schema([self.schema.field(name) for name in needed or self.schema.names[:1]])
        batches = self._batches(schema.names)
        return ds.Scanner.from_batches(
            batches, schema=schema, columns=wanted, filter=filter, use_threads=False
        )

    def _batches(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        try:
            for table in self._read(columns):
                yield from table.to_batches()
        except StorageError as error:
            self._failures.append(error)
            raise
