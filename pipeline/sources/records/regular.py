"""The fast route from lines to columns, for blocks and loose transactions as nodes write them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hdc.compiling import kernel
from pipeline.evm.facts.text import Characters, address_keys, buffers
from pipeline.sources.limits import MAX_CALL_DEPTH, MAX_NESTING
from pipeline.sources.records import scanner
from pipeline.sources.records.frames import SpelledCalls
from pipeline.sources.records.intrinsics import copy
from pipeline.sources.records.scanner import Node
from pipeline.sources.records.spelled import Columns, Spelled
from storage.types.batch import Indices, RecordKind

Line = bytes | bytearray | memoryview

_BYTES_AN_OBJECT = 64  # no real transaction, receipt or log is shorter
_FEW_LINES = 256
_MAX_BYTES = 2**30  # spans are 32-bit

_key_table = cache(scanner.key_table)


@dataclass(frozen=True)
class _Objects:
    text: Characters
    nodes: NDArray[np.uint8]
    spans: NDArray[np.int32]
    seen: NDArray[np.bool_]

    def rows(self, node: Node) -> Indices:
        return np.flatnonzero(self.nodes == node.value)

    def has(self, node: Node, rows: Indices, field: str) -> NDArray[np.bool_]:
        lengths = self.spans[rows, _slot(node, field), 1]
        return np.asarray((lengths >= 0) | (lengths == scanner.OPENED))

    def columns(self, node: Node, rows: Indices) -> Columns:
        seen = self.seen[node] | self.seen[Node.TRACE] if node == Node.CALL else self.seen[node]
        slots, nothing = np.flatnonzero(seen), pa.nulls(len(rows), pa.string())
        validity, offsets, characters, starts = _gather(self.text, self.spans, rows, slots)
        places = {slot: place for place, slot in enumerate(slots.tolist())}

        @cache
        def column(field: str) -> pa.Array:
            if (at := places.get(_slot(node, field))) is None:
                return nothing
            parts = validity[at], offsets[at], characters[starts[at] : starts[at + 1]]
            return pa.Array.from_buffers(pa.string(), len(rows), list(map(pa.py_buffer, parts)))

        return column


@kernel
def _gather(text: Characters, spans: Any, rows: Any, slots: Any) -> tuple[Any, Any, Any, Any]:
    """Copy the given objects (-1 for none) into a column a slot, going through the text once.

    Give each column's validity and offsets, all their characters, and where each one's start.
    """
    offsets = np.zeros((len(slots), len(rows) + 1), np.int32)
    validity = np.zeros((len(slots), len(rows) // 8 + 1), np.uint8)
    for place in range(len(rows)):
        for column in range(len(slots)):
            length = spans[rows[place], slots[column], 1] if rows[place] >= 0 else scanner.ABSENT
            offsets[column, place + 1] = offsets[column, place] + max(length, 0)
            validity[column, place >> 3] |= np.uint8(length >= 0) << (place & 7)
    starts = np.zeros(len(slots) + 1, np.int64)
    for column in range(len(slots)):
        starts[column + 1] = starts[column] + offsets[column, -1]
    characters = np.empty(starts[-1], np.uint8)
    for place in range(len(rows)):
        for column in range(len(slots)):
            length = offsets[column, place + 1] - offsets[column, place]
            if length:
                at = starts[column] + offsets[column, place]
                copy(characters, at, text, spans[rows[place], slots[column], 0], length)
    return validity, offsets, characters, starts


@cache
def _slot(node: Node, field: str) -> int:
    if field.startswith("topic"):
        return scanner.FIRST_TOPIC_SLOT + int(field[-1])
    return scanner.SHAPES[node].__struct_fields__.index(field)


def spelled_if_regular(lines: Sequence[Line]) -> Spelled | None:
    """Give None unless every line is a block or a transaction with its own receipts, in order."""
    objects = _scan(lines)
    if objects is None:
        return None
    records, blocks = objects.rows(Node.RECORD), objects.rows(Node.BLOCK)
    transactions, receipts = objects.rows(Node.TRANSACTION), objects.rows(Node.RECEIPT)
    whole = objects.has(Node.RECORD, records, "block")
    tx_counts = _counts(records, transactions)
    expected = {"receipts": whole, "transaction": ~whole, "receipt": ~whole}
    if not (
        len(records) == len(lines)
        and all(
            (objects.has(Node.RECORD, records, field) == expected.get(field, False)).all()
            for field in (*expected, "retract_above", "signals")
        )
        and objects.has(Node.BLOCK, blocks, "transactions").all()
        and np.array_equal(tx_counts, _counts(records, receipts))
    ):
        return None
    calls = _calls(objects, records, whole, tx_counts)
    if calls is None:
        return None
    grants = objects.rows(Node.AUTHORIZATION)
    block_rows = np.full(len(records), -1, np.int64)
    block_rows[whole] = blocks
    logs, unknown = objects.rows(Node.LOG), ~objects.has(Node.RECEIPT, receipts, "logs")
    spelled = Spelled(
        kinds=np.where(whole, RecordKind.BLOCK, RecordKind.LOOSE).astype(np.uint8),
        tx_counts=tx_counts,
        log_counts=pa.array(_counts(receipts, logs), pa.int32(), mask=unknown),
        records=objects.columns(Node.RECORD, records),
        blocks=objects.columns(Node.BLOCK, block_rows),
        transactions=objects.columns(Node.TRANSACTION, transactions),
        receipts=objects.columns(Node.RECEIPT, receipts),
        logs=objects.columns(Node.LOG, logs),
        authorization_counts=_counts(transactions, grants),
        authorizations=objects.columns(Node.AUTHORIZATION, grants),
        calls=calls,
        tokens=pa.nulls(len(records), pa.string()),
    )
    return spelled if _parts_agree(spelled) else None


def _calls(
    objects: _Objects, records: Indices, whole: NDArray[np.bool_], tx_counts: Indices
) -> SpelledCalls | None:
    """Give None unless each record has a trace or a null for every transaction, or no traces."""
    listed, single = (objects.has(Node.RECORD, records, key) for key in ("traces", "trace"))
    roots, traced = objects.rows(Node.TRACE), listed | single
    if (listed & ~whole | single & whole).any():
        return None
    if not np.array_equal(_counts(records, roots), tx_counts * traced):
        return None
    counts = np.zeros(tx_counts.sum(), np.int64)
    if not len(roots):
        return SpelledCalls(counts, np.empty(0, np.int32), lambda _: pa.nulls(0, pa.string()))
    frames = np.flatnonzero(objects.nodes >= Node.TRACE.value)  # the last two that have a row
    levels = objects.spans[frames, scanner.LEVEL_SLOT, 0]
    frames, levels = frames[levels >= 0], levels[levels >= 0]
    sizes = _counts(roots, frames)
    depths = (levels - np.repeat(objects.spans[roots, scanner.LEVEL_SLOT, 0], sizes)) // 2
    # Any other value reads the same as a number or as text, but an error must be text.
    starts, lengths = objects.spans[frames, _slot(Node.CALL, "error")].T
    if (depths > MAX_CALL_DEPTH).any() or (
        objects.text[starts[lengths >= 0] - 1] != ord('"')
    ).any():
        return None
    counts[np.repeat(traced, tx_counts)] = sizes
    return SpelledCalls(counts, depths, objects.columns(Node.CALL, frames))


def _joined(lines: list[Line]) -> Characters:
    parts = [*lines, scanner.PADDING]
    if len(parts) > _FEW_LINES:
        return np.frombuffer(b"\n".join(parts), np.uint8)
    # `join` would hold the GIL while it copies views, and so stall the engine.
    feed = np.frombuffer(b"\n", np.uint8)
    text = np.concatenate([x for part in parts for x in (np.frombuffer(part, np.uint8), feed)])
    text.flags.writeable = False  # as the other is, so that the kernels are compiled once
    return text[:-1]


def _scan(lines: Sequence[Line]) -> _Objects | None:
    text = _joined([line[:-1] if line[-1:] == b"\n" else line for line in lines])
    if len(text) > _MAX_BYTES:
        return None
    room = len(text) // _BYTES_AN_OBJECT + 1
    nodes = np.empty(room, np.uint8)
    spans = np.empty((room, scanner.SLOTS, 2), np.int32)
    seen, stack = (
        np.zeros((len(Node), scanner.SLOTS), np.bool_),
        np.empty((MAX_NESTING, 2), np.int64),
    )
    count = scanner.scan(text, _key_table(), nodes, spans, seen, stack)
    return None if count < 0 else _Objects(text, nodes[:count], spans, seen)


def _counts(owners: Indices, members: Indices) -> Indices:
    """Count each owner's members: objects are numbered in the order of the text."""
    if not len(members):
        return np.zeros(len(owners), np.int64)
    return np.diff(np.searchsorted(members, owners), append=len(members))


def _parts_agree(spelled: Spelled) -> bool:
    """Say whether every hash and height is spelled the same wherever it is repeated."""
    owners = np.repeat(np.arange(len(spelled.kinds)), spelled.tx_counts)
    hashes = spelled.transactions("hash")
    pairs = [(hashes, spelled.receipts("transaction_hash"))]
    for field in ("hash", "number"):
        own, told = spelled.transactions(f"block_{field}"), spelled.receipts(f"block_{field}")
        block = spelled.blocks(field).take(owners)
        pairs += [(own, told), (block, pc.coalesce(own, told))]
    if any(pc.any(pc.not_equal(one, other)).as_py() for one, other in pairs):
        return False
    keys = np.sort(address_keys(*buffers(hashes)) + owners.astype(np.uint64))
    return not (keys[1:] == keys[:-1]).any()
