"""Check spelled records a column at a time, and lay them out as the batch's tables."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.evm.chains import Chains
from pipeline.sources.records.checker import ADDRESS_BYTES, HASH_BYTES, Checker
from pipeline.sources.records.extras import authorizations, extra_fees
from pipeline.sources.records.frames import tabulate_calls
from pipeline.sources.records.pairing import trace_refusal
from pipeline.sources.records.spelled import Columns, Spelled
from pipeline.sources.records.times import LAST_SECOND, in_seconds
from storage.types.batch import (
    LOG_SCHEMA,
    RECORD_SCHEMA,
    TRANSACTION_SCHEMA,
    Batch,
    Indices,
    RecordKind,
    offsets_of,
    table_of,
)

_MAX_HEIGHT = 2**62  # leaves room to add to it
_NO_TEXT = pa.scalar(None, pa.string())


def tabulate(
    spelled: Spelled, origins: Mapping[str, pa.Array], chain_id: int | None, chains: Chains | None
) -> tuple[Batch, dict[int, str], list[tuple[int, str]]]:
    """Return the batch, each faulty record's cause, and each refused trace's record and cause.

    With a faulty record the batch is unfit. A refused trace is only left out of it.
    """
    causes: dict[int, str] = {}
    tx_offsets = offsets_of(spelled.tx_counts)

    def locate_transaction(row: int) -> tuple[int, str]:
        record, place = _owner(tx_offsets, row)
        return record, f"transaction {place}: " if spelled.kinds[record] == RecordKind.BLOCK else ""

    def locate_log(row: int) -> tuple[int, str]:
        transaction, place = _owner(log_offsets, row)
        record, name = locate_transaction(transaction)
        return record, f"{name}log {place}: "

    log_offsets = offsets_of(spelled.log_counts.fill_null(0).to_numpy())
    check = Checker(causes, lambda row: (row, ""))
    records = _record_columns(spelled, chain_id, check)
    records["timestamp"] = _seconds(records, chains, check)
    check = Checker(causes, locate_transaction)
    rows = _transaction_columns(spelled.transactions, spelled.receipts, check)
    rows |= _inherited_columns(records, rows, tx_offsets, check)
    rows["authorizations"] = authorizations(
        spelled.authorization_counts, spelled.authorizations, check
    )
    rows["call_count"], calls, faults = tabulate_calls(spelled.calls, rows)
    refused = [
        (_owner(tx_offsets, row)[0], trace_refusal(rows["hash"][row].as_py(), fault))
        for row, fault in sorted(faults.items())
    ]
    causes |= {at: cause for at, cause in refused if spelled.kinds[at] == RecordKind.TRACE}
    batch = Batch(
        table_of({**records, **origins}, RECORD_SCHEMA),
        table_of({**rows, "log_count": spelled.log_counts}, TRANSACTION_SCHEMA),
        table_of(_log_columns(spelled.logs, Checker(causes, locate_log)), LOG_SCHEMA),
        calls,
    )
    return batch, causes, refused


def _owner(offsets: Indices, row: int) -> tuple[int, int]:
    parent = int(np.searchsorted(offsets, row, side="right")) - 1
    return parent, row - int(offsets[parent])


def _either(first: pa.Array, columns: Columns, field: str) -> pa.Array:
    return pc.coalesce(first, columns(field)) if first.null_count else first


def _record_columns(spelled: Spelled, chain_id: int | None, check: Checker) -> dict[str, Any]:
    kinds, record, block = spelled.kinds, spelled.records, spelled.blocks
    transaction, receipt = spelled.transactions, spelled.receipts
    heights = pc.coalesce(block("number"), record("retract_above"))
    hashes, times = block("hash"), pc.coalesce(block("timestamp"), record("timestamp"))
    if (loose := (kinds == RecordKind.LOOSE) | (kinds == RecordKind.TRACE)).any():
        own = pa.array(offsets_of(spelled.tx_counts)[:-1], mask=~loose)
        heights, hashes = (
            pc.coalesce(told, _either(transaction(field), receipt, field).take(own))
            for told, field in ((heights, "block_number"), (hashes, "block_hash"))
        )
        times = pc.coalesce(times, transaction("block_timestamp").take(own))
    chain_ids = record("chain_id")
    if chain_id is not None:
        chain_ids = pc.if_else(
            kinds == RecordKind.REJECT, _NO_TEXT, chain_ids.fill_null(f"{chain_id}")
        )
    columns = {
        "kind": pa.array(kinds),
        "tx_count": pa.array(spelled.tx_counts, pa.int32()),
        "chain_id": check.integer("chain_id", chain_ids, pa.int64()),
        "block_number": check.integer("the block number", heights, pa.int64(), most=_MAX_HEIGHT),
        "block_hash": check.hex("the block hash", hashes, HASH_BYTES),
        "parent_hash": check.hex("parentHash", block("parent_hash"), HASH_BYTES),
        "timestamp": check.integer("timestamp", times, pa.uint64()),
        "miner": check.hex("miner", block("miner"), ADDRESS_BYTES),
        "gas_used": check.integer("gasUsed", block("gas_used"), pa.uint64()),
        "gas_limit": check.integer("gasLimit", block("gas_limit"), pa.uint64()),
        "base_fee_per_gas": check.amount("baseFeePerGas", block("base_fee_per_gas")),
        "signals": record("signals"),
        "token": spelled.tokens,
    }
    check.require(
        "chain_id (or, for a file, --chain)", columns["chain_id"], kinds != RecordKind.REJECT
    )
    check.require("the block number", columns["block_number"], kinds <= RecordKind.RETRACT)
    check.require("the block hash", columns["block_hash"], kinds == RecordKind.BLOCK)
    return columns


def _seconds(records: dict[str, Any], chains: Chains | None, check: Checker) -> pa.Array:
    seconds = in_seconds(records["timestamp"], records["chain_id"], chains)
    unclear = seconds.fill_null(0).to_numpy() > LAST_SECOND
    check.fault(
        unclear,
        lambda row: (
            f"timestamp {records['timestamp'][row]} is in no clear unit; "
            "give seconds, or set the chain's time_unit"
        ),
    )
    return pc.if_else(unclear, None, seconds).cast(pa.int64())


def _transaction_columns(transaction: Columns, receipt: Columns, check: Checker) -> dict[str, Any]:
    hashes = _either(transaction("hash"), receipt, "transaction_hash")
    senders = _either(transaction("sender"), receipt, "sender")
    indices = _either(transaction("transaction_index"), receipt, "transaction_index")
    prices = _either(receipt("effective_gas_price"), transaction, "gas_price")
    callees = transaction("to")
    # Some nodes spell a creation's missing callee "0x".
    if pc.any(creations := pc.equal(callees, "0x")).as_py():
        callees = pc.if_else(creations, _NO_TEXT, callees)
    return {
        "hash": check.hex("hash", hashes, HASH_BYTES),
        "from_address": check.require("from", check.hex("from", senders, ADDRESS_BYTES)),
        "to_address": check.hex("to", callees, ADDRESS_BYTES),
        "tx_index": check.integer("transactionIndex", indices, pa.int64()),
        # A few chains put a key above the 64-bit count; the transaction is still worth keeping.
        "nonce": check.integer("nonce", transaction("nonce"), pa.uint64(), drop_larger=True),
        "value": check.amount("value", transaction("value")),
        "input": check.hex("input", transaction("input")),
        "gas": check.integer("gas", transaction("gas"), pa.uint64()),
        "gas_price": check.amount("the gas price", prices),
        "tx_type": check.integer("type", transaction("type"), pa.int64()),
        "gas_used": check.integer("gasUsed", receipt("gas_used"), pa.uint64()),
        "status": check.integer("status", receipt("status"), pa.int8(), most=1),
        "contract_address": check.hex(
            "contractAddress", receipt("contract_address"), ADDRESS_BYTES
        ),
        "extra_fee": extra_fees(receipt, check),
        "mint": check.amount("mint", transaction("mint")),
    }


def _inherited_columns(
    records: dict[str, Any], rows: dict[str, Any], tx_offsets: Indices, check: Checker
) -> dict[str, Any]:
    owners = np.repeat(np.arange(len(tx_offsets) - 1), np.diff(tx_offsets))
    kinds, tx_index = records["kind"].to_numpy()[owners], rows["tx_index"]
    needs_place = kinds != RecordKind.TRACE.value
    check.require("hash", rows["hash"], needs_place)
    if tx_index.null_count:
        loose = kinds != RecordKind.BLOCK
        positions = pa.array(np.arange(len(owners)) - tx_offsets[owners], mask=loose)
        tx_index = check.require("transactionIndex", pc.coalesce(tx_index, positions), needs_place)
    times = records["timestamp"].cast(pa.timestamp("s")).cast(pa.timestamp("ms"))
    return {
        **{name: records[name].take(owners) for name in ("chain_id", "block_number", "block_hash")},
        "block_time": times.take(owners),
        "tx_index": tx_index,
    }


def _log_columns(log: Columns, check: Checker) -> dict[str, Any]:
    columns = {
        "log_index": check.integer("logIndex", log("log_index"), pa.int64()),
        "address": check.require("address", check.hex("address", log("address"), ADDRESS_BYTES)),
        "data": check.hex("data", log("data")),
    }
    for name in ("topic0", "topic1", "topic2", "topic3"):
        columns[name] = check.hex(name, log(name), HASH_BYTES)
        if columns[name].null_count > log(name).null_count:
            check.require(name, columns[name], np.asarray(log(name).is_valid()))
    return columns
