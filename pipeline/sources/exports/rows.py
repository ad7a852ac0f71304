"""Columns of a file, turned into rows of one of the tables."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.sources.exports.cells import Cells
from pipeline.sources.exports.columns import ROW_SCHEMAS, Cell, Dataset, Layout
from pipeline.sources.exports.extras import extras_of
from pipeline.sources.exports.spellings import LocaleHints
from pipeline.sources.files.lines import Problem
from storage.types.batch import Indices

_WEI_DIGITS = 8  # hardly a payment has fewer, and no amount of ether has as many


@dataclass(frozen=True)
class Rows:
    """Checked rows; `arrival` holds their lines. A log with no address stands for a lost one."""

    table: pa.Table
    layout: Layout


class BadCell(Problem):
    """A row that was refused for one of its values."""


def read_rows(
    layout: Layout, columns: Mapping[str, pa.Array], lines: Indices, hints: LocaleHints
) -> Iterator[Rows | Problem]:
    """Yield the good rows, then a problem for each of the others."""
    separators = len(hints.thousands)
    values, faults = _read_columns(layout, columns, hints)
    if faults and len(hints.thousands) > separators:  # a later column has settled an earlier one
        values, faults = _read_columns(layout, columns, hints)
    values |= extras_of(values, faults)
    if "failed" in values:
        succeeded = pc.subtract(pa.scalar(1, pa.int8()), values["failed"])
        values["status"] = pc.min_element_wise(succeeded, values.get("status", succeeded))
    keep = np.ones(len(lines), bool)
    keep[list(faults)] = False
    if layout.dataset is Dataset.LOGS:
        if faults:
            values["address"] = pc.if_else(keep, values["address"], pa.scalar(None, pa.string()))
            keep |= np.asarray(
                values["block_number" if "block_number" in values else "hash"].is_valid()
            )
        if "removed" in values:
            keep &= np.asarray(pc.not_equal(values["removed"], 1).fill_null(True))
    values["arrival"] = pa.array(lines)
    schema = ROW_SCHEMAS[layout.dataset]
    arrays = [values[f.name] if f.name in values else pa.nulls(len(lines), f.type) for f in schema]
    table = pa.Table.from_arrays(arrays, schema=schema)
    if keep.any():
        yield Rows(table if keep.all() else table.filter(keep), layout)
    hashes = values.get("hash", values.get("block_hash"))
    for row in sorted(faults):
        excerpt = "" if hashes is None else hashes[row].as_py() or ""
        yield BadCell(int(lines[row]), faults[row], excerpt)


def _read_columns(
    layout: Layout, columns: Mapping[str, pa.Array], hints: LocaleHints
) -> tuple[dict[str, pa.Array], dict[int, str]]:
    values: dict[str, pa.Array] = {}
    faults: dict[int, str] = {}
    needs_index = layout.dataset is Dataset.LOGS and not layout.has("place_in_receipt")
    # Amounts go first: a row's cause has room for only a few of its faults.
    for field, name in sorted(layout.columns, key=lambda pair: pair[0].cell is not Cell.AMOUNT):
        cells = Cells(columns[name], hints)
        if field.cell is Cell.TOPICS:
            values |= cells.topics()
        else:
            values[field.name] = cells.read(field.cell, field.decimals)
        if field.name == "value" and not field.decimals:
            _refuse_ether(cells, values["value"])
        if field.required or (needs_index and field.name == "log_index"):
            for row in np.flatnonzero(np.asarray(values[field.name].is_null())).tolist():
                cells.faults.setdefault(row, "the value is missing")
        for row, fault in cells.faults.items():
            cause = f"column {name.strip()}: {fault}"
            if len(faults.get(row, "")) < 200:
                faults[row] = f"{faults[row]}; {cause}" if row in faults else cause
    return values, faults


def _refuse_ether(cells: Cells, amounts: pa.Array) -> None:
    """Fractions among small numbers show that the whole ones are not wei either."""
    if any(fault.endswith("is not a whole number") for fault in cells.faults.values()):
        cells.hints.has_ether |= (pc.max(pc.binary_length(amounts)).as_py() or 0) < _WEI_DIGITS
    if cells.hints.has_ether:
        for row in np.flatnonzero(np.asarray(pc.not_equal(amounts, "0").fill_null(False))).tolist():
            cells.faults[row] = (
                f"{amounts[row]} seems to be ether, as others have fractions; export wei"
            )
