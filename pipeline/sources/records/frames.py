"""A geth `callTracer` frame as rows of the calls table, and back.

Tracers differ in what they spell and what they leave out, so every route to the table passes
through `tabulate_calls`, which gives the same rows for each dialect.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hdc.compiling import kernel
from pipeline.sources.limits import CALLS_TOO_DEEP, MAX_CALL_DEPTH
from pipeline.sources.records.checker import ADDRESS_BYTES, Checker, Flags
from pipeline.sources.records.shapes import Frame, MalformedError
from storage.types.batch import CALL_SCHEMA, Indices, offsets_of

Flat = list[tuple[int, Frame]]  # each call after its depth, in pre-order

_TYPES = ("CALL", "CALLCODE", "DELEGATECALL", "STATICCALL", "CREATE", "SELFDESTRUCT")
_SPELLINGS = {name: name for name in _TYPES} | {"CREATE2": "CREATE", "SUICIDE": "SELFDESTRUCT"}
_INPUT_BYTES = 260  # a selector and eight words
_SELECTOR_BYTES = 4
_ERROR_CHARACTERS = 200
_PRECOMPILE_PREFIX = "0x" + "00" * (ADDRESS_BYTES - 1)
_NO_CALLS = CALL_SCHEMA.empty_table()
_NO_TEXT = pa.scalar(None, pa.string())


@dataclass(frozen=True)
class SpelledCalls:
    """The calls of many transactions, in pre-order, as unchecked text."""

    counts: Indices  # for each transaction; 0 if it is not traced
    depths: NDArray[np.int32]
    columns: Callable[[str], pa.Array]  # by the field names of `Frame`


def flatten(trace: object) -> Flat:
    """List a frame and all below it. It does not recurse, so no depth can overflow the stack."""
    flat: Flat = []
    waiting = [(0, trace)]
    while waiting:
        depth, unchecked = waiting.pop()
        if depth > MAX_CALL_DEPTH:
            raise MalformedError(CALLS_TOO_DEEP)
        try:
            frame = msgspec.convert(unchecked, Frame)
        except (msgspec.ValidationError, UnicodeError) as error:
            raise MalformedError(f"call {len(flat)}: {error}") from None
        flat.append((depth, frame))
        if frame.calls:
            waiting += [(depth + 1, inner) for inner in reversed(frame.calls)]
    return flat


def nest(calls: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Rebuild the root frame from one transaction's rows."""
    path: list[dict[str, Any]] = []
    for call in calls:
        frame = {
            "type": call["call_type"],
            "from": call["from_address"],
            "to": call["to_address"],
            "value": hex(int(call["value"])),
            "input": call["input"],
        }
        if call["error"] is not None:
            frame["error"] = call["error"]
        del path[call["depth"] :]
        if path:
            path[-1].setdefault("calls", []).append(frame)
        path.append(frame)
    return path[0]


def tabulate_calls(
    spelled: SpelledCalls, transactions: Mapping[str, pa.Array] | None = None
) -> tuple[pa.Array, pa.Table, dict[int, str]]:
    """Give the `call_count` column, the calls, and each refused trace's cause by its row.

    A refused trace leaves no call. Roots are checked against `transactions`, if that is given.
    """
    if not len(spelled.depths):
        return pa.nulls(len(spelled.counts), pa.int32()), _NO_CALLS, {}
    offsets = offsets_of(spelled.counts)
    owners = np.repeat(np.arange(len(spelled.counts)), spelled.counts)
    faults: dict[int, str] = {}
    check = Checker(faults, lambda row: (int(owners[row]), f"call {row - offsets[owners[row]]}: "))
    columns = _call_columns(spelled, check)
    if transactions is not None:
        roots = pa.array(offsets[:-1], mask=spelled.counts == 0)
        _check_roots(columns, roots, transactions, Checker(faults, lambda row: (row, "")))
    keep = ~_is_idle_precompile(columns)
    reverted = _settle(spelled.depths, _flags(columns["error"].is_valid()), keep)
    if faults:
        keep &= ~np.isin(owners, list(faults))
    counts = np.diff(offsets_of(keep.astype(np.int64))[offsets])
    places = np.cumsum(keep) - 1 - offsets_of(counts)[owners]
    columns |= {"call_index": places, "depth": spelled.depths, "reverted": reverted}
    calls = pa.table(columns, CALL_SCHEMA)
    call_counts = pa.array(counts, pa.int32(), mask=counts == 0)
    return call_counts, calls if keep.all() else calls.filter(keep), faults


def _call_columns(spelled: SpelledCalls, check: Checker) -> dict[str, Any]:
    frame = spelled.columns
    told = check.require("type", frame("type"))
    known = pc.index_in(pc.ascii_upper(told), pa.array(list(_SPELLINGS)))
    types = pa.array(list(_SPELLINGS.values())).take(known)
    check.fault(_flags(types.is_null()), lambda row: f"type {told[row].as_py()!r:.80} is no call")
    creates = _is_any(types, "CREATE")
    errors = pc.utf8_slice_codeunits(frame("error"), 0, _ERROR_CHARACTERS)
    errors = _replaced(errors, _is_any(errors, ""), _NO_TEXT)
    callees = check.hex("to", frame("to"), ADDRESS_BYTES)
    # A creation that failed made no contract, whatever address the tracer expected.
    callees = _replaced(callees, creates & _flags(errors.is_valid()), _NO_TEXT)
    values = check.amount("value", frame("value"))
    moves_nothing = _is_any(types, "DELEGATECALL", "STATICCALL") | _flags(values.is_null())
    inputs = _cut(check.hex("input", frame("input")), _INPUT_BYTES)
    inputs = pc.if_else(spelled.depths == 0, _cut(inputs, _SELECTOR_BYTES), inputs)
    return {
        "call_type": types,
        "from_address": check.require("from", check.hex("from", frame("sender"), ADDRESS_BYTES)),
        "to_address": check.require("to", callees, ~creates),
        "value": _replaced(values, moves_nothing, "0"),
        "input": _replaced(inputs, creates | _flags(inputs.is_null()), "0x"),
        "error": errors,
    }


def _check_roots(
    calls: Mapping[str, Any], roots: pa.Array, transactions: Mapping[str, Any], check: Checker
) -> None:
    def compare(name: str, told: pa.Array, own: pa.Array) -> None:
        check.fault(
            _flags(pc.not_equal(told, own)),
            lambda row: f"its root call has {name} {told[row]}, but the transaction has {own[row]}",
        )

    for name, column in (("from", "from_address"), ("to", "to_address"), ("value", "value")):
        compare(name, calls[column].take(roots), transactions[column])
    selectors = calls["input"].take(roots)
    selectors = _replaced(selectors, _is_any(selectors, "0x"), _NO_TEXT)  # or it was left out
    compare("selector", selectors, _cut(transactions["input"], _SELECTOR_BYTES))


def _is_idle_precompile(calls: Mapping[str, Any]) -> Flags:
    callees = calls["to_address"]
    return (
        _flags(pc.starts_with(callees, _PRECOMPILE_PREFIX))
        & ~_is_any(callees, _PRECOMPILE_PREFIX + "00")
        & _is_any(calls["value"], "0")
        & ~_is_any(calls["call_type"], "CREATE", "SELFDESTRUCT")
    )


@kernel
def _settle(depths: NDArray[np.int32], failed: Flags, keep: Flags) -> Flags:
    """Say which calls were undone. Add to `keep` each root, and each caller of a kept call."""
    reverted = np.empty(len(depths), np.bool_)
    failed_at = -1
    for row in range(len(depths)):
        if failed_at < 0 or depths[row] <= failed_at:
            failed_at = depths[row] if failed[row] else -1
        reverted[row] = failed_at >= 0
    next_depth = 0
    for row in range(len(depths) - 1, -1, -1):
        if keep[row] or depths[row] == 0 or depths[row] < next_depth:
            keep[row], next_depth = True, depths[row]
    return reverted


def _flags(column: pa.Array) -> Flags:
    return np.asarray(column.fill_null(False) if column.null_count else column)


def _is_any(column: pa.Array, first: str, *others: str) -> Flags:
    found = _flags(pc.equal(column, first))
    return found | _is_any(column, *others) if others else found


def _replaced(column: pa.Array, rows: Flags, value: object) -> Any:
    return pc.if_else(rows, value, column) if rows.any() else column


def _cut(column: pa.Array, size: int) -> Any:
    return pc.binary_slice(column.view(pa.binary()), 0, 2 + 2 * size).view(pa.string())
