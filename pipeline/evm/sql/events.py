"""The events of known ABIs, decoded: `evt_Swap()` gives every layout of that name.

They are table macros, which DuckDB only parses, where it would bind each of hundreds of views.
"""

from collections.abc import Iterable, Iterator

from pipeline.evm.names.signatures import Signature
from pipeline.evm.sql import abi
from storage.sql.definitions import Definition
from storage.sql.views import identifier, quote

PREFIX = "evt_"
_PLACE = ("chain_id", "block_number", "block_time", "tx_index", "tx_hash", "log_index")
_MOST_TOPICS = 4


def _layouts(signatures: Iterable[Signature]) -> list[Signature]:
    """Keep the first of those that a log cannot tell apart."""
    first: dict[tuple[str, int], Signature] = {}
    for each in signatures:
        if each.kind == "event" and each.topic_count <= _MOST_TOPICS:
            first.setdefault((each.key, each.topic_count), each)
    return list(first.values())


def _declaration(event: Signature) -> str:
    words = ((p.type, "indexed" * p.indexed, p.name) for p in event.parameters)
    return f"{event.name}({', '.join(' '.join(filter(None, each)) for each in words)})"


def has_layout(event: Signature) -> str:
    """Give the condition on `logs` for this event, with these topics and enough data."""
    tests = [f"topic0 = '{event.key}'"]
    if event.topic_count > 1:
        tests.append(f"topic{event.topic_count - 1} IS NOT NULL")
    if event.topic_count < _MOST_TOPICS:
        tests.append(f"topic{event.topic_count} IS NULL")
    size = sum(abi.head_size(p.type) for p in event.parameters if not p.indexed)
    return " AND ".join([*tests, f"strlen(data) >= {2 + 2 * size}"])


def _arguments(event: Signature) -> Iterator[tuple[str, str, str]]:
    """Yield each argument's name, SQL type and value."""
    topic = at = 0
    for number, parameter in enumerate(event.parameters):
        name, type_ = parameter.name or f"_{number}", parameter.type
        if not parameter.indexed:
            yield name, abi.sql_type(type_), abi.from_data(type_, str(at))
            at += abi.head_size(type_)
            continue
        topic += 1
        if abi.is_word(type_):
            yield name, abi.sql_type(type_), abi.from_word(type_, f"substr(topic{topic}, 3)")
        else:
            yield name, "VARCHAR", f"topic{topic}"


def _select(event: Signature, types: dict[str, str]) -> str:
    """`types` has the columns of earlier layouts. A name that is taken gains an underscore."""
    taken = {*_PLACE, "contract_address", "signature"}
    values = []
    for name, type_, value in _arguments(event):
        column = name
        while column.lower() in taken or types.setdefault(column.lower(), type_) != type_:
            column += "_"
        taken.add(column.lower())
        values.append(f",\n    {value} AS {identifier(column)}")
    return (
        f"SELECT {', '.join(_PLACE)}, address AS contract_address, "
        f"{quote(_declaration(event))} AS signature{''.join(values)}\n"
        f"FROM logs WHERE {has_layout(event)}"
    )


def event_macros(signatures: Iterable[Signature]) -> Iterator[Definition]:
    by_name: dict[str, list[Signature]] = {}
    for event in _layouts(signatures):
        by_name.setdefault(event.name.lower(), []).append(event)
    for events in by_name.values():
        types: dict[str, str] = {}
        selects = "\nUNION ALL BY NAME ".join(_select(event, types) for event in events)
        yield Definition(PREFIX + events[0].name, f"TABLE {selects}", "")


def event_signatures(signatures: Iterable[Signature]) -> str:
    rows = (
        f"({quote(event.name)}, {quote(_declaration(event))}, '{event.key}')"
        for event in _layouts(signatures)
    )
    return "FROM (VALUES\n    " + ",\n    ".join(rows) + ") known(name, signature, topic0)"
