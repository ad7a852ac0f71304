"""SQL results as text. Whatever a cell holds stays text, in a terminal or a spreadsheet."""

import csv
import io
from typing import Any

import msgspec

from pipeline.core.taint import csv_safe, terminal_safe
from storage import SqlResult

_CELL_CHARACTERS = 80  # a hash and any 256-bit amount fit


def csv_text(result: SqlResult, *, header: bool = True, terminal: bool = False) -> str:
    """Spell rows as CSV; `terminal` also makes control characters visible."""
    rows = [result.columns, *result.rows] if header else result.rows
    cells = ([csv_safe(_plain(cell, "")) for cell in row] for row in rows)
    text = io.StringIO()
    csv.writer(text).writerows(map(terminal_safe, row) if terminal else row for row in cells)
    return text.getvalue()


def table_text(result: SqlResult, *, shorten: bool) -> str:
    """Align rows under their header. Lines are never wrapped, so that hashes can be pasted."""
    columns = []
    for position, name in enumerate(result.columns):
        values = [row[position] for row in result.rows]
        cells = [terminal_safe(_plain(value, "NULL")) for value in (name, *values)]
        if shorten:
            cut = _CELL_CHARACTERS
            cells = [cell if len(cell) <= cut else f"{cell[: cut - 1]}…" for cell in cells]
        width = max(map(len, cells))
        cells.insert(1, "─" * width)
        numeric = result.types[position] == "BIGNUM" or any(
            type(value) in (int, float) for value in values
        )
        columns.append([cell.rjust(width) if numeric else cell.ljust(width) for cell in cells])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


def _plain(cell: Any, null: str) -> str:
    if cell is None:
        return null
    return cell if isinstance(cell, str) else msgspec.json.encode(cell).decode()
