"""The nodes that were given, and which of them may stand in for the one in use."""

import asyncio
import logging
from collections.abc import Mapping, Sequence

from pipeline.core.config.rpc import RpcConfig
from pipeline.sources.node.blocks import Blocks
from pipeline.sources.node.client import Client
from pipeline.sources.node.failures import Failure
from pipeline.sources.node.transport import Transport, checked_urls

_CHECK_SECONDS = 10

_log = logging.getLogger(__name__)


class Node:
    """It goes by its place in the list, since any part of its URL may be a key."""

    def __init__(self, number: int, transport: Transport, blocks: Blocks) -> None:
        self.number, self.transport, self.blocks = number, transport, blocks
        self.is_trusted = number == 1  # another, once it has agreed with the blocks delivered
        self._chain_id: int | Failure | None = None
        self._objection = ""

    async def height_if_agreed(self, chain_id: int | None, top: Mapping[int, str]) -> int | None:
        """Give the height of its head, if it answers, is of this chain and has these blocks."""
        try:
            async with asyncio.timeout(_CHECK_SECONDS):
                return await self._check(chain_id, top)
        except TimeoutError:
            return None

    async def _check(self, chain_id: int | None, top: Mapping[int, str]) -> int | None:
        if not isinstance(self._chain_id, int):
            self._chain_id = await self.blocks.chain_id()
        if isinstance(self._chain_id, Failure):
            return self._object(self._chain_id.cause)
        if chain_id not in (None, self._chain_id):
            return self._object(f"it serves chain {self._chain_id}, not {chain_id}")
        head = await self.blocks.head()
        if isinstance(head, Failure):
            return self._object(head.cause)
        if head.height < max(top, default=0):
            return self._object("it is behind the blocks delivered")
        if top and (hashes := await self.blocks.hashes(list(top))) != top:
            is_failure = isinstance(hashes, Failure)
            return self._object("it lacks a block" if is_failure else "its blocks differ")
        self.is_trusted |= bool(top)
        self._objection = ""
        return head.height

    def _object(self, cause: str) -> int | None:
        if cause != self._objection:
            _log.warning("node %d cannot stand in: %s", self.number, cause)
        self._objection = cause
        return None


def nodes_of(config: RpcConfig) -> Sequence[Node]:
    urls = checked_urls([config.url, *config.fallback_urls])
    nodes = []
    for number, url in enumerate(urls, 1):
        transport = Transport(url, config, others=urls)
        client = Client(transport, config, has_spare=len(urls) > 1)
        nodes.append(Node(number, transport, Blocks(client, config)))
    return nodes
