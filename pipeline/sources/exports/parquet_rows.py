"""Parquet files, read a few megabytes at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pipeline.sources.exports.columns import Dataset, layout_of
from pipeline.sources.exports.coverage import Coverage
from pipeline.sources.exports.rows import Rows, read_rows
from pipeline.sources.exports.spellings import LocaleHints
from pipeline.sources.exports.tools import FLOAT_VALUE
from pipeline.sources.files.lines import Problem
from pipeline.sources.limits import MAX_RECORD_BYTES, TOO_LARGE, UnreadableError

_PIECE_BYTES = 2 << 20
_PIECE_ROWS = 16_384
_FAILURES = (pa.ArrowException, OSError, UnicodeError)


class ParquetTable:
    """One file. It is open only while it is being read, since an export has thousands."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            with self._opened() as file:
                names = tuple(file.schema_arrow.names)
                if any(
                    c.name == "value" and pa.types.is_floating(c.type) for c in file.schema_arrow
                ):
                    names += (FLOAT_VALUE,)
                self.row_count: int = file.metadata.num_rows
                groups = map(file.metadata.row_group, range(file.num_row_groups))
                sizes = [group.total_byte_size / max(group.num_rows, 1) for group in groups]
        except _FAILURES as error:
            raise _damaged(error) from error
        layout = layout_of(names)
        if layout is None:
            listed = ", ".join(names)[:200]
            raise UnreadableError(f"no blocks, transactions, receipts or logs in columns {listed}")
        self.layout = layout
        row_bytes = max([1, *sizes])
        if row_bytes > MAX_RECORD_BYTES:
            raise UnreadableError(TOO_LARGE)
        self._piece_rows = int(np.clip(_PIECE_BYTES // row_bytes, 1, _PIECE_ROWS))

    @contextmanager
    def _opened(self) -> Iterator[pq.ParquetFile]:
        # Python opens it, since Arrow takes only names that are UTF-8.
        with self._path.open("rb") as file:
            yield pq.ParquetFile(
                file, buffer_size=1 << 18, pre_buffer=False, page_checksum_verification=True
            )

    def _pieces(self, names: list[str], rows: int) -> Iterator[pa.RecordBatch]:
        with self._opened() as file:
            yield from file.iter_batches(rows, columns=names, use_threads=False)

    def ordered_span(self, coverage: Coverage) -> tuple[int, int] | None:
        """Give the first and last height if the rows are in block order, as cryo's are."""
        layout = self.layout
        names = {field.name: name for field, name in layout.columns}
        wanted = (
            ["block_number", "log_index"] if layout.dataset is Dataset.LOGS else ["block_number"]
        )
        if not self.row_count or not set(wanted) <= set(names):
            return None
        first, last = -1, 0
        try:
            for piece in self._pieces([names[name] for name in wanted], 1 << 16):
                if any(c.null_count or not pa.types.is_integer(c.type) for c in piece.columns):
                    return None
                heights, *indices = (piece[names[n]].cast(pa.int64()).to_numpy() for n in wanted)
                if (np.diff(heights, prepend=last) < 0).any():
                    return None
                first, last = int(heights[0]) if first < 0 else first, int(heights[-1])
                if indices:
                    coverage.see(heights, indices[0])
        except _FAILURES:
            return None
        return (first, last) if first >= 0 else None

    def rows(self) -> Iterator[Rows | Problem]:
        """Read every row; a row's number stands for its line."""
        layout = self.layout
        names, hints, line = [name for _, name in layout.columns], LocaleHints(), 1
        try:
            for piece in self._pieces(names, self._piece_rows):
                piece.validate(full=True)
                lines = np.arange(line, line + len(piece))
                yield from read_rows(layout, {name: piece[name] for name in names}, lines, hints)
                line += len(piece)
        except (*_FAILURES, KeyError) as error:
            raise _damaged(error, line) from error


def _damaged(error: Exception, line: int | None = None) -> UnreadableError:
    return UnreadableError(f"the Parquet file is damaged or cut off ({error!s:.200})", line)
