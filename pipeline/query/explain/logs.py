"""Logs by name, with their arguments."""

from dataclasses import replace

from pipeline.evm.calls.abi import read_values
from pipeline.evm.names import Names
from pipeline.evm.names.signatures import Signature
from pipeline.evm.transaction import Row
from pipeline.query.explain.arguments import text_of
from pipeline.query.queue.results import Log


def describe_log(log: Row, names: Names) -> Log:
    topics = [log[f"topic{place}"] for place in range(4) if log[f"topic{place}"]]
    layouts, data = names.layouts(log["topic0"]), log["data"] or "0x"
    evident = [_indexing(layouts[0], indexed) for indexed in (True, False)] if layouts else []
    readings = (_arguments(layout, topics, data) for layout in [*layouts, *evident])
    return Log(
        log_index=log["log_index"],
        address=log["address"],
        event=layouts[0].name if layouts else None,
        arguments=next((found for found in readings if found is not None), None),
        topics=topics,
        data=data,
    )


def _indexing(event: Signature, indexed: bool) -> Signature:
    """With every argument in a topic, or none, there is no doubt which is which."""
    return replace(event, parameters=tuple(replace(p, indexed=indexed) for p in event.parameters))


def _arguments(event: Signature, topics: list[str], data: str) -> dict[str, str] | None:
    """Decode a log, or give None: any contract can emit any topic with any data."""
    if event.topic_count != len(topics):
        return None
    # The topic of a string, an array or a struct is its hash.
    in_topics = [
        "bytes32" if p.type in ("string", "bytes") or p.type.endswith(("]", ")")) else p.type
        for p in event.parameters
        if p.indexed
    ]
    in_data = [p.type for p in event.parameters if not p.indexed]
    first = read_values(in_topics, b"".join(bytes.fromhex(topic[2:]) for topic in topics[1:]))
    second = read_values(in_data, bytes.fromhex(data[2:]))
    if not (first and second and first.fit == second.fit == "exact"):
        return None
    indexed, unindexed = iter(first.values), iter(second.values)
    return event.named(text_of(next(indexed if p.indexed else unindexed)) for p in event.parameters)
