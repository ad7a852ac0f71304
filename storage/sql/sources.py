"""How DuckDB reaches the tiers: never by a path of its own, and only through checksums."""

import io
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from types import SimpleNamespace
from typing import Any

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds

from storage.files.checked import CheckedFile, CheckedReader
from storage.read.shard import Snapshot
from storage.types.errors import StorageError
from storage.types.schema import numbers, schema_of
from storage.types.selection import Selection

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
        return {"name": path, "size": self._file(path).checksum.size, "type": "file"}

    def modified(self, path: str) -> datetime:
        return datetime.fromtimestamp(0, UTC)


class DirectTable(ds.InMemoryDataset):  # type: ignore[misc]
    """Warm rows, or a few of any tier, decompressed only as far as DuckDB's scan of them needs."""

    def __init__(
        self,
        table: str,
        schema: pa.Schema,
        sources: Sequence[tuple[Snapshot, Selection]],
        failures: Failures,
    ) -> None:
        super().__init__(schema.empty_table())
        self._table = table
        self._sources = sources
        self._failures = failures

    def scanner(self, columns: list[str] | None = None, filter: Any = None) -> SimpleNamespace:
        schema = schema_of(self._table, columns or self.schema.names)
        reader = pa.RecordBatchReader.from_batches(schema, self._batches(schema, filter))
        # All that DuckDB asks of a scanner. Arrow's own would run our code on its threads.
        return SimpleNamespace(to_reader=lambda: reader)

    def _batches(self, schema: pa.Schema, condition: Any) -> Iterator[pa.RecordBatch]:
        try:
            for snapshot, selection in self._sources:
                for rows in self._read(snapshot, selection, schema.names, condition):
                    yield from rows.to_batches()
        except StorageError as error:
            self._failures.append(error)
            raise

    def _read(
        self, snapshot: Snapshot, selection: Selection, columns: list[str], condition: Any
    ) -> Iterator[pa.Table]:
        table = self._table
        if condition is None:
            yield from snapshot.read(table, columns, selection)
            return
        # An expression does not list its columns, but it prints them.
        words = set(re.findall(r"\w+", str(condition)))
        tested = [name for name in self.schema.names if name in words or not name.isidentifier()]
        if selection.seqs is None and not set(columns) <= {*tested, "seq"}:
            tables = snapshot.read(table, [*tested, "seq"], selection)
            passing = (rows.filter(condition) for rows in tables)
            seqs = np.concatenate([np.empty(0, np.int64), *(numbers(t["seq"]) for t in passing)])
            selection = Selection(seqs=seqs)
        for rows in snapshot.read(table, [*columns, *tested], selection):
            yield rows.filter(condition).select(columns)
