"""Learning from DuckDB's own plan which rows a query can touch, before any file is opened.

The query is first planned over stand-ins, of whose contents DuckDB knows nothing. The plan thus
holds for any rows, and shows the filters that reach each scan, through views and parameters.
A filter that is not understood selects everything, so it costs time but never a row.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from storage.files import terms
from storage.files.keys import hash_keys
from storage.read.shard import Snapshot
from storage.read.touching import seqs_with
from storage.sql.views import identifier
from storage.types.schema import ROW_TABLES, TABLES
from storage.types.selection import EVERYTHING, LARGEST, Selection

_MARK = "__of_"
_HASH = re.compile(r"0x[0-9a-f]{64}")
_ADDRESS = re.compile(r"0x[0-9a-fA-F]{40}")
_TOPIC = re.compile(r"0x[0-9a-fA-F]{64}")
# The columns of a view of transfers that name an address which its transaction's index has.
PARTIES = "from_address", "to_address", "token_address"
_LITERAL = r"-?\d+|(?:TIMESTAMP )?'[\w :.-]*'"
_TEST = re.compile(
    rf"\"?(\w+){_MARK}\w+\"? (?:(=|[<>]=?) ({_LITERAL})(?=\)|$| AND | OR )"
    rf"|IN \(((?:(?:{_LITERAL})(?:, )?)+)\))"
)
# A plan names a join's columns by their aliases. A query of this shape cannot have changed those.
_PLAIN_FROM = re.compile(r"\bfrom\s(?:using\s*\([\w\s,]*\)|[\w\s.,=])*?(?:\swhere\s|;?\s*$)")
_FEW_HASHES = 5000
_JOINTS = re.compile(r"(?:[() ]|AND|OR|optional:)*")


_Terms = frozenset[tuple[str, int]]  # each a table and a key; a row must have any one of them


@dataclass(frozen=True)
class Scan:
    """What one scan of a table can return."""

    selection: Selection = EVERYTHING
    hashes: frozenset[str] | None = None
    terms: tuple[_Terms, ...] = ()
    _found: dict[tuple[int, int], Selection] = field(default_factory=dict, compare=False)

    def within(self, snapshot: Snapshot) -> Selection:
        if (state := (snapshot.shard.number, snapshot.head.version)) not in self._found:
            self._found[state] = self._look_up(snapshot)
        return self._found[state]

    def _look_up(self, snapshot: Snapshot) -> Selection:
        selection = self.selection
        if self.hashes is not None:
            hashes = pa.array(list(filter(_HASH.fullmatch, self.hashes)), pa.string())
            return replace(selection, seqs=np.unique(snapshot.lookup(hash_keys(hashes))[1]))
        for any_of in self.terms:
            keys = np.array([key for _, key in any_of], np.uint64)
            tables = sorted({table for table, _ in any_of})
            selection = replace(selection, seqs=seqs_with(snapshot, keys, selection, tables))
        return selection


def stand_in(table: str, schema: pa.Schema) -> tuple[pa.Schema, str]:
    """Give a schema whose columns' names tell their table, and the list that renames them."""
    fields = [
        # In DuckDB's own unit, or a cast would keep filters on time from the scan.
        (f"{f.name}{_MARK}{table}", pa.timestamp("us") if f.name == "block_time" else f.type)
        for f in schema
    ]
    renamed = (f"{identifier(n + _MARK + table)} AS {identifier(n)}" for n in schema.names)
    return pa.schema(fields), ", ".join(renamed)


def view_stand_in(view: str, types: Mapping[str, str]) -> tuple[pa.Schema, str]:
    """Like `stand_in`, for a view's columns with their SQL types."""
    plain = {"BIGINT": pa.int64(), "TIMESTAMP": pa.timestamp("us")}
    fields = [(n + _MARK + view, plain.get(own, pa.string())) for n, own in types.items()]
    cast = (f"{identifier(n + _MARK + view)}::{own} AS {identifier(n)}" for n, own in types.items())
    return pa.schema(fields), ", ".join(cast)


def names_address(query: str, params: object) -> bool:
    return bool(re.search(rf"{_ADDRESS.pattern}\b", f"{query} {params!r}"))


def scans_in(query: str, plan: str, snapshots: Sequence[Snapshot]) -> dict[str, list[Scan]] | None:
    """List each table's scans in a plan given as JSON; None if one cannot be placed."""
    nodes = list(_nodes(msgspec.json.decode(plan)))
    found: dict[int, tuple[str, Scan]] = {}
    for node in nodes:
        if "ARROW_SCAN" in node["name"]:
            columns, filters = (_texts(node["extra_info"], k) for k in ("Projections", "Filters"))
            if not (named := [*columns, *filters]):
                return None
            if marked := re.search(rf"{_MARK}(\w+)", named[0]):
                found[id(node)] = marked[1], _scan(marked[1], filters)
    for kind, conditions, left, right in _joins(nodes) if _is_plain(query) else ():
        if all(side in found and found[side][0] in ROW_TABLES for side in (left, right)):
            by_hash = " = ".join(_hash_column(found[side][0]) for side in (left, right))
            # A side whose unmatched rows are dropped needs only the other side's hashes.
            for own, other, keeps_all in ((left, right, "LEFT"), (right, left, "RIGHT")):
                table, scan = found[own]
                if by_hash in conditions and kind != keeps_all and scan == Scan():
                    found[own] = table, Scan(hashes=_few_hashes(*found[other], snapshots))
    scans: dict[str, list[Scan]] = {}
    for table, scan in found.values():
        scans.setdefault(table, []).append(scan)
    return scans


def _is_plain(query: str) -> bool:
    """Whether a query has one FROM, of views that are only named."""
    said = re.findall(r"\w+", query.lower())
    single = said.count("from") == 1 and "with" not in said
    return single and bool(_PLAIN_FROM.search(query.lower()))


def _hash_column(table: str) -> str:
    return "hash" if table == "transactions" else "tx_hash"


def _joins(nodes: list[dict[str, Any]]) -> Iterator[tuple[str, list[str], int, int]]:
    """Yield each join's type and conditions, and the nodes from which its sides take their rows."""

    def origin(node: dict[str, Any]) -> int:
        passes = node["name"] in ("PROJECTION", "FILTER", "UNION") and len(node["children"]) == 1
        return origin(node["children"][0]) if passes else id(node)

    for node in nodes:
        kind = node["extra_info"].get("Join Type")
        if node["name"] == "HASH_JOIN" and kind in ("INNER", "LEFT", "RIGHT"):
            left, right = map(origin, node["children"])
            yield kind, _texts(node["extra_info"], "Conditions"), left, right


def _few_hashes(table: str, scan: Scan, snapshots: Sequence[Snapshot]) -> frozenset[str] | None:
    """Give the hashes that a scan can return, if they are few and quickly known."""
    if scan.hashes is not None or not (scan.terms or scan.selection.blocks or scan.selection.times):
        return scan.hashes
    column, hashes = _hash_column(table), set[str]()
    for snapshot in snapshots:
        for rows in snapshot.read(table, [column], scan.within(snapshot)):
            hashes.update(rows[column].unique().to_pylist())
            if len(hashes) > _FEW_HASHES:
                return None
    return frozenset(hashes)


def _nodes(plan: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for node in plan:
        yield node
        yield from _nodes(node["children"])


def _texts(info: dict[str, Any], key: str) -> list[str]:
    found = info.get(key) or []
    return [found] if isinstance(found, str) else found


def _scan(table: str, filters: list[str]) -> Scan:
    """All the filters hold. Only one that names terms may test several columns."""
    hashes, ranges, named = None, {}, list[_Terms]()
    for text in filters:
        tests, joints = _TEST.findall(text), _TEST.sub("", text)
        if not tests or not _JOINTS.fullmatch(joints):
            continue
        named += filter(None, [_terms(table, tests)])
        if len({test[0] for test in tests}) != 1:
            continue
        column = tests[0][0]
        values = [(sign or "=", re.findall(_LITERAL, one or many)) for _, sign, one, many in tests]
        if column in ("hash", "tx_hash") and all(sign == "=" for sign, _ in values):
            hashes = frozenset(value.strip("'") for _, listed in values for value in listed)
        elif column in ("chain_id", "block_number", "block_time", "seq"):
            ranges[column] = _range(values, either="OR" in joints)
    chains, seqs = ranges.get("chain_id", (0, 1)), ranges.get("seq", (0, LARGEST))
    selection = Selection(
        chain_id=chains[0] if chains[0] == chains[1] else None,
        from_seq=seqs[0],
        to_seq=min(seqs[1] + 1, LARGEST),
        blocks=ranges.get("block_number"),
        times=ranges.get("block_time"),
    )
    return Scan(selection, hashes, tuple(named))


def _terms(table: str, tests: list[tuple[str, str, str, str]]) -> _Terms | None:
    """Give the terms of which a row that passes any test has one, if every test names some."""
    found: set[tuple[str, int]] = set()
    for column, sign, one, many in tests:
        values = [literal.strip("'") for literal in re.findall(_LITERAL, one or many)]
        if sign not in ("", "="):
            return None
        if column.startswith("topic"):
            values = ["0x" + v[-40:] if _TOPIC.fullmatch(v) else "" for v in values]
        if (table, column) == ("transactions", "kind"):
            found.update((table, key) for key in terms.kind_keys(values).tolist())
        elif not (places := _places(table, column, values)):
            return None
        else:
            for place in places:
                own = "logs" if place == terms.LOG_DATA else place
                found.update((own, key) for key in terms.address_keys(values, [place]).tolist())
    return frozenset(found)


def _places(table: str, column: str, values: list[str]) -> Sequence[str]:
    """Tell where the index has a column's addresses."""
    if not all(map(_ADDRESS.fullmatch, values)):
        return ()
    if table in TABLES:
        return [table] if column in terms.ADDRESS_COLUMNS.get(table, ()) else ()
    # A mint names nobody, and so may a party in a log's data that looks like a number.
    indexed = column in PARTIES and not any(value.startswith(terms.SMALL) for value in values)
    return terms.PLACES if indexed else ()


def _range(tests: list[tuple[str, list[str]]], *, either: bool) -> tuple[int, int]:
    """Enclose the values that pass, with both ends."""
    lows, highs = [], []
    for sign, literals in tests:
        numbers = [_number(literal) for literal in literals]
        known = [number for number in numbers if number is not None]
        lows.append(min(known) if known == numbers and sign[0] != "<" else -LARGEST)
        highs.append(max(known) if known == numbers and sign[0] != ">" else LARGEST)
    return (min(lows), max(highs)) if either else (max(lows), min(highs))


def _number(literal: str) -> int | None:
    """Read an integer, or a time as whole seconds."""
    if time := re.match(r"TIMESTAMP '(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)[.\d]*'", literal):
        return int(np.datetime64(time[1], "s").astype(np.int64))
    return None if literal.endswith("'") else max(-LARGEST, min(int(literal), LARGEST))
