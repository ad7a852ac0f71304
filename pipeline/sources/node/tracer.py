"""A block's call traces, by whichever method the node serves."""

import asyncio
import logging
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import msgspec

from pipeline.core.config.rpc import RpcConfig
from pipeline.sources.node.client import Call
from pipeline.sources.node.failures import Failure, Result, is_absent, is_not_offered
from pipeline.sources.node.lane import Lane, Trust
from pipeline.sources.node.results import NO_TRACER
from pipeline.sources.node.shapes import BlockHeader, Fetched, parsed
from pipeline.sources.node.transport import Transport
from pipeline.sources.traces.replies import Traced, from_debug_block, from_trace_block

_DEBUG, _PARITY = "debug_traceBlockByHash", "trace_block"
_LOOK_SECONDS = 0.05
_STUCK_WAITS = 10
_NO_BLOCK = BlockHeader("0x0", "0x" + "0" * 64)
_ABOUT_THE_BLOCK = re.compile(r"block|header|genesis", re.I)

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Traces:
    """A frame in JSON for each transaction of a block, and why some are None."""

    frames: Sequence[bytes | None] = ()
    fault: str | None = None
    malformed: Sequence[tuple[str, str]] = ()  # whose trace, and what is wrong with it


class Tracer:
    def __init__(self, transport: Callable[[], Transport], config: RpcConfig) -> None:
        # One block a request: replies are large, and a slow block then delays no other.
        self._prompt, self._late = Lane(transport, config, 1), Lane(transport, config, 1)
        self._wait = config.extras_wait_seconds
        self._trust = Trust(config)
        self._served: str | None = None
        self._refused: set[str] = set()

    @property
    def method(self) -> str | None:
        """The method that the node serves, `NO_TRACER`, or None while that is unknown."""
        return self._served or (NO_TRACER if self._refused == {_DEBUG, _PARITY} else None)

    def is_stuck(self) -> bool:
        """Say whether late traces are not worth keeping a finished run open for."""
        return self._late.transport.delay() > _STUCK_WAITS * self._wait

    def forget_refusals(self) -> None:
        self._refused = set()

    def forget_node(self) -> None:
        self._served, self._refused = None, set()

    async def probe(self) -> None:
        """Ask about block 0, which has no transactions to pay for."""
        (result,) = await self._late.call([("eth_getBlockByNumber", ["0x0", False])])
        genesis = parsed(result, BlockHeader, "block 0", 0)
        for method in (_DEBUG, _PARITY):
            if self._served is None:
                header = _NO_BLOCK if isinstance(genesis, Failure) else genesis
                (result,) = await self._late.call([_call(method, header)])
                self._note(method, b"[]" if _knows_method(result) else result)

    async def promptly(self, blocks: Sequence[Fetched]) -> dict[int, Traces]:
        """Trace blocks that wait to be delivered, for as long as the node keeps up."""
        if not self._trust:
            return {}
        tasks = {b.header.height: asyncio.create_task(self._trace(b, self._prompt)) for b in blocks}
        try:
            while waiting := [task for task in tasks.values() if not task.done()]:
                if self._prompt.transport.delay() > self._wait or _only_fail(tasks.values()):
                    self._distrust()
                    break
                await asyncio.wait(waiting, timeout=_LOOK_SECONDS)
            traced = {height: task.result() for height, task in tasks.items() if task.done()}
        finally:
            for task in tasks.values():
                task.cancel()
        # A tracer that takes its time to fail is not worth the wait either.
        if _only_fail(tasks.values()):
            self._distrust()
        return traced

    def _distrust(self) -> None:
        if self._trust and self.method != NO_TRACER:
            _log.warning("blocks no longer wait for their traces, which are slow or failing")
        self._trust.lose()

    async def late(self, block: Fetched) -> Traces:
        """Trace a block that was delivered. Quick answers make new blocks wait for theirs."""
        traces = await self._trace(block, self._late)
        self._trust.note(is_answer=any(traces.frames), seconds=self._late.transport.last_seconds)
        return traces

    async def _trace(self, block: Fetched, lane: Lane) -> Traces:
        traces = Traces(fault=f"the node serves neither {_DEBUG} nor {_PARITY}")
        for method in (_DEBUG, _PARITY):
            if method in self._refused or self._served not in (None, method):
                continue
            (result,) = await lane.call([_call(method, block.header)])
            self._note(method, result)
            if not isinstance(result, Failure):
                traces = await asyncio.to_thread(_read, method, result, block)
            elif method not in self._refused:
                traces = Traces(fault=result.cause)
            if any(traces.frames) or (isinstance(result, Failure) and result.is_throttle):
                break
        return traces

    def _note(self, method: str, result: Result) -> None:
        if not isinstance(result, Failure):
            self._served = self._served or (method if result.startswith(b"[") else None)
        elif is_not_offered(result):
            self._refused = self._refused | {method}
            self._served = None if self._served == method else self._served


def _only_fail(tasks: Iterable[asyncio.Task[Traces]]) -> bool:
    done = [task.result() for task in tasks if task.done()]
    return bool(done) and not any(any(traces.frames) for traces in done)


def _knows_method(result: Result) -> bool:
    """A node that objects to the block has understood the method."""
    if isinstance(result, Failure):
        return is_absent(result) and bool(_ABOUT_THE_BLOCK.search(result.cause))
    return result == b"null"


def _call(method: str, header: BlockHeader) -> Call:
    if method == _PARITY:
        return method, [hex(header.height)]
    return method, [header.hash, {"tracer": "callTracer"}]


def _read(method: str, result: bytes, block: Fetched) -> Traces:
    try:
        reply = msgspec.json.decode(result)
        found = from_debug_block(reply) if method == _DEBUG else from_trace_block(reply)
        # `trace_block` goes by number, so a reorg may have put another block there.
        if any(str(t.block_hash or block.header.hash).lower() != block.header.hash for t in found):
            return Traces(fault="the node gave the traces of another block")
        placed = _placed(found, block.hashes, by_position=method == _DEBUG)
        frames = [msgspec.json.encode(t.frame) if t and t.frame else None for t in placed]
    except (ValueError, msgspec.MsgspecError, RecursionError) as error:
        fault = f"the node gave traces that are malformed: {error!s:.120}"
        whole = [] if result == b"null" else [(f"block {block.header.height}", fault)]
        return Traces(fault=fault, malformed=whole)
    faults = (t.fault if t else "the node left out a trace" for t in placed if not (t and t.frame))
    malformed = [
        (own, t.fault)
        for own, t in zip(block.hashes, placed, strict=True)
        if t and t.fault and not t.fault.startswith("the tracer failed")
    ]
    return Traces(frames, next(faults, None), malformed)


def _placed(
    found: list[Traced], hashes: Sequence[str], *, by_position: bool
) -> Sequence[Traced | None]:
    """Line traces up with their transactions. Older nodes name no hashes."""
    if by_position and len(found) == len(hashes) and not any(t.hash for t in found):
        return found
    by_hash = {str(t.hash).lower(): t for t in found}
    return [by_hash.get(tx_hash) for tx_hash in hashes]
