"""Rows of ethereum-etl's, BigQuery's and cryo's trace tables, nested into whole traces."""

import re
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from pipeline.sources.traces.replies import BLOCK_LEVEL, FlatCall, Traced, TraceError, tree_of

_OWNER = ("chain_id", "hash", "tx_index", "block_number", "block_hash")
_PATH = re.compile(r"[\[{(]?((?:\d{1,9}(?:[,_; ] ?\d{1,9})*)?)[\]})]?")
_TYPES = {"suicide": "SELFDESTRUCT"}
_VALUELESS = ("DELEGATECALL", "STATICCALL")


def traces_in(calls: pa.Table) -> Iterator[tuple[int, int | None, Traced]]:
    """Yield each transaction's trace, after the `arrival` of its first row and its chain."""
    groups: dict[tuple[Any, ...], list[dict[str, Any]]] = {}
    for row in calls.to_pylist():
        if row["trace_type"].lower() not in BLOCK_LEVEL:
            groups.setdefault(tuple(row[name] for name in _OWNER), []).append(row)
    for (chain_id, *place), rows in groups.items():
        try:
            if place[:2] == [None, None]:
                raise TraceError("the call names neither its transaction's hash nor its index")
            trace = Traced(tree_of(map(_call_of, rows)), *place)
        except TraceError as error:
            trace = Traced(None, place[0], place[1], place[2], fault=str(error))
        yield rows[0]["arrival"], chain_id, trace


def _call_of(row: dict[str, Any]) -> FlatCall:
    spelled = row["trace_address"] or ""
    path = _PATH.fullmatch(spelled.replace('"', ""))
    if path is None:
        raise TraceError(f"the trace address {spelled[:40]!r} is not a list of numbers")
    kind = row["trace_type"].lower()
    if kind == "call" and not row["call_type"]:
        raise TraceError(f"the call at trace address [{path[1]}] has no call type")
    kind = _TYPES.get(kind, row["call_type"] if kind == "call" else kind).replace("_", "").upper()
    if row["value"] is None and kind not in _VALUELESS:
        raise TraceError(f"the call at trace address [{path[1]}] has no value")
    is_creation = kind.startswith("CREATE")
    frame = {
        "type": kind,
        "from": row["from_address"],
        "to": row["to_address"] or row["created"],
        "value": hex(int(row["value"] or 0)),
        "input": (row["init"] if is_creation else None) or row["input"],
        "error": row["error"],
    }
    known = {key: value for key, value in frame.items() if value is not None}
    return FlatCall(tuple(map(int, re.findall(r"\d+", path[1]))), known, row["subtraces"])
