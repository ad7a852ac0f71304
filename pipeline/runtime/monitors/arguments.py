"""An event or a function by name, and a condition in SQL on its arguments."""

import re
import threading
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from pipeline.core.config.schema import nearest
from pipeline.evm.calls import CUT, calls_of
from pipeline.evm.calls.abi import read_values
from pipeline.evm.names import Names
from pipeline.evm.names.signatures import Signature, members_of, parse_declaration
from pipeline.evm.sql.abi import is_word, sql_type
from pipeline.evm.transaction import Row, Transaction
from pipeline.runtime.monitors.spelling import checked_hex
from storage.sql.views import identifier

if TYPE_CHECKING:
    import duckdb

_WHERE_SECONDS = 2
_TOPICS = ("topic1", "topic2", "topic3")


class Use(NamedTuple):
    """One log or call that matches."""

    contract: str
    signature: Signature
    arguments: dict[str, Any] | None
    is_checked: bool  # False if its arguments could not be held against the condition

    @property
    def size(self) -> float:
        """Give its largest number. An approval or a mint may be huge and yet move no dollars."""
        values = zip(self.signature.parameters, (self.arguments or {}).values(), strict=False)
        numbers = (v for p, v in values if v and re.fullmatch(r"u?int[0-9]*", p.type))
        return max((abs(float(number)) for number in numbers), default=0)


class Named:
    """Raises `ValueError` for an unknown name, or a condition that fits none of its layouts."""

    def __init__(self, kind: str, text: str, where: str | None, names: Names) -> None:
        self.kind = kind
        self._layouts: dict[str, list[Signature]] = {}
        for layout in (layouts := _layouts(kind, text.strip(), names)):
            self._layouts.setdefault(layout.key, []).append(layout)
        self._queries = None if where is None else _queries(layouts, checked_hex(where, "where"))
        self._is_too_slow = False

    @property
    def keys(self) -> list[str]:
        """Give its first topics, or its selectors."""
        return list(self._layouts)

    def uses(self, stored: Transaction, addresses: frozenset[str], names: Names) -> Iterator[Use]:
        if stored.row["status"] == 0:
            return
        if self.kind == "event":
            found = (self._logged(log) for log in stored.logs if log["address"] in addresses)
        else:
            found = (self._called(*call) for call in _inputs(stored, names) if call[0] in addresses)
        yield from filter(None, found)

    def _logged(self, log: Row) -> Use | None:
        layouts = self._layouts.get(log["topic0"], ())
        return self._use(log["address"], [(each, _log_values(each, log)) for each in layouts])

    def _called(self, callee: str, data: bytes, may_be_cut: bool) -> Use | None:
        readings = []
        for each in self._layouts.get("0x" + data[:4].hex(), ()):
            read = read_values([p.type for p in each.parameters], data[4:], may_be_cut=may_be_cut)
            readings.append((each, read.values if read else None))
        return self._use(callee, readings)

    def _use(
        self, contract: str, readings: list[tuple[Signature, tuple[Any, ...] | None]]
    ) -> Use | None:
        """What cannot be read or checked matches, since silence must mean safety."""
        read = [(layout, values) for layout, values in readings if values is not None]
        if readings and not read:
            return Use(contract, readings[0][0], None, self._queries is None)
        for layout, values in read:
            if self._queries is None or layout in self._queries:
                plain = [_plain(v, p.type) for v, p in zip(values, layout.parameters, strict=True)]
                holds = True if self._queries is None else self._holds(self._queries[layout], plain)
                if holds is False:
                    return None
                return Use(contract, layout, layout.named(plain), holds is True)
        return None

    def _holds(self, query: str, values: list[Any]) -> bool | None:
        import duckdb

        if self._is_too_slow:
            return None
        with _connection().cursor() as cursor:
            alarm = threading.Timer(_WHERE_SECONDS, cursor.interrupt)
            alarm.start()
            try:
                [(holds,)] = cursor.execute(query, values).fetchall()
            except (duckdb.Error, ValueError) as error:
                self._is_too_slow = isinstance(error, duckdb.InterruptException)
                return None
            finally:
                alarm.cancel()
        return None if holds is None else bool(holds)


def _layouts(kind: str, text: str, names: Names) -> list[Signature]:
    if "(" in text:
        declared = parse_declaration(f"{kind} {text.removeprefix(f'{kind} ')}")
        return list(dict.fromkeys([declared, *names.layouts(declared.key)]))
    known = [each for each in names.signatures() if each.kind == kind]
    if found := [each for each in known if text.lower() in (each.name.lower(), each.key)]:
        return found
    close = nearest(text, (each.name for each in known), 0.7)
    raise ValueError(
        f"no {kind} is called {text[:80]!r}{f' (there is {close})' if close else ''}; write its "
        'declaration, as in "Name(address to, uint256 amount)", or add its ABI to names.abis'
    )


@cache
def _connection() -> "duckdb.DuckDBPyConnection":
    import duckdb

    settings: dict[str, Any] = {"memory_limit": "256MB", "threads": 1, "temp_directory": ""}
    settings |= {"autoload_known_extensions": False, "python_enable_replacements": False}
    connection = duckdb.connect(config=settings)
    connection.execute("SET enable_external_access = false; SET lock_configuration = true")
    return connection


def _queries(layouts: list[Signature], where: str) -> dict[Signature, str]:
    """Write the condition as a query for each layout that has the arguments which it names."""
    import duckdb

    queries, problem = {}, ""
    for layout in layouts:
        columns = [
            f"?::{'VARCHAR' if p.indexed and not is_word(p.type) else sql_type(p.type)} "
            f"AS {identifier(name)}"
            for name, p in layout.named(layout.parameters).items()
        ]
        query = f"SELECT ({where}\n) FROM (SELECT {', '.join(columns) or 'NULL'})"
        with _connection().cursor() as cursor:
            try:
                if len(cursor.extract_statements(query)) != 1:
                    raise ValueError("where must be one condition")
                described = cursor.execute(f"DESCRIBE {query}", [None] * len(columns)).fetchall()
            except duckdb.Error as error:
                problem = problem or str(error).splitlines()[0]
                continue
        if [row[1] for row in described] != ["BOOLEAN"]:
            raise ValueError("where must be true or false, as `amount > 5e18` is")
        queries[layout] = query
    if not queries:
        known = ", ".join(map(identifier, layouts[0].named(layouts[0].parameters))) or "none"
        raise ValueError(f"where: {problem.rstrip('.!')}; the arguments are {known}")
    return queries


def _log_values(layout: Signature, log: Row) -> tuple[Any, ...] | None:
    topics = [log[key] for key in _TOPICS if log[key]]
    types = [p.type for p in layout.parameters if not p.indexed]
    read = read_values(types, bytes.fromhex((log["data"] or "0x")[2:]))
    if read is None or 1 + len(topics) != layout.topic_count:
        return None
    rest, values = list(read.values), []
    for parameter in layout.parameters:
        if not parameter.indexed:
            values.append(rest.pop(0))
            continue
        word = bytes.fromhex(topics.pop(0)[2:])
        own = read_values([parameter.type], word) if is_word(parameter.type) else None
        values.append(own.values[0] if own else word)
    return tuple(values)


def _inputs(stored: Transaction, names: Names) -> Iterator[tuple[str, bytes, bool]]:
    """Give each call's callee, its input, and whether that may be cut short."""
    asked = calls_of(stored.row, names)
    if not stored.calls:
        yield from ((call.to_address, call.input, False) for call in asked)
    for call in stored.calls:
        if not call["reverted"]:
            callee, data = call["to_address"], bytes.fromhex((call["input"] or "0x")[2:])
            if call["call_index"] == 0 and asked:
                yield callee, asked[0].input, False
            else:
                yield callee, data, True


def _plain(value: Any, type_: str) -> Any:
    """Give a value in a form that SQL can cast to its type. Numbers are too large for any other."""
    if value is CUT:
        return None
    if isinstance(value, bytes):
        return "0x" + value.hex()
    if isinstance(value, tuple) and type_.endswith("]"):
        return [_plain(item, type_.rpartition("[")[0]) for item in value]
    if isinstance(value, tuple):
        members = enumerate(zip(value, members_of(type_), strict=True))
        return {f"_{at}": _plain(item, member) for at, (item, member) in members}
    return value if isinstance(value, bool) else str(value)
