"""Decide what kind of record one JSON object is, and pair its transactions with receipts."""

from collections.abc import Sequence

import msgspec

from pipeline.sources.records.shapes import Block, Quantity, Receipt, Record, Transaction
from storage.batch import RecordKind

_NO_RECEIPT = Receipt()


class MalformedError(ValueError):
    """The record goes to the rejects, with this message as its cause."""


class Entry(msgspec.Struct, gc=False):
    """One row of the batch's record table, before its values are checked."""

    kind: RecordKind
    chain_id: Quantity = None
    block_number: Quantity = None
    block_hash: str | None = None
    timestamp: Quantity = None
    transactions: Sequence[Transaction] = ()
    receipts: Sequence[Receipt] = ()
    block: Block | None = None
    signals: str | None = None
    cause: str | None = None
    excerpt: str | None = None


def entry_of(record: Record, default_chain_id: int | None) -> Entry:
    parts = (record.block, record.transaction, record.retract_above, record.signals)
    if parts.count(None) != len(parts) - 1:
        raise MalformedError(
            "a record needs exactly one of the keys block, transaction, retract_above and signals"
        )
    chain_id = first_known(record.chain_id, default_chain_id)
    if chain_id is None:
        raise MalformedError("chain_id is missing; add it to the record, or pass --chain")
    if record.block is not None:
        return _block_entry(chain_id, record.block, record)
    if record.transaction is not None:
        return _loose_entry(chain_id, record.transaction, record)
    if record.signals is not None:
        signals = msgspec.json.encode(record.signals).decode()
        return Entry(RecordKind.SIGNALS, chain_id, timestamp=record.timestamp, signals=signals)
    return Entry(RecordKind.RETRACT, chain_id, record.retract_above)


def first_known(first: Quantity, second: Quantity) -> Quantity:
    return second if first is None else first


def _loose_entry(chain_id: Quantity, transaction: Transaction, record: Record) -> Entry:
    receipt = record.receipt or _NO_RECEIPT
    for name, own, told in (
        ("hash", transaction.hash, receipt.transaction_hash),
        ("blockHash", transaction.block_hash, receipt.block_hash),
        ("blockNumber", transaction.block_number, receipt.block_number),
    ):
        if _differ(own, told):
            raise MalformedError(
                f"the receipt does not match its transaction: {name} is {told!r:.80}, "
                f"not {own!r:.80}"
            )
    return Entry(
        RecordKind.LOOSE,
        chain_id,
        first_known(transaction.block_number, receipt.block_number),
        transaction.block_hash or receipt.block_hash,
        first_known(record.timestamp, transaction.block_timestamp),
        (transaction,),
        (receipt,),
    )


def _block_entry(chain_id: Quantity, block: Block, record: Record) -> Entry:
    transactions = block.transactions
    hashes = [transaction.hash for transaction in transactions]
    if len(set(hashes)) < len(hashes) and None not in hashes:
        raise MalformedError("the block lists a transaction twice")
    _require_place("a transaction", transactions, block)
    if record.receipts is None:
        receipts = [_NO_RECEIPT] * len(transactions)
    else:
        _require_place("a receipt", record.receipts, block)
        receipts = _in_order(record.receipts, hashes)
    timestamp = first_known(block.timestamp, record.timestamp)
    return Entry(
        RecordKind.BLOCK,
        chain_id,
        block.number,
        block.hash,
        timestamp,
        transactions,
        receipts,
        block,
    )


def _require_place(what: str, parts: Sequence[Transaction | Receipt], block: Block) -> None:
    for own, told in (
        (block.hash, {part.block_hash for part in parts}),
        (block.number, {part.block_number for part in parts}),
    ):
        if others := sorted(str(other) for other in told if _differ(own, other)):
            raise MalformedError(
                f"{what} does not match its block: it is of block {others[0]:.80}, not {own!s:.80}"
            )


def _in_order(receipts: list[Receipt], hashes: list[str | None]) -> list[Receipt]:
    if len(receipts) != len(hashes):
        raise MalformedError(
            f"the receipts do not match their block: {len(receipts)} receipts "
            f"for {len(hashes)} transactions"
        )
    told = [receipt.transaction_hash for receipt in receipts]
    if told == hashes or not any(map(_differ, hashes, told)):
        return receipts
    by_hash = {str(receipt.transaction_hash).lower(): receipt for receipt in receipts}
    try:
        return [by_hash[str(tx_hash).lower()] for tx_hash in hashes]
    except KeyError as missing:
        raise MalformedError(
            f"the receipts do not match their block: none is for transaction {missing!s:.80}"
        ) from None


def _differ(one: Quantity, other: Quantity) -> bool:
    """Say whether two known values disagree, whatever their case, padding or base."""
    if one is None or other is None or one == other:
        return False
    try:
        return _number(one) != _number(other)
    except ValueError:
        return True


def _number(quantity: str | int) -> int:
    if isinstance(quantity, int):
        return quantity
    return int(quantity, 16 if quantity[:2].lower() == "0x" else 10)
