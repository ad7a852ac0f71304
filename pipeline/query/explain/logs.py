"""Logs by name, with their arguments."""

from eth_abi.abi import decode
from eth_abi.exceptions import DecodingError, ParseError

from pipeline.evm.names import Names
from pipeline.evm.names.signatures import Signature
from pipeline.evm.transaction import Row
from pipeline.query.queue.results import Log


def describe_log(log: Row, names: Names) -> Log:
    topics = [log[f"topic{place}"] for place in range(4) if log[f"topic{place}"]]
    layouts, data = names.layouts(log["topic0"]), log["data"] or "0x"
    readings = (_arguments(layout, topics, data) for layout in layouts)
    return Log(
        log_index=log["log_index"],
        address=log["address"],
        event=layouts[0].name if layouts else None,
        arguments=next((found for found in readings if found is not None), None),
        topics=topics,
        data=data,
    )


def _arguments(event: Signature, topics: list[str], data: str) -> dict[str, str] | None:
    """Decode a log, or give None: any contract can emit any topic with any data."""
    if event.topic_count != len(topics):
        return None
    indexed = iter(topics[1:])
    try:
        types = [parameter.type for parameter in event.parameters if not parameter.indexed]
        unindexed = iter(decode(types, bytes.fromhex(data[2:])))
        values = [
            _from_topic(parameter.type, next(indexed)) if parameter.indexed else next(unindexed)
            for parameter in event.parameters
        ]
    except (DecodingError, ParseError, ValueError, OverflowError):
        return None
    pairs = enumerate(zip(event.parameters, values, strict=True))
    return {parameter.name or f"_{at}": _text(value) for at, (parameter, value) in pairs}


def _from_topic(type_: str, topic: str) -> object:
    # The topic of a string, an array or a struct is its hash.
    if type_ in ("string", "bytes") or type_.endswith(("]", ")")):
        return topic
    return decode([type_], bytes.fromhex(topic[2:]))[0]


def _text(value: object) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(map(_text, value))}]"
    if isinstance(value, bytes):
        return "0x" + value.hex()
    return str(value).lower() if isinstance(value, bool) else str(value)
