"""The block that holds one transaction, fetched once and delivered nowhere."""

import asyncio
import logging
from dataclasses import replace

import msgspec

from pipeline.core.config.rpc import RpcConfig
from pipeline.core.errors import NotFoundError, UnavailableError
from pipeline.sources.node.client import Client
from pipeline.sources.node.failures import Failure
from pipeline.sources.node.nodes import Node, nodes_of
from pipeline.sources.node.shapes import parsed
from pipeline.sources.node.tracer import Tracer
from pipeline.sources.records import decode_lines
from storage import Batch

_RETRIES = 1  # somebody is waiting

_log = logging.getLogger(__name__)


class _Mined(msgspec.Struct, rename="camel"):
    block_number: str | None = None


def block_with(tx_hash: str, config: RpcConfig, chain_id: int | None) -> Batch:
    """Ask the nodes in turn. The last one's failure is raised."""
    return asyncio.run(_from_any(tx_hash, config, chain_id))


async def _from_any(tx_hash: str, config: RpcConfig, chain_id: int | None) -> Batch:
    *others, last = nodes_of(config)
    for node in others:
        try:
            return await _from(node, tx_hash, config, chain_id)
        except (NotFoundError, UnavailableError) as error:
            _log.warning("node %d: %s", node.number, error)
    return await _from(last, tx_hash, config, chain_id)


async def _from(node: Node, tx_hash: str, config: RpcConfig, wanted: int | None) -> Batch:
    try:
        chain_id = await node.blocks.chain_id()
        if isinstance(chain_id, Failure):
            raise _unfetched(tx_hash, chain_id.cause)
        if wanted not in (None, chain_id):
            raise NotFoundError(f"{tx_hash} is not stored, and the node serves chain {chain_id}")
        height = await _height(Client(node.transport, config), tx_hash)
        block = (await node.blocks.fetch([height], _RETRIES))[height]
        if isinstance(block, Failure):
            raise _unfetched(tx_hash, block.cause)
        if config.traces:
            traces = await Tracer(lambda: node.transport, config).late(block)
            block = replace(block, traces=traces.frames)
            if not any(traces.frames):
                _log.warning("%s has no trace: %s", tx_hash, traces.fault)
    finally:
        await node.transport.close()
    batch = decode_lines([block.traced_record()], source="node", chain_id=chain_id)
    if tx_hash not in batch.transactions["hash"].to_pylist():
        causes = batch.records["cause"].drop_null().to_pylist()
        raise _unfetched(tx_hash, next(iter(causes), f"block {height} no longer holds it"))
    return batch


async def _height(client: Client, tx_hash: str) -> int:
    (result,) = await client.call([("eth_getTransactionByHash", [tx_hash])], _RETRIES)
    if result == b"null":
        raise NotFoundError(f"neither the store nor the node has a transaction {tx_hash}")
    mined = parsed(result, _Mined, "the transaction")
    if isinstance(mined, Failure):
        raise _unfetched(tx_hash, mined.cause)
    if mined.block_number is None:
        raise NotFoundError(f"{tx_hash} is not in a block yet")
    try:
        return int(mined.block_number, 16)
    except ValueError:
        raise _unfetched(tx_hash, "the node gave a block number that is no number") from None


def _unfetched(tx_hash: str, cause: str) -> UnavailableError:
    return UnavailableError(f"{tx_hash} is not stored, and could not be fetched: {cause}")
