"""Decide what kind of record one JSON object is, and pair its transactions with their parts."""

from collections.abc import Sequence

import msgspec

from pipeline.sources.records.frames import Flat, flatten
from pipeline.sources.records.shapes import (
    Block,
    MalformedError,
    Price,
    Quantity,
    Receipt,
    Record,
    Token,
    Transaction,
)
from storage.types.batch import RecordKind

_NO_RECEIPT = Receipt()


class Paired(msgspec.Struct, gc=False):
    """A record whose parts belong together, before its values are checked."""

    kind: RecordKind
    record: Record
    transactions: Sequence[Transaction] = ()
    receipts: Sequence[Receipt] = ()
    traces: Sequence[Flat] = ()  # one for each transaction, or none at all
    refused: Sequence[str] = ()  # why traces or receipts were left out
    unreceipted: Sequence[str | None] = ()  # the hashes that a block's receipts lack
    token: Token | None = None


REJECTED = Paired(RecordKind.REJECT, Record())


def paired(record: Record) -> Paired:
    parts: tuple[object, ...]
    parts = (record.block, record.transaction, record.retract_above, record.signals)
    if stands_alone := parts.count(None) == len(parts):
        parts = (record.trace, record.token, record.price)
    if parts.count(None) != len(parts) - 1:
        raise MalformedError(
            "a record needs exactly one of the keys block, transaction, retract_above and signals, "
            "or else one of trace, token and price"
        )
    if stands_alone and record.price is not None:
        return _paired_price(record)
    if stands_alone:
        return _paired_trace(record) if record.token is None else _paired_token(record)
    if record.block is not None:
        return _with_traces(_paired_block(record.block, record))
    if record.transaction is not None:
        return _with_traces(_paired_loose(record.transaction, record))
    return Paired(RecordKind.RETRACT if record.signals is None else RecordKind.SIGNALS, record)


def trace_refusal(tx_hash: str | None, cause: object) -> str:
    subject = f"the trace of {tx_hash.lower():.66}" if tx_hash else "the trace"
    return f"{subject} is refused: {cause}"


def _with_traces(pair: Paired) -> Paired:
    record, count = pair.record, len(pair.transactions)
    if record.trace is None and record.traces is None:
        return pair
    whole = pair.kind == RecordKind.BLOCK
    traces, misplaced = (record.traces, record.trace) if whole else ([record.trace], record.traces)
    if misplaced is not None or not isinstance(traces, list | tuple):
        cause = "a block takes a list under traces, and a transaction one frame under trace"
        return msgspec.structs.replace(
            pair, refused=[*pair.refused, f"the traces are refused: {cause}"]
        )
    if len(traces) != count:
        cause = f"the traces are refused: {len(traces)} traces for {count} transactions"
        return msgspec.structs.replace(pair, refused=[*pair.refused, cause])
    flats: list[Flat] = []
    refused = list(pair.refused)
    for trace, transaction, receipt in zip(traces, pair.transactions, pair.receipts, strict=True):
        try:
            flats.append([] if trace is None else flatten(trace))
        except MalformedError as error:
            flats.append([])
            refused.append(trace_refusal(transaction.hash or receipt.transaction_hash, error))
    return msgspec.structs.replace(pair, traces=flats, refused=refused)


def _paired_trace(record: Record) -> Paired:
    """Stand in for the transaction with what the record and its root call tell of it."""
    place = {
        "transactionHash": record.transaction_hash,
        "transactionIndex": record.transaction_index,
        "blockHash": record.block_hash,
        "blockNumber": record.block_number,
    }
    receipt = msgspec.convert(place, Receipt)
    try:
        flat = flatten(record.trace)
    except MalformedError as error:
        raise MalformedError(trace_refusal(receipt.transaction_hash, error)) from None
    root = flat[0][1]
    callee = None if (root.type or "").upper().startswith("CREATE") else root.to
    transaction = Transaction(
        sender=root.sender, to=callee, value=root.value or 0, input=root.input
    )
    return Paired(RecordKind.TRACE, record, (transaction,), (receipt,), (flat,))


def _paired_token(record: Record) -> Paired:
    try:
        token = msgspec.convert(record.token, Token)
        msgspec.json.encode(token)  # refuses half of a surrogate pair
    except (msgspec.ValidationError, UnicodeError) as error:
        raise MalformedError(f"the token is malformed: {error}") from None
    token.address = token.address.lower()
    return Paired(RecordKind.TOKEN, record, token=token)


def _paired_price(record: Record) -> Paired:
    """A price travels as a producer's signals do: to every shard, in order, and once."""
    try:
        price = msgspec.convert(record.price, Price, strict=False)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise MalformedError(f"the price is malformed: {error}") from None
    if price.address and price.decimals is None:
        raise MalformedError("the price is malformed: a token's price needs its decimals")
    price.address = price.address and price.address.lower()
    return Paired(RecordKind.SIGNALS, msgspec.structs.replace(record, signals={"price": price}))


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
    given = [receipt for receipt in record.receipts if receipt is not None]
    _require_place("a receipt", given, block)
    receipts = _in_order([receipt or _NO_RECEIPT for receipt in record.receipts], hashes)
    used = set(map(id, receipts))
    strays = [receipt.transaction_hash for receipt in given if id(receipt) not in used]
    if strays and len(strays) == len(given) and transactions:
        raise MalformedError(
            f"the receipts do not match their block: none is for transaction {hashes[0]!s:.80}"
        )
    refused = [f"the receipt of {h!s:.66} is refused: it is spare in its block" for h in strays]
    lacking = [h for h, receipt in zip(hashes, receipts, strict=True) if receipt is _NO_RECEIPT]
    return Paired(RecordKind.BLOCK, record, transactions, receipts, (), refused, lacking)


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
    """Give each transaction its receipt, or `_NO_RECEIPT`."""
    told = [receipt.transaction_hash for receipt in receipts]
    if told == hashes or (len(told) == len(hashes) and not any(map(_differ, hashes, told))):
        return receipts
    given = [receipt for receipt in receipts if receipt is not _NO_RECEIPT]
    if not all(receipt.transaction_hash for receipt in given):
        raise MalformedError(
            f"the receipts do not match their block: {len(receipts)} receipts "
            f"for {len(hashes)} transactions, and not all name their transactionHash"
        )
    by_hash = {str(receipt.transaction_hash).lower(): receipt for receipt in reversed(given)}
    return [by_hash.get(str(tx_hash).lower(), _NO_RECEIPT) for tx_hash in hashes]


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
