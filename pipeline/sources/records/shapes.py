"""The JSON that a record may hold, spelled as a node spells it. Other keys are skipped.

The scanner reads its keys from these structs too. A nested field is named as its `Node`.
"""

from typing import Annotated, Any

import msgspec

# 0x hex from a node; decimal text and JSON integers are taken too.
Quantity = str | int | None


class MalformedError(ValueError):
    """A record or a trace goes to the rejects, with this message as its cause."""


class Shape(msgspec.Struct, rename="camel", gc=False):
    """No shape can hold a cycle, so the garbage collector need not track them."""


class Log(Shape, gc=False):
    address: str
    topics: Annotated[tuple[str, ...], msgspec.Meta(max_length=4)] = ()
    data: str | None = None
    log_index: Quantity = None


class Receipt(Shape, gc=False):
    transaction_hash: str | None = None
    transaction_index: Quantity = None
    block_hash: str | None = None
    block_number: Quantity = None
    sender: str | None = msgspec.field(name="from", default=None)
    status: Quantity | bool = None
    gas_used: Quantity = None
    effective_gas_price: Quantity = None
    contract_address: str | None = None
    logs: list[Log] | None = None
    l1_fee: Quantity = None
    blob_gas_used: Quantity = None
    blob_gas_price: Quantity = None
    operator_fee_scalar: Quantity = None
    operator_fee_constant: Quantity = None
    da_footprint_gas_scalar: Quantity = None
    token_ratio: Quantity = None


class Authorization(Shape, gc=False):
    chain_id: Quantity = None
    address: str | None = None
    nonce: Quantity = None
    y_parity: Quantity = None
    v: Quantity = None
    r: Quantity = None
    s: Quantity = None


class Frame(Shape, gc=False):
    type: str | None = None
    sender: str | None = msgspec.field(name="from", default=None)
    to: str | None = None
    value: Quantity = None
    input: str | None = None
    error: str | None = None
    calls: list[Any] | None = None  # frames, which are checked one at a time


class Token(Shape, gc=False):
    address: Annotated[str, msgspec.Meta(pattern=r"\A0[xX][0-9a-fA-F]{40}\Z")]
    symbol: Annotated[str, msgspec.Meta(max_length=256)] | None = None
    decimals: Annotated[int, msgspec.Meta(ge=0, le=255)] | None = None
    name: Annotated[str, msgspec.Meta(max_length=256)] | None = None


class Price(Shape, gc=False, omit_defaults=True):
    usd: Annotated[float, msgspec.Meta(gt=0, lt=1e15)]  # for a whole unit
    address: Annotated[str, msgspec.Meta(pattern=r"\A0[xX][0-9a-fA-F]{40}\Z")] | None = None
    decimals: Annotated[int, msgspec.Meta(ge=0, le=77)] | None = None


class Transaction(Shape, gc=False):
    hash: str | None = None
    sender: str | None = msgspec.field(name="from", default=None)
    to: str | None = None
    nonce: Quantity = None
    value: Quantity = None
    input: str | None = None
    gas: Quantity = None
    gas_price: Quantity = None
    type: Quantity = None
    transaction_index: Quantity = None
    block_hash: str | None = None
    block_number: Quantity = None
    block_timestamp: Quantity = None
    mint: Quantity = None
    authorizations: list[Authorization] | None = msgspec.field(
        name="authorizationList", default=None
    )


class Block(Shape, gc=False):
    number: str | int
    hash: str
    transactions: list[Transaction]
    parent_hash: str | None = None
    timestamp: Quantity = None
    miner: str | None = None
    gas_used: Quantity = None
    gas_limit: Quantity = None
    base_fee_per_gas: Quantity = None


class Record(msgspec.Struct, gc=False):
    chain_id: Quantity = None
    timestamp: Quantity = None
    block: Block | None = None
    receipts: list[Receipt | None] | None = None
    transaction: Transaction | None = None
    receipt: Receipt | None = None
    retract_above: Quantity = None
    signals: dict[str, str | int | float | bool | None] | None = None
    # These are checked later, since a fault in them must not cost a block or a transaction.
    traces: Any = None
    trace: Any = None
    token: Any = None
    price: Any = None
    transaction_hash: Any = msgspec.field(name="transactionHash", default=None)
    transaction_index: Any = msgspec.field(name="transactionIndex", default=None)
    block_hash: Any = msgspec.field(name="blockHash", default=None)
    block_number: Any = msgspec.field(name="blockNumber", default=None)
