"""Blocks with their receipts, fetched until the two agree or the retries run out."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, cast

import msgspec

from pipeline.core.config.rpc import RpcConfig
from pipeline.core.retry import RetryPolicy
from pipeline.evm.events import topics
from pipeline.sources.node.client import NO_SUCH_METHOD, Call, Client, Failure, Result

T = TypeVar("T")

_HISTORY_PRUNED = 4444
# Nodes spell "no such method" in many ways, so several errors in a row count as one too.
_ERRORS_OF_A_MISSING_METHOD = 8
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


class _Block(BlockHeader, kw_only=True):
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

    def traced_record(self) -> bytes:
        if not any(self.traces):
            return self.record
        frames = b",".join(frame or b"null" for frame in self.traces)
        return b'%b,"traces":[%b]}' % (self.record[:-1], frames)


@dataclass
class _Draft:
    block: _Block
    text: bytes
    receipts: dict[str, bytes] = field(default_factory=dict)
    tokens: set[str] = field(default_factory=set)
    failure: Failure | None = None

    def missing(self) -> list[str]:
        return [tx.hash for tx in self.block.transactions if tx.hash.lower() not in self.receipts]

    def take(self, result: Result) -> None:
        receipt = _parsed(result, _Receipt, "a receipt")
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

    def outcome(self) -> Fetched | Failure:
        if self.missing():
            return self.failure or Failure("the node left out some receipts", 0)
        receipts = b",".join(self.receipts[tx.hash.lower()] for tx in self.block.transactions)
        record = b'{"block":%b,"receipts":[%b]}' % (self.text, receipts)
        tokens = sorted(filter(_ADDRESS.fullmatch, self.tokens))
        return replace(self.block.outline(), record=record, tokens=tokens)


def _parsed(result: Result, shape: type[T], what: str, height: int | None = None) -> T | Failure:
    if isinstance(result, Failure):
        return result
    if result == b"null":
        return Failure(f"the node gave null for {what}", 0)
    try:
        parsed = msgspec.json.decode(result, type=shape)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        return Failure(f"the node gave {what} that is malformed: {error!s:.120}", 0)
    if isinstance(parsed, BlockHeader) and height not in (None, parsed.height):
        return Failure(f"the node gave block {parsed.height} for block {height}", 0)
    return parsed


class Blocks:
    def __init__(self, client: Client, config: RpcConfig) -> None:
        self._client, self._retry = client, RetryPolicy(config.backoff_seconds, longest_seconds=30)
        self._block_receipt_errors = 0

    async def chain_id(self) -> int | Failure:
        (result,) = await self._client.call([("eth_chainId", [])])
        told: Any = _parsed(result, object, "its chain id")
        try:
            chain_id = told if isinstance(told, Failure) else int(str(told), 0)
        except ValueError:
            chain_id = -1
        is_wild = isinstance(chain_id, int) and not 0 <= chain_id < 2**63
        return Failure("the node gave a chain id that is no number", 0) if is_wild else chain_id

    async def head(self) -> BlockHeader | Failure:
        (result,) = await self._client.call([("eth_getBlockByNumber", ["latest", False])])
        return _parsed(result, BlockHeader, "its latest block")

    async def hashes(self, heights: Sequence[int]) -> dict[int, str] | Failure:
        results = await self._client.call([_block_call(height, False) for height in heights])
        hashes = {}
        for height, result in zip(heights, results, strict=True):
            header = _parsed(result, BlockHeader, f"block {height}", height)
            if isinstance(header, Failure):
                return header
            hashes[height] = header.hash
        return hashes

    async def outlines(self, heights: Sequence[int]) -> list[Fetched]:
        """Give the blocks that the node has of these, without their receipts."""
        results = await self._client.call([_block_call(height, True) for height in heights])
        blocks = (_parsed(r, _Block, "a block", h) for h, r in zip(heights, results, strict=True))
        return [block.outline() for block in blocks if isinstance(block, _Block)]

    async def fetch(self, heights: Sequence[int], retries: int) -> dict[int, Fetched | Failure]:
        outcomes: dict[int, Fetched | Failure] = {}
        for attempt in range(retries + 1):
            if attempt:
                await asyncio.sleep(self._retry.pause(attempt))
            # Each attempt starts from the block, which a reorg may have replaced.
            outcomes |= await self._attempt(heights, is_last=attempt == retries)
            failures = {h: o for h, o in outcomes.items() if isinstance(o, Failure)}
            heights = [h for h, failure in failures.items() if failure.code != _HISTORY_PRUNED]
            if not heights:
                break
        return outcomes

    async def _attempt(
        self, heights: Sequence[int], *, is_last: bool
    ) -> dict[int, Fetched | Failure]:
        results = await self._client.call([_block_call(height, True) for height in heights])
        drafts: dict[int, _Draft | Failure] = {}
        for height, result in zip(heights, results, strict=True):
            block = _parsed(result, _Block, "the block", height)
            drafts[height] = (
                _Draft(block, cast(bytes, result)) if isinstance(block, _Block) else block
            )
        unfinished = [d for d in drafts.values() if isinstance(d, _Draft) and d.missing()]
        if self._block_receipt_errors < _ERRORS_OF_A_MISSING_METHOD:
            unfinished = await self._add_block_receipts(unfinished, is_last=is_last)
        wanted = [(draft, tx_hash) for draft in unfinished for tx_hash in draft.missing()]
        calls: list[Call] = [("eth_getTransactionReceipt", [tx_hash]) for _, tx_hash in wanted]
        for (draft, _), result in zip(wanted, await self._client.call(calls), strict=True):
            draft.take(result)
        return {h: d.outcome() if isinstance(d, _Draft) else d for h, d in drafts.items()}

    async def _add_block_receipts(self, drafts: list[_Draft], *, is_last: bool) -> list[_Draft]:
        """Ask by hash, so that a reorg cannot mix two blocks. Give those to finish one by one."""
        calls: list[Call] = [("eth_getBlockReceipts", [draft.block.hash]) for draft in drafts]
        singly = []
        for draft, result in zip(drafts, await self._client.call(calls), strict=True):
            receipts = _parsed(result, list[msgspec.Raw], "the receipts")
            if isinstance(receipts, Failure):
                draft.failure = receipts
            else:
                self._block_receipt_errors = 0
                for receipt in receipts:
                    draft.take(bytes(receipt))
            is_refused = isinstance(result, Failure) and result.code and not result.is_throttle
            if isinstance(result, Failure) and is_refused and not result.is_too_much:
                is_sure = result.code in NO_SUCH_METHOD
                self._block_receipt_errors += _ERRORS_OF_A_MISSING_METHOD if is_sure else 1
            # Hundreds of calls will not cure a lagging node or a reorg, but waiting may.
            is_pruned = draft.failure and draft.failure.code == _HISTORY_PRUNED
            if not is_pruned and (is_refused or is_last or not draft.failure):
                singly.append(draft)
        return singly


def _block_call(height: int, with_transactions: bool) -> Call:
    return "eth_getBlockByNumber", [hex(height), with_transactions]
