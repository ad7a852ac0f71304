"""Blocks with their receipts, fetched until the two agree or the retries run out."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any, cast

from pipeline.core.config.rpc import RpcConfig
from pipeline.core.retry import RetryPolicy
from pipeline.sources.node.client import Call, Client
from pipeline.sources.node.failures import HISTORY_PRUNED, Failure
from pipeline.sources.node.progress import joined
from pipeline.sources.node.receipts import Receipts
from pipeline.sources.node.shapes import Block, BlockHeader, Draft, Fetched, parsed

_LOOKS = (1, 4, 32)  # heights asked at a time, to find the block beyond skipped ones
_MOST_DOUBTED = 10_000


class Blocks:
    def __init__(self, client: Client, config: RpcConfig) -> None:
        self._client, self._retry = client, RetryPolicy(config.backoff_seconds, longest_seconds=30)
        self._receipts = Receipts(client, config)
        self._head_height = 0
        self._receipted = -1  # the highest block of which the node has given a receipt
        self._doubted: set[str] = set()  # blocks that lacked a receipt once

    async def chain_id(self) -> int | Failure:
        (result,) = await self._client.call([("eth_chainId", [])])
        told: Any = parsed(result, object, "its chain id")
        try:
            chain_id = told if isinstance(told, Failure) else int(str(told), 0)
        except ValueError:
            chain_id = -1
        is_wild = isinstance(chain_id, int) and not 0 <= chain_id < 2**63
        return Failure("the node gave a chain id that is no number", 0) if is_wild else chain_id

    async def head(self) -> BlockHeader | Failure:
        (result,) = await self._client.call([("eth_getBlockByNumber", ["latest", False])])
        head = parsed(result, BlockHeader, "its latest block")
        if isinstance(head, BlockHeader):
            self._head_height = head.height
        return head

    async def hashes(self, heights: Sequence[int]) -> dict[int, str] | Failure:
        """A skipped height has the hash of the block below it."""
        headers = await self._headers(heights)
        hashes = await self._skipped(headers)
        for height, header in headers.items():
            if not isinstance(header, Failure):
                hashes[height] = header.hash
            elif height not in hashes:
                return header
        return hashes

    async def outlines(self, heights: Sequence[int]) -> list[Fetched]:
        """Give the blocks that the node has of these, without their receipts."""
        results = await self._client.call([_block_call(height, True) for height in heights])
        blocks = (parsed(r, Block, "a block", h) for h, r in zip(heights, results, strict=True))
        return [block.outline() for block in blocks if isinstance(block, Block)]

    async def fetch(self, heights: Sequence[int], retries: int) -> dict[int, Fetched | Failure]:
        outcomes: dict[int, Fetched | Failure] = {}
        for attempt in range(retries + 1):
            if attempt:
                await asyncio.sleep(self._retry.pause(attempt))
            # Each attempt starts from the block, which a reorg may have replaced.
            outcomes |= await self._attempt(heights, retries - attempt)
            heights = [h for h, o in outcomes.items() if isinstance(o, Failure) and _may_pass(o)]
            if not heights:
                break
        return outcomes

    async def _attempt(self, heights: Sequence[int], retries: int) -> dict[int, Fetched | Failure]:
        results = await self._client.call([_block_call(h, True) for h in heights], retries)
        texts = dict(zip(heights, results, strict=True))
        blocks = {h: parsed(text, Block, "the block", h) for h, text in texts.items()}
        drafts = {
            h: Draft(b, cast(bytes, texts[h])) for h, b in blocks.items() if isinstance(b, Block)
        }
        unfinished = [draft for draft in drafts.values() if draft.missing()]
        await self._receipts.fill(unfinished, retries, is_last=not retries)
        self._receipted = max([self._receipted, *(h for h, d in drafts.items() if d.receipts)])
        skipped = await self._skipped(blocks)
        outcomes: dict[int, Fetched | Failure] = {}
        for height, block in blocks.items():
            if isinstance(block, Block):
                is_final = not retries and self._never_had(drafts[height])
                outcomes[height] = drafts[height].outcome(as_it_is=is_final)
            elif height in skipped:
                outcomes[height] = Fetched.skipped(height, skipped[height])
            else:
                outcomes[height] = block
        return outcomes

    def _never_had(self, draft: Draft) -> bool:
        """Tell receipts that do not exist from a node that lags, or has lost a block's receipts."""
        if not draft.absent or set(draft.missing()) != draft.absent:
            return False
        if draft.block.height < self._receipted:
            return bool(draft.receipts) or len(draft.absent) == 1
        was_doubted = draft.block.hash in self._doubted
        if len(self._doubted) >= _MOST_DOUBTED:
            self._doubted.clear()
        self._doubted.add(draft.block.hash)
        return was_doubted and bool(draft.receipts)

    async def _headers(self, heights: Sequence[int]) -> dict[int, BlockHeader | Failure]:
        results = await self._client.call([_block_call(height, False) for height in heights])
        pairs = zip(heights, results, strict=True)
        return {h: parsed(result, BlockHeader, f"block {h}", h) for h, result in pairs}

    async def _skipped(self, told: Mapping[int, BlockHeader | Failure]) -> dict[int, str]:
        """Find the heights that have no block, with the hash of the block below each.

        Nodes word this in many ways. The proof is that the block above is the child of that one.
        """
        lacking = [h for h, f in told.items() if isinstance(f, Failure) and _may_lack(f)]
        skipped: dict[int, str] = {}
        for first, last in joined((height, height) for height in lacking):
            above = await self._nearest(range(last + 1, self._head_height + 1), told)
            below = above and await self._nearest(range(first - 1, -1, -1), told)
            if above and below and above.parent_hash == below.hash:
                skipped |= dict.fromkeys(range(first, last + 1), below.hash)
        return skipped

    async def _nearest(
        self, heights: range, told: Mapping[int, BlockHeader | Failure]
    ) -> BlockHeader | None:
        for count in _LOOKS:
            asked, heights = heights[:count], heights[count:]
            known = {**told, **await self._headers([h for h in asked if h not in told])}
            headers = [known[height] for height in asked]
            for header in headers:
                if isinstance(header, BlockHeader):
                    return header
                if not _may_lack(header):
                    return None
            if count > 1 and any(isinstance(h, Failure) and h.is_trouble for h in headers):
                return None  # it may be a throttle
        return None


def _may_pass(failure: Failure) -> bool:
    return not failure.is_spent and failure.code != HISTORY_PRUNED


def _may_lack(failure: Failure) -> bool:
    """Say whether this may be a node's way to say that a height has no block."""
    return failure.code not in (None, HISTORY_PRUNED) and not failure.is_throttle


def _block_call(height: int, with_transactions: bool) -> Call:
    return "eth_getBlockByNumber", [hex(height), with_transactions]
