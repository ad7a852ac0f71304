"""What the follower reads of a block and its receipts, and how they become one record."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import msgspec

from pipeline.evm.events import topics
from pipeline.sources.node.failures import Failure, Result

T = TypeVar("T")

_TOKEN_EVENTS = frozenset(topics("transfer", "punk"))
_ADDRESS = re.compile(r"0x[0-9a-f]{40}")


class _Shape(msgspec.Struct, rename="camel", gc=False):
    pass


class _Transaction(_Shape):
    hash: str


class BlockHeader(_Shape):
    number: str
    hash: str
    parent_hash: str | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.height < 2**62 or len(self.hash) != 66:
            raise ValueError("its number or hash is not valid")
        self.hash = self.hash.lower()
        self.parent_hash = self.parent_hash and self.parent_hash.lower()

    @property
    def height(self) -> int:
        return int(self.number, 16)


class Block(BlockHeader, kw_only=True):
    transactions: list[_Transaction]

    def outline(self) -> "Fetched":
        header = BlockHeader(self.number, self.hash, self.parent_hash)
        return Fetched(header, [tx.hash.lower() for tx in self.transactions])


class _Log(_Shape):
    transaction_hash: str | None = None
    removed: bool | None = None
    address: str | None = None
    topics: list[str | None] | None = None


class _Receipt(_Shape):
    transaction_hash: str
    block_hash: str | None = None
    logs: list[_Log] | None = None


@dataclass(frozen=True)
class Fetched:
    header: BlockHeader
    hashes: Sequence[str]  # of its transactions
    record: bytes = b""  # with no chain id and no traces
    tokens: Sequence[str] = ()  # the addresses of those that moved
    traces: Sequence[bytes | None] = ()  # a frame for each transaction, if any are known
    bad_traces: Sequence[str] = ()  # what is wrong with each that is malformed
    unreceipted: Sequence[str] = ()  # the transactions that have no receipt

    @classmethod
    def skipped(cls, height: int, below: str) -> "Fetched":
        """A height with no block has no record, and passes on the hash of the block below."""
        return cls(BlockHeader(hex(height), below, below), ())

    def traced_record(self) -> bytes:
        if not any(self.traces):
            return self.record
        frames = b",".join(frame or b"null" for frame in self.traces)
        return b'%b,"traces":[%b]}' % (self.record[:-1], frames)


@dataclass
class Draft:
    block: Block
    text: bytes
    receipts: dict[str, bytes] = field(default_factory=dict)
    tokens: set[str] = field(default_factory=set)
    absent: set[str] = field(default_factory=set)  # receipts that the node says it has not
    failure: Failure | None = None

    def missing(self) -> list[str]:
        return [tx.hash for tx in self.block.transactions if tx.hash.lower() not in self.receipts]

    def take(self, result: Result) -> None:
        receipt = parsed(result, _Receipt, "a receipt")
        if isinstance(receipt, Failure):
            self.failure = receipt
            return
        own = receipt.transaction_hash.lower()
        logs = receipt.logs or ()
        if (receipt.block_hash or self.block.hash).lower() != self.block.hash:
            self.failure = Failure("the node gave receipts of another block", 0)
        elif any(log.removed or (log.transaction_hash or own).lower() != own for log in logs):
            self.failure = Failure("the node gave a receipt with logs that are not its own", 0)
        elif isinstance(result, bytes):
            self.receipts[own] = result
            self.tokens.update(
                log.address.lower()
                for log in logs
                if log.address and log.topics and log.topics[0] in _TOKEN_EVENTS
            )

    def outcome(self, *, as_it_is: bool = False) -> Fetched | Failure:
        if self.missing() and not as_it_is:
            return self.failure or Failure("the node left out some receipts", 0)
        outline = self.block.outline()
        receipts = b",".join(self.receipts.get(own, b"null") for own in outline.hashes)
        record = b'{"block":%b,"receipts":[%b]}' % (self.text, receipts)
        tokens = sorted(filter(_ADDRESS.fullmatch, self.tokens))
        return replace(outline, record=record, tokens=tokens, unreceipted=self.missing())


def parsed(result: Result, shape: type[T], what: str, height: int | None = None) -> T | Failure:
    if isinstance(result, Failure):
        return result
    if result == b"null":
        return Failure(f"the node gave null for {what}", 0)
    try:
        value = msgspec.json.decode(result, type=shape)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        return Failure(f"the node gave {what} that is malformed: {error!s:.120}", 0)
    if isinstance(value, BlockHeader) and height not in (None, value.height):
        return Failure(f"the node gave block {value.height} for block {height}", 0)
    return value
