"""Lay entries out as the batch's three tables, a column at a time."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.sources.records.checker import ADDRESS_BYTES, HASH_BYTES, Checker
from pipeline.sources.records.entries import Entry
from pipeline.sources.records.shapes import Block, Log, Receipt, Transaction
from storage.batch import (
    LOG_SCHEMA,
    RECORD_SCHEMA,
    TRANSACTION_SCHEMA,
    Batch,
    Indices,
    RecordKind,
    offsets_of,
)

_LAST_SECOND = 253_402_300_799  # of the year 9999; a time in milliseconds is above it
_MAX_HEIGHT = 2**62  # leaves room to add to it
_MAX_TOPICS = 4
_NO_BLOCK = Block(0, "", [])


def tabulate(
    entries: Sequence[Entry], source: str, lines: Sequence[int]
) -> tuple[Batch, dict[int, str]]:
    """Return the batch and each faulty entry's cause. With any fault, the batch is unfit."""
    causes: dict[int, str] = {}
    transactions = list(chain.from_iterable([entry.transactions for entry in entries]))
    receipts = list(chain.from_iterable([entry.receipts for entry in entries]))
    log_lists = [receipt.logs for receipt in receipts]
    log_counts = pa.array([None if logs is None else len(logs) for logs in log_lists], pa.int32())
    tx_offsets = offsets_of(np.array([len(entry.transactions) for entry in entries], np.int64))

    def locate_transaction(row: int) -> tuple[int, str]:
        record, place = _owner(tx_offsets, row)
        return record, f"transaction {place}: " if entries[record].block else ""

    def locate_log(row: int) -> tuple[int, str]:
        transaction, place = _owner(log_offsets, row)
        record, name = locate_transaction(transaction)
        return record, f"{name}log {place}: "

    log_offsets = offsets_of(log_counts.fill_null(0).to_numpy())
    records = _record_columns(entries, Checker(causes, lambda row: (row, "")))
    records["tx_count"] = pa.array(np.diff(tx_offsets), pa.int32())
    records["source"] = pa.repeat(source.encode(errors="replace").decode(), len(entries))
    records["line"] = pa.array(lines, pa.int64())
    check = Checker(causes, locate_transaction)
    rows = _transaction_columns(transactions, receipts, check)
    rows |= _inherited_columns(records, rows["tx_index"], tx_offsets, check)
    rows["log_count"] = log_counts
    logs = list(chain.from_iterable(filter(None, log_lists)))
    batch = Batch(
        pa.table(records, RECORD_SCHEMA),
        pa.table(rows, TRANSACTION_SCHEMA),
        pa.table(_log_columns(logs, Checker(causes, locate_log)), LOG_SCHEMA),
    )
    return batch, causes


def _owner(offsets: Indices, row: int) -> tuple[int, int]:
    parent = int(np.searchsorted(offsets, row, side="right")) - 1
    return parent, row - int(offsets[parent])


def _record_columns(entries: Sequence[Entry], check: Checker) -> dict[str, Any]:
    kinds = np.array([entry.kind for entry in entries], np.uint8)
    blocks = [entry.block or _NO_BLOCK for entry in entries]
    heights = [entry.block_number for entry in entries]
    times = [entry.timestamp for entry in entries]
    columns = {
        "kind": pa.array(kinds),
        "chain_id": check.integer("chain_id", [e.chain_id for e in entries], pa.int64()),
        "block_number": check.integer("the block number", heights, pa.int64(), most=_MAX_HEIGHT),
        "block_hash": check.hex("the block hash", [e.block_hash for e in entries], HASH_BYTES),
        "parent_hash": check.hex("parentHash", [b.parent_hash for b in blocks], HASH_BYTES),
        "timestamp": check.integer("timestamp (seconds)", times, pa.int64(), most=_LAST_SECOND),
        "miner": check.hex("miner", [b.miner for b in blocks], ADDRESS_BYTES),
        "gas_used": check.integer("gasUsed", [b.gas_used for b in blocks], pa.uint64()),
        "gas_limit": check.integer("gasLimit", [b.gas_limit for b in blocks], pa.uint64()),
        "base_fee_per_gas": check.amount("baseFeePerGas", [b.base_fee_per_gas for b in blocks]),
        "signals": pa.array([entry.signals for entry in entries], pa.string()),
        "cause": pa.array([entry.cause for entry in entries], pa.string()),
        "excerpt": pa.array([entry.excerpt for entry in entries], pa.string()),
    }
    for name, needed in (
        ("chain_id", kinds != RecordKind.REJECT),
        ("block_number", kinds <= RecordKind.RETRACT),
        ("block_hash", kinds == RecordKind.BLOCK),
    ):
        check.require(name.replace("block_", "the block "), columns[name], needed)
    return columns


def _transaction_columns(
    transactions: list[Transaction], receipts: list[Receipt], check: Checker
) -> dict[str, Any]:
    def either(own: list[Any], field: str) -> list[Any]:
        if None not in own:
            return own
        pairs = zip(own, receipts, strict=True)
        return [getattr(receipt, field) if value is None else value for value, receipt in pairs]

    hashes = either([t.hash for t in transactions], "transaction_hash")
    senders = either([t.sender for t in transactions], "sender")
    indices = either([t.transaction_index for t in transactions], "transaction_index")
    prices = [
        r.effective_gas_price or t.gas_price for r, t in zip(receipts, transactions, strict=True)
    ]
    # Some nodes spell a creation's missing callee "0x".
    callees = [None if t.to == "0x" else t.to for t in transactions]
    created = [r.contract_address for r in receipts]
    nonces = [t.nonce for t in transactions]
    return {
        "hash": check.require("hash", check.hex("hash", hashes, HASH_BYTES)),
        "from_address": check.require("from", check.hex("from", senders, ADDRESS_BYTES)),
        "to_address": check.hex("to", callees, ADDRESS_BYTES),
        "tx_index": check.integer("transactionIndex", indices, pa.int64()),
        # A few chains put a key above the 64-bit count; the transaction is still worth keeping.
        "nonce": check.integer("nonce", nonces, pa.uint64(), drop_larger=True),
        "value": check.amount("value", [t.value for t in transactions]),
        "input": check.hex("input", [t.input for t in transactions]),
        "gas": check.integer("gas", [t.gas for t in transactions], pa.uint64()),
        "gas_price": check.amount("the gas price", prices),
        "tx_type": check.integer("type", [t.type for t in transactions], pa.int64()),
        "gas_used": check.integer("gasUsed", [r.gas_used for r in receipts], pa.uint64()),
        "status": check.integer("status", [r.status for r in receipts], pa.int8(), most=1),
        "contract_address": check.hex("contractAddress", created, ADDRESS_BYTES),
    }


def _inherited_columns(
    records: dict[str, Any], tx_index: pa.Array, tx_offsets: Indices, check: Checker
) -> dict[str, Any]:
    owners = np.repeat(np.arange(len(tx_offsets) - 1), np.diff(tx_offsets))
    if tx_index.null_count:
        loose = records["kind"].to_numpy()[owners] != RecordKind.BLOCK
        positions = pa.array(np.arange(len(owners)) - tx_offsets[owners], mask=loose)
        tx_index = check.require("transactionIndex", pc.coalesce(tx_index, positions))
    times = records["timestamp"].cast(pa.timestamp("s")).cast(pa.timestamp("ms"))
    return {
        **{name: records[name].take(owners) for name in ("chain_id", "block_number", "block_hash")},
        "block_time": times.take(owners),
        "tx_index": tx_index,
    }


def _log_columns(logs: list[Log], check: Checker) -> dict[str, Any]:
    topics = [log.topics for log in logs]
    counts = np.fromiter(map(len, topics), np.int64, len(topics))
    check.fault(counts > _MAX_TOPICS, lambda row: f"{counts[row]} topics; a log has at most 4")
    offsets = offsets_of(counts)
    check_topics = Checker(check.causes, lambda row: check.locate(_owner(offsets, row)[0]))
    flat = check_topics.hex("a topic", list(chain.from_iterable(topics)), HASH_BYTES)
    check_topics.require("a topic", flat)
    addresses = check.hex("address", [log.address for log in logs], ADDRESS_BYTES)
    return {
        "log_index": check.integer("logIndex", [log.log_index for log in logs], pa.int64()),
        "address": check.require("address", addresses),
        **{
            f"topic{place}": flat.take(pa.array(offsets[:-1] + place, mask=counts <= place))
            for place in range(_MAX_TOPICS)
        },
        "data": check.hex("data", [log.data for log in logs]),
    }
