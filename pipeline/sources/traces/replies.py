"""A tracer's reply, in any dialect, as one geth `callTracer` frame for each transaction.

Only the shape is checked here. The fields of a frame are checked where records are decoded.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

Frame = dict[str, Any]

# Ether that a block pays or moves outside any transaction.
BLOCK_LEVEL = ("reward", "genesis", "daofork")
_FETCH = 'fetch it with {"tracer": "callTracer"}, or with trace_block'


class TraceError(ValueError):
    """What was given is no call trace, or not a whole one."""


@dataclass(frozen=True)
class Traced:
    """One transaction's frame, or else the `fault` that left it without one."""

    frame: Frame | None
    hash: str | None = None
    index: int | None = None
    block_number: int | None = None
    block_hash: str | None = None
    fault: str | None = None


@dataclass(frozen=True)
class FlatCall:
    """A call of a flat list. `path` leads to it from the root, whose path is empty."""

    path: tuple[int, ...]
    frame: Frame
    subtraces: int | None


def from_debug_block(result: object) -> list[Traced]:
    """Read the result of `debug_traceBlock*`, by `callTracer` or `flatCallTracer`, in its order."""
    if not isinstance(result, list):
        raise TraceError("the traces of a block must be a list")
    return [from_debug_entry(entry, index) for index, entry in enumerate(result)]


def from_debug_entry(entry: object, index: int | None = None) -> Traced:
    """Read one item of a `debug_traceBlock*` result, or the result of `debug_traceTransaction`."""
    if not isinstance(entry, dict):
        return Traced(None, index=index, fault="a trace must be an object")
    tx_hash = entry.get("txHash") or entry.get("transactionHash")
    body = entry if "from" in entry else entry.get("result", entry)
    if isinstance(body, dict) and "from" in body:
        return Traced(body, tx_hash, index)
    if isinstance(body, list):
        try:
            (flat,) = from_trace_block(body)
        except ValueError:
            return Traced(None, tx_hash, index, fault="the calls are not those of one transaction")
        place = index if flat.index is None else flat.index
        tx_hash = flat.hash or tx_hash
        return Traced(flat.frame, tx_hash, place, flat.block_number, flat.block_hash, flat.fault)
    return Traced(None, tx_hash, index, fault=_why_no_frame(entry, body))


def from_trace_block(result: object) -> list[Traced]:
    """Read the result of `trace_block` or `trace_transaction`. Rewards are left out."""
    if not isinstance(result, list) or not all(map(is_parity_call, result)):
        raise TraceError("expected a list of calls, each with an action")
    groups: dict[str, list[Frame]] = {}
    for item in result:
        if item.get("type") not in BLOCK_LEVEL:
            owner = item.get("transactionHash"), item.get("transactionPosition")
            groups.setdefault(repr(owner), []).append(item)
    return [_parity_transaction(items) for items in groups.values()]


def is_parity_call(value: object) -> bool:
    return isinstance(value, dict) and isinstance(value.get("action"), dict)


def parity_call(item: Frame) -> FlatCall:
    action, kind, path = item["action"], item.get("type"), item.get("traceAddress")
    if not isinstance(path, list) or any(type(step) is not int for step in path):
        raise TraceError("traceAddress must be a list of numbers")
    if kind in ("suicide", "selfdestruct"):
        sender, to, value = (action.get(key) for key in ("address", "refundAddress", "balance"))
        frame = {"type": "SELFDESTRUCT", "from": sender, "to": to, "value": value, "input": "0x"}
    else:
        frame = {"from": action.get("from"), "value": action.get("value")}
        if kind in ("create", "create2"):
            made = item["result"].get("address") if isinstance(item.get("result"), dict) else None
            frame |= {"type": "CREATE", "to": made, "input": action.get("init")}
        else:
            call_type = str(action.get("callType") or kind).upper()
            frame |= {"type": call_type, "to": action.get("to"), "input": action.get("input")}
    frame["error"] = item.get("error")
    known = {key: value for key, value in frame.items() if value is not None}
    return FlatCall(tuple(path), known, item.get("subtraces"))


def tree_of(calls: Iterable[FlatCall]) -> Frame:
    """Nest one transaction's calls, given in any order and perhaps twice. All must be there."""
    by_path: dict[tuple[int, ...], FlatCall] = {}
    for call in calls:
        if by_path.setdefault(call.path, call) != call:
            raise TraceError(f"two different calls are at trace address {list(call.path)}")
    if () not in by_path:
        raise TraceError("the trace is not whole: its root call is missing")
    frames = {path: dict(by_path[path].frame) for path in sorted(by_path)}
    for path, frame in list(frames.items())[1:]:
        if path[:-1] not in frames:
            raise _missing(path[:-1])
        siblings = frames[path[:-1]].setdefault("calls", [])
        if path[-1] != len(siblings):
            raise _missing((*path[:-1], len(siblings)))
        siblings.append(frame)
    for path, call in by_path.items():
        found = len(frames[path].get("calls", ()))
        if isinstance(call.subtraces, int) and found < call.subtraces:
            raise _missing((*path, found))
    return frames[()]


def _missing(path: tuple[int, ...]) -> TraceError:
    return TraceError(f"the trace is not whole: the call at trace address {list(path)} is missing")


def _parity_transaction(items: list[Frame]) -> Traced:
    first = items[0]
    index, height = number_of(first.get("transactionPosition")), number_of(first.get("blockNumber"))
    place = first.get("transactionHash"), index, height, first.get("blockHash")
    try:
        for key, number in (("transactionPosition", index), ("blockNumber", height)):
            if number is None and first.get(key) is not None:
                raise TraceError(f"{key} {first[key]!r:.40} is not a whole number")
        return Traced(tree_of(map(parity_call, items)), *place)
    except TraceError as error:
        return Traced(None, *place, fault=str(error))


def number_of(value: object) -> int | None:
    try:
        return value if type(value) is int else int(str(value), 0)
    except ValueError:
        return None


def _why_no_frame(entry: Frame, body: object) -> str:
    if isinstance(body, dict) and "structLogs" in body:
        return f"this is the default struct-log tracer's output, which lists opcodes; {_FETCH}"
    if error := entry.get("error"):
        told = error.get("message", error) if isinstance(error, dict) else error
        return f"the tracer failed: {str(told)[:200]}"
    return f"this is no call trace; {_FETCH}"
