"""Small text files and tables, as editors and spreadsheets save them."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from pathlib import Path

from pipeline.core.errors import InputError
from pipeline.core.text import decode

DELIMITERS = ",;\t|"
_HEADER_SEARCH_LINES = 20


def read_text(path: Path, *, may_be_gzipped: bool = False) -> str:
    try:
        raw = path.read_bytes()
        raw = gzip.decompress(raw) if may_be_gzipped and raw.startswith(b"\x1f\x8b") else raw
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"cannot unpack {path}: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if raw.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")):
        raise InputError(f"{path} is a workbook or an archive; save it as plain text first")
    return decode(raw)


def splits_of(line: str) -> Iterator[tuple[str, list[str]]]:
    """Give each delimiter with the cells that it makes of a line, for a header to be looked for.

    The column names decide. A sniffer counts marks instead, and so takes the comma in
    `hash;label;Value (USD, approx)`, or the rows above a ragged one for a title.
    """
    for delimiter in DELIMITERS:
        yield delimiter, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))


@dataclass(frozen=True)
class Row:
    """One row of a table. Its readers raise an error that names its place."""

    place: str
    cells: Mapping[str, str]

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.place}: {cause}")

    def text(self, column: str) -> str:
        if not self.cells.get(column):
            raise self.error(f"the {column} is missing")
        return self.cells[column]

    def hex(self, column: str, digits: int) -> str:
        text = self.text(column).lstrip("'")
        if not re.fullmatch(rf"(0[xX])?[0-9a-fA-F]{{{digits}}}", text):
            raise self.error(f"{text[:80]!r} is no {column}: expected 0x and {digits} hex digits")
        return "0x" + text[-digits:].lower()

    def whole_number(self, column: str, limit: int = 2**63 - 1) -> int:
        text = self.text(column).lstrip("'")
        try:
            number = Decimal(int(text, 16) if re.fullmatch(r"0x[0-9a-f]+", text) else _bare(text))
        except InvalidOperation:
            number = Decimal(-1)
        if not (number.is_finite() and 0 <= number <= limit and number == int(number)):
            raise self.error(f"the {column} must be a whole number, 0 to {limit}, not {text!r:.80}")
        return int(number)

    def chain_id(self) -> int | None:
        return self.whole_number("chain_id") if self.cells.get("chain_id") else None


def _bare(number: str) -> str:
    """Undo a spreadsheet's formatting of a whole number: 42,161 or 18,00."""
    if re.fullmatch(r"\d{1,3}([,.' \xa0\u202f]\d{3})+", number) and number[-4:] != ".000":
        return re.sub(r"\D", "", number)
    return re.sub(r",0{1,2}$", "", number)


def read_table(
    path: Path, columns: Mapping[str, Sequence[str]], required: Sequence[str]
) -> list[Row]:
    """Read delimited text. `columns` maps each column to the other headings it may have.

    A file with no header is read as the `required` columns, in order, if it opens with hex.
    """
    return table_in(read_text(path), path, columns, required)


def table_in(
    text: str,
    path: Path,
    columns: Mapping[str, Sequence[str]],
    required: Sequence[str],
    on_bad_row: Callable[[InputError], None] | None = None,
) -> list[Row]:
    """Do the same with a file's text. A row with too many cells goes to `on_bad_row`, if given."""
    lines = io.StringIO(text).readlines()
    headings = {_plain(other): name for name, rest in columns.items() for other in (name, *rest)}
    start, delimiter, header = _find_header(path, lines, headings, required)
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    rows = []
    try:
        for record in reader:
            cells = [_unwrapped(cell) for cell in record]
            if not any(cells) or cells[0].startswith("#") or _named(cells, headings) == header:
                continue
            place = f"{path}, line {start + reader.line_num}"
            if any(cells[len(header) :]):
                fault = InputError(
                    f"{place}: {len(cells)} cells under {len(header)} columns; "
                    f"put text that holds {delimiter!r} in double quotes"
                )
                if on_bad_row is None:
                    raise fault
                on_bad_row(fault)
                continue
            rows.append(Row(place, {k: v for k, v in zip(header, cells, strict=False) if k}))
    except csv.Error as error:
        raise InputError(f"{path}, line {start + reader.line_num}: {error}") from None
    return rows


def _find_header(
    path: Path, lines: list[str], headings: Mapping[str, str], required: Sequence[str]
) -> tuple[int, str, list[str]]:
    """Give the number of lines before the data, the delimiter, and each cell's column."""
    for number, line in enumerate(lines[:_HEADER_SEARCH_LINES]):
        for delimiter, cells in splits_of(line[:10_000]):
            header = _named(cells, headings)
            if all(name in header for name in required):
                return number + 1, delimiter, header
            if len(cells) == len(required) and re.fullmatch(r"0x[0-9a-fA-F]+", cells[0].strip()):
                return number, delimiter, list(required)
    raise InputError(f"{path} needs a header row with the columns {', '.join(required)}")


def _named(cells: Sequence[str], headings: Mapping[str, str]) -> list[str]:
    """Name each cell's column. Of two for one column, its own name wins, else the first."""
    plain = [_plain(cell) for cell in cells]
    names = [""] * len(cells)
    for heading, name in headings.items():
        if heading in plain and name not in names:
            names[plain.index(heading)] = name
    return names


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading).lower()


def _unwrapped(cell: str) -> str:
    """Strip padding, and the ="…" that keeps a spreadsheet from making hex a number."""
    text = cell.strip().strip("\ufeff\u200b")
    return text[2:-1] if text.startswith('="') and text.endswith('"') else text
