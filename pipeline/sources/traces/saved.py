"""Recognising tracers' replies among the JSON values that users have saved."""

from dataclasses import dataclass, field, replace
from typing import Any

from pipeline.sources.traces.replies import (
    BLOCK_LEVEL,
    Frame,
    Traced,
    TraceError,
    from_debug_block,
    from_debug_entry,
    from_trace_block,
    is_parity_call,
    number_of,
    parity_call,
)

# An object with none of these is no trace.
TRACE_KEYS = {"result", "response", "txHash", "from", "structLogs", "action"}
TRACE_KEYS |= {"transaction_traces", "trace_type"}
_ROOT_TYPES = ("CALL", "CREATE", "CREATE2")
# A row of a table has one of these. It holds one call, where a frame holds all below it too.
_ROW_KEYS = {"hash", "tx_hash", "transaction_hash", "block_number", "isError", "traceId"}
_ROW_KEYS |= {"subtraces", "sub_traces", "trace_address", "traceAddress"}
_HASH_CHARACTERS = 66
# BigQuery's JSON leaves out what is null.
_NULLABLE = dict.fromkeys(
    (
        "transaction_hash",
        "trace_address",
        "call_type",
        "from_address",
        "to_address",
        "value",
        "error",
    )
)

Found = Traced | Frame | str  # a whole trace, a row of a table of traces, or a refusal


@dataclass
class Traces:
    """Whole traces, each with its line."""

    found: list[tuple[int, Traced]] = field(default_factory=list)


def saved_traces(value: Frame) -> list[Found] | None:
    """Open a value if it holds traces; None if it is something else."""
    if "trace_type" in value:
        return [_NULLABLE | value]
    if is_parity_call(value):
        return [] if value.get("type") in BLOCK_LEVEL else [_as_row(value)]
    if isinstance(frames := value.get("transaction_traces"), list):  # ethereum-etl's geth traces
        height = number_of(value.get("block_number"))
        return [replace(each, block_number=height) for each in from_debug_block(frames)]
    if isinstance(value.get("response"), dict) and isinstance(value.get("request"), dict):
        traces = _of_result(value["response"].get("result"))
        return None if traces is None else [_as_asked(each, value["request"]) for each in traces]
    if _is_entry(value) or _is_trace(value):
        return [from_debug_entry(value)]
    traces = _of_result(value.get("result"))
    return None if traces is None else [*traces]


def _is_trace(value: object) -> bool:
    if not isinstance(value, dict):
        return False
    is_frame = "from" in value and str(value.get("type")).upper() in _ROOT_TYPES
    return "structLogs" in value or (is_frame and _ROW_KEYS.isdisjoint(value))


def _is_entry(value: object) -> bool:
    """Look for an item of a `debug_traceBlock*` result."""
    if not isinstance(value, dict) or not value.keys() <= {"txHash", "result", "error"}:
        return False
    return "txHash" in value or _is_trace(value.get("result"))


def _of_result(result: object) -> list[Traced] | None:
    if _is_trace(result):
        return [from_debug_entry(result)]
    if not isinstance(result, list) or not result:
        return None
    if all(map(is_parity_call, result)):
        return from_trace_block(result)
    is_block = any(_is_entry(each) or _is_trace(each) for each in result)
    return from_debug_block(result) if is_block else None


def _as_asked(trace: Traced, request: Frame) -> Traced:
    """Add what the request tells: the transaction or the block, and the tracer's settings."""
    method, params = str(request.get("method")), request.get("params")
    given: list[Any] = params if isinstance(params, list) else []
    asked, settings, *_ = [*given, None, None]
    config = settings.get("tracerConfig") if isinstance(settings, dict) else None
    if isinstance(config, dict) and config.get("onlyTopCall"):
        return replace(trace, frame=None, fault="onlyTopCall left out the inner calls")
    if method in ("debug_traceTransaction", "trace_transaction"):
        return replace(trace, hash=trace.hash or asked)
    if not method.startswith(("debug_traceBlockBy", "trace_block")):
        fault = f"{method[:40]} does not give the whole trace of a mined transaction"
        return trace if method == "debug_traceBlock" else replace(trace, frame=None, fault=fault)
    if len(str(asked)) == _HASH_CHARACTERS:
        return replace(trace, block_hash=trace.block_hash or asked)
    return replace(trace, block_number=trace.block_number or number_of(asked))


def _as_row(item: Frame) -> dict[str, Any] | str:
    """Spell a parity call that stands alone as a row: the rest of its trace may be anywhere."""
    try:
        call = parity_call(item)
    except TraceError as error:
        return str(error)
    place = ("blockNumber", "blockHash", "transactionHash", "subtraces")
    return {
        **{key: item.get(key) for key in place},
        **{key: call.frame.get(key) for key in ("from", "to", "value", "input", "error")},
        "transaction_index": item.get("transactionPosition"),
        "trace_type": call.frame["type"],
        "call_type": call.frame["type"],
        "trace_address": ",".join(map(str, call.path)),
    }
