"""The JSON that a record may hold, spelled as a node spells it. Other keys are skipped.

The scanner reads its keys from these structs too. A nested field is named as its `Node`.
"""

from typing import Annotated

import msgspec

# 0x hex from a node; decimal text and JSON integers are taken too.
Quantity = str | int | None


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
    receipts: list[Receipt] | None = None
    transaction: Transaction | None = None
    receipt: Receipt | None = None
    retract_above: Quantity = None
    signals: dict[str, str | int | float | bool | None] | None = None
