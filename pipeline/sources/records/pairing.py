"""Decide what kind of record one JSON object is, and pair its transactions with receipts."""

from collections.abc import Sequence

import msgspec

from pipeline.sources.records.shapes import Block, Quantity, Receipt, Record, Transaction
from storage.types.batch import RecordKind

_NO_RECEIPT = Receipt()


class MalformedError(ValueError):
    """The record goes to the rejects, with this message as its cause."""


class Paired(msgspec.Struct, gc=False):
    """A record whose parts belong together, before its values are checked."""

    kind: RecordKind
    record: Record
    transactions: Sequence[Transaction] = ()
    receipts: Sequence[Receipt] = ()


REJECTED = Paired(RecordKind.REJECT, Record())


def paired(record: Record) -> Paired:
    parts = (record.block, record.transaction, record.retract_above, record.signals)
    if parts.count(None) != len(parts) - 1:
        raise MalformedError(
            "a record needs exactly one of the keys block, transaction, retract_above and signals"
        )
    if record.block is not None:
        return _paired_block(record.block, record)
    if record.transaction is not None:
        return _paired_loose(record.transaction, record)
    return Paired(RecordKind.RETRACT if record.signals is None else RecordKind.SIGNALS, record)


def _paired_loose(transaction: Transaction, record: Record) -> Paired:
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
    return Paired(RecordKind.LOOSE, record, (transaction,), (receipt,))


def _paired_block(block: Block, record: Record) -> Paired:
    transactions = block.transactions
    hashes = [transaction.hash for transaction in transactions]
    known = [tx_hash.lower() for tx_hash in hashes if tx_hash]
    if len(set(known)) < len(known):
        raise MalformedError("the block lists a transaction twice")
    _require_place("a transaction", transactions, block)
    if record.receipts is None:
        return Paired(RecordKind.BLOCK, record, transactions, [_NO_RECEIPT] * len(transactions))
    _require_place("a receipt", record.receipts, block)
    return Paired(RecordKind.BLOCK, record, transactions, _in_order(record.receipts, hashes))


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
