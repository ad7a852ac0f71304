"""Learning from DuckDB's own plan which rows a query can touch, before any file is opened.

The query is first planned over stand-ins, of whose contents DuckDB knows nothing. The plan thus
holds for any rows, and shows the filters that reach each scan, through views and parameters.
A filter that is not understood selects everything, so it costs time but never a row.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from storage.files.keys import hash_keys
from storage.read.shard import Snapshot
from storage.sql.views import identifier
from storage.types.schema import ROW_TABLES
from storage.types.selection import EVERYTHING, LARGEST, Selection

_MARK = "__of_"
_HASH = re.compile(r"0x[0-9a-f]{64}")
_LITERAL = r"-?\d+|(?:TIMESTAMP )?'[\w :.-]*'"
_TEST = re.compile(
    rf"\"?(\w+){_MARK}\w+\"? (?:(=|[<>]=?) ({_LITERAL})(?=\)|$| AND | OR )"
    rf"|IN \(((?:(?:{_LITERAL})(?:, )?)+)\))"
)
# A plan names a join's columns by their aliases. A query of this shape cannot have changed those.
_PLAIN_FROM = re.compile(r"\bfrom\s(?:using\s*\([\w\s,]*\)|[\w\s.,=])*?(?:\swhere\s|;?\s*$)")
_FEW_HASHES = 5000
_JOINTS = re.compile(r"(?:[() ]|AND|OR|optional:)*")


@dataclass(frozen=True)
class Scan:
    """What one scan of a table can return."""

    selection: Selection = EVERYTHING
    hashes: frozenset[str] | None = None

    def within(self, snapshot: Snapshot) -> Selection:
        if self.hashes is None:
            return self.selection
        hashes = pa.array(list(filter(_HASH.fullmatch, self.hashes)), pa.string())
        return replace(self.selection, seqs=np.unique(snapshot.lookup(hash_keys(hashes))[1]))


def stand_in(table: str, schema: pa.Schema) -> tuple[pa.Schema, str]:
    """Give a schema whose columns' names tell their table, and the list that renames them."""
    fields = [
        # In DuckDB's own unit, or a cast would keep filters on time from the scan.
        (f"{f.name}{_MARK}{table}", pa.timestamp("us") if f.name == "block_time" else f.type)
        for f in schema
    ]
    renamed = (f"{identifier(n + _MARK + table)} AS {identifier(n)}" for n in schema.names)
    return pa.schema(fields), ", ".join(renamed)


def scans_in(query: str, plan: str, snapshots: Sequence[Snapshot]) -> dict[str, list[Scan]] | None:
    """List each table's scans in a plan given as JSON; None if one cannot be placed."""
    nodes = list(_nodes(msgspec.json.decode(plan)))
    found: dict[int, tuple[str, Scan]] = {}
    for node in nodes:
        if "ARROW_SCAN" in node["name"]:
            columns, filters = (_texts(node["extra_info"], k) for k in ("Projections", "Filters"))
            if not columns:
                return None
            if _MARK in columns[0]:
                found[id(node)] = columns[0].rpartition(_MARK)[2].strip('"'), _scan(filters)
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
    if scan.hashes is not None or not (scan.selection.blocks or scan.selection.times):
        return scan.hashes
    column, hashes = _hash_column(table), set[str]()
    for snapshot in snapshots:
        for rows in snapshot.read(table, [column], scan.selection):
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


def _scan(filters: list[str]) -> Scan:
    """Each filter tests one column, and all of them hold."""
    hashes, ranges = None, {}
    for text in filters:
        tests, joints = _TEST.findall(text), _TEST.sub("", text)
        if len({test[0] for test in tests}) != 1 or not _JOINTS.fullmatch(joints):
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
    return Scan(selection, hashes)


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
