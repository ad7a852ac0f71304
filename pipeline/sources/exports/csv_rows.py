"""Delimited text, as exporters write it and as spreadsheets save it again."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from pipeline.core.sheets import splits_of
from pipeline.sources.exports.columns import Cell, Dataset, Layout, layout_of
from pipeline.sources.exports.rows import Rows, read_rows
from pipeline.sources.exports.spellings import LocaleHints
from pipeline.sources.files.lines import Lines, Problem, excerpt_of
from pipeline.sources.limits import MAX_RECORD_BYTES

_BLANKS = b",;|\t\r \x1a\x00"
_MAX_HEADER_BYTES = 1 << 16
_MAX_LINES_A_ROW = 200
_JSON_MEMBER = re.compile(rb'\s*"\w+"\s*:')
# Rows are read together, so that one with a plain date can settle those with a doubtful one.
_READ_BYTES = 2 << 20

Numbered = list[tuple[int, bytes]]


@dataclass(frozen=True)
class Header:
    delimiter: str
    names: tuple[str, ...]
    layout: Layout


def header_of(line: bytes) -> Header | None:
    if len(line) > _MAX_HEADER_BYTES or b"0x" in line or line.lstrip().startswith((b"{", b"[")):
        return None
    if _JSON_MEMBER.match(line):
        return None
    for delimiter, names in splits_of(line.decode(errors="replace").replace("\r", "")):
        if len(names) > 1 and (layout := layout_of(tuple(names))):
            return Header(delimiter, tuple(names), layout)
    return None


def _split(lines: Sequence[bytes], delimiter: str) -> list[str] | None:
    """Cut lines into the cells of one row; None if their quotes do not close."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_BYTES))
    texts = [line.decode(errors="replace").rstrip("\r") + "\n" for line in lines]
    # A closing line of our own shows a quote left open: it is swallowed.
    try:
        rows = list(csv.reader([*texts, "end"], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return None
    return rows[0] if rows[1:] == [["end"]] else None


class CsvReader:
    """Takes a file's lines in order. A new header may come at any point."""

    def __init__(self) -> None:
        self.header: Header | None = None
        self._held: Numbered = []
        self._fed_bytes = 0  # since rows were last read
        self._hints = LocaleHints()
        self._drops_empty_cells = False

    def feed(self, lines: Lines) -> Iterator[Rows | Problem | Layout]:
        for number, text in zip(lines.numbers, map(bytes, lines.texts), strict=True):
            if b"0x" in text and not text.startswith(b"#"):
                self._held.append((number, text))
            elif not text.strip(_BLANKS):
                continue
            elif header := header_of(text.lstrip(b"#")):
                yield from self.finish()
                self.header = header
                yield header.layout
            elif not _is_blank(text):
                self._held.append((number, text))
        self._fed_bytes += sum(map(len, lines.texts)) + 100 * len(lines.texts)
        if self._fed_bytes >= _READ_BYTES:
            cut, self._fed_bytes = self._last_row_start(), 0
            ready, self._held = self._held[:cut], self._held[cut:]
            yield from self._read(ready, ends_file=False)

    def finish(self) -> Iterator[Rows | Problem | Layout]:
        ready, self._held = self._held, []
        yield from self._read(ready, ends_file=True)

    def _last_row_start(self) -> int:
        """Find where the last row starts, since it may go on in the next lines."""
        held = self._held
        if self.header is None:
            return len(held)
        delimiter = self.header.delimiter.encode()
        quotes = _count_quotes(b"".join([text for _, text in held]))
        for cut in range(len(held) - 1, max(len(held) - _MAX_LINES_A_ROW, -1), -1):
            quotes -= held[cut][1].count(b'"')
            if quotes % 2 == 0 and delimiter in held[cut][1].strip(delimiter + b"\r"):
                return cut
        return len(held)

    def _read(self, held: Numbered, *, ends_file: bool) -> Iterator[Rows | Problem | Layout]:
        header = self.header
        # Lines above the header are a title.
        if not held or header is None or header.layout.fault:
            return
        if header.layout.dataset is Dataset.OTHER:
            yield header.layout
            return
        problems: list[Problem] = []
        numbers, table = [number for number, _ in held], _parse_at_once(held, header)
        if table is None:
            numbers, table = self._parse_each(held, header, problems, ends_file)
        lines = np.array(numbers, np.int64)
        columns = {name: table[name].combine_chunks() for name in table.column_names}
        starts = _row_starts(columns, header.layout)
        if not starts.all():
            columns, lines = _folded(columns, header.layout, starts), lines[starts]
        if len(lines):
            yield from read_rows(header.layout, columns, lines, self._hints)
        yield from problems

    def _parse_each(
        self, held: Numbered, header: Header, problems: list[Problem], ends_file: bool
    ) -> tuple[list[int], pa.Table]:
        numbers, rows, at = [], [], 0
        while at < len(held):
            number, text = held[at]
            cells, used = _next_row(held, at, header)
            at += used
            # A short last row is more likely cut off, unless the file has such a habit.
            may_pad = self._drops_empty_cells or not (ends_file and at == len(held))
            if fault := _width_fault(cells, header, may_pad):
                problems.append(Problem(number, fault, excerpt_of(text)))
            elif cells:
                self._drops_empty_cells |= len(cells) < len(header.names)
                numbers.append(number)
                rows.append(cells + [""] * (len(header.names) - len(cells)))
        places = {name: header.names.index(name) for _, name in header.layout.columns}
        columns = {name: [row[place] for row in rows] for name, place in places.items()}
        return numbers, pa.table({n: pa.array(c, pa.string()) for n, c in columns.items()})


def _count_quotes(text: bytes) -> int:
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord('"')))


def _is_blank(text: bytes) -> bool:
    """Say whether a line is a comment, or has nothing in any cell."""
    return text.startswith(b"#") or not text.replace(b'""', b"").strip(_BLANKS)


def _parse_at_once(held: Numbered, header: Header) -> pa.Table | None:
    """Parse regular lines, one row each; None if they are not."""
    text = b"\n".join([text for _, text in held])
    if _count_quotes(text) % 2:
        return None
    wanted = {str(header.names.index(name)): name for _, name in header.layout.columns}
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(text),
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=len(text) + 1,
                column_names=[str(place) for place in range(len(header.names))],
            ),
            pyarrow.csv.ParseOptions(delimiter=header.delimiter),
            pyarrow.csv.ConvertOptions(
                include_columns=list(wanted), column_types=dict.fromkeys(wanted, pa.string())
            ),
        )
    except pa.ArrowInvalid:
        return None
    return table.rename_columns(list(wanted.values())) if len(table) == len(held) else None


def _next_row(held: Numbered, at: int, header: Header) -> tuple[list[str] | None, int]:
    """Read the row that starts here; a quoted cell may hold line breaks."""
    lines = [held[at][1]]
    if (cells := _split(lines, header.delimiter)) is not None:
        return cells, 1
    for _, text in held[at + 1 : at + _MAX_LINES_A_ROW]:
        lines.append(text)
        # A line that is a row by itself shows that the quote was a stray one.
        if len(_split([text], header.delimiter) or ()) == len(header.names) and b"0x" in text:
            break
        if text.count(b'"') % 2 and (cells := _split(lines, header.delimiter)) is not None:
            return (cells, len(lines)) if len(cells) == len(header.names) else (None, 1)
    return None, 1


def _width_fault(cells: list[str] | None, header: Header, may_pad: bool) -> str | None:
    if cells is None:
        return "a quote is not closed, or the row is cut off"
    width = len(header.names)
    while len(cells) > width and not cells[-1].strip():
        cells.pop()
    needed = {name for field, name in header.layout.columns if not field.often_empty}
    absent = [name for name in header.names[len(cells) :] if name.strip()]
    if len(cells) > width or (absent and not (may_pad and needed.isdisjoint(absent))):
        return f"the row has {len(cells)} cells, and the header has {width}"
    return None


def _row_starts(columns: dict[str, pa.Array], layout: Layout) -> NDArray[np.bool_]:
    """Mark the real rows. Saved to a sheet, BigQuery gives each further list item a row."""
    filled = [
        np.asarray(pc.binary_length(columns[name])) > 0
        for field, name in layout.columns
        if field.cell is not Cell.TOPICS
    ]
    starts: NDArray[np.bool_] = np.logical_or.reduce(filled)
    if layout.has("topics") and len(starts):
        starts[0] = True
    return starts


def _folded(
    columns: dict[str, pa.Array], layout: Layout, starts: NDArray[np.bool_]
) -> dict[str, pa.Array]:
    folded = {name: column.filter(starts) for name, column in columns.items()}
    for field, name in layout.columns:
        if field.cell is Cell.TOPICS:
            offsets = np.append(np.flatnonzero(starts), len(starts)).astype(np.int32)
            folded[name] = pc.binary_join(pa.ListArray.from_arrays(offsets, columns[name]), " ")
    return folded
