"""Traces and tokens' names: with their block if the node is prompt, and otherwise after it."""

import asyncio
import logging
import time
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace

from pipeline.core.config.rpc import RpcConfig
from pipeline.sources.node.connection import Connection
from pipeline.sources.node.delivery import END, Delivery
from pipeline.sources.node.failures import Failure
from pipeline.sources.node.lane import pause_after
from pipeline.sources.node.progress import Spans, joined, without
from pipeline.sources.node.results import NO_TRACER
from pipeline.sources.node.shapes import Fetched
from pipeline.sources.node.tokens import Tokens
from pipeline.sources.node.tracer import Tracer, Traces

_LATE_BLOCKS = 8
_MOST_WARNINGS = 5
_LOOK_SECONDS = 0.02

_log = logging.getLogger(__name__)


class Extras:
    def __init__(self, connection: Connection, delivery: Delivery, config: RpcConfig) -> None:
        self._connection, self._delivery, self._config = connection, delivery, config
        self._progress = delivery.progress
        self._tracer = Tracer(connection.transport, config)
        self._tokens = Tokens(
            connection.transport,
            config,
            lambda addresses: delivery.sink.known_tokens(delivery.chain_id, addresses),
        )
        self._probe: Future[None] | None = None
        self._meeting: Future[None] | None = None
        self._late: Future[list[Fetched]] | None = None
        self._outside: Spans = []
        self._tried: Spans = []  # in this round of late traces
        self._rounds, self._next_round = 0, 0.0
        self._faults: set[str] = set()
        self._node = connection.node

    def begin(self, first: int, last: int) -> None:
        self._outside = [(-1, first - 1), (last + 1, END)]
        self._probe = self._connection.start(self._tracer.probe())
        if self._config.tokens:
            owed = self._tokens.meet(self._progress.unnamed, wait=False)
            self._connection.result(self._connection.start(owed))

    async def fetch(self, heights: Sequence[int], retries: int) -> dict[int, Fetched | Failure]:
        outcomes = await self._connection.blocks.fetch(heights, retries)
        blocks = [b for b in outcomes.values() if isinstance(b, Fetched) and b.hashes]
        met = {a: b.header.height for b in blocks for a in b.tokens if self._config.tokens}
        traced, _ = await asyncio.gather(
            self._tracer.promptly(blocks if self._config.traces else []),
            self._tokens.meet(met, wait=True),
        )
        for block in blocks:
            if traces := traced.get(block.header.height):
                outcomes[block.header.height] = self._with(block, traces)
        return outcomes

    def tend(self) -> None:
        """Deliver what has come in, and ask for what is due. It never waits for the node."""
        if self._node is not self._connection.node:
            self._node = self._connection.node
            self._tracer.forget_node()
            self._tokens.forget_refusal()
        if self._tracer.method not in (None, self._delivery.report.trace_method):
            self._delivery.tell(trace_method=self._tracer.method)
        if self._config.tokens:
            self._delivery.deliver_tokens(self._tokens.take(), self._tokens.unanswered())
            if self._progress.unnamed and (self._meeting is None or self._meeting.done()):
                self._meeting = self._connection.start(self._tokens.meet({}, wait=False))
        if self._config.traces:
            self._tend_traces()

    def finish(self) -> None:
        """Give what is missing a last try, for as long as the node is of any help."""
        if self._await_traces():
            self._start_round()
            self.tend()
            self._await_traces()
        self._connection.result(self._connection.start(self._tokens.finish()))
        deadline = time.monotonic() + 2 * self._config.extras_wait_seconds
        while self._probe and not self._probe.done() and time.monotonic() < deadline:
            self._connection.sleep(_LOOK_SECONDS)
        self.tend()

    def _await_traces(self) -> bool:
        """See this round out. False if the tracer hangs, or asks to be left alone."""
        self._next_round = float("inf")
        while self._late:
            if self._tracer.is_stuck():
                return False
            self._connection.sleep(_LOOK_SECONDS)
        return True

    def _tend_traces(self) -> None:
        if self._late:
            if not self._late.done():
                return
            blocks, self._late = self._late.result(), None
            self._delivery.deliver_traces(blocks)
            if not any(any(block.traces) for block in blocks):
                self._tried = joined(self._tried + self._progress.untraced)
        wanted = without(self._progress.untraced, self._outside)
        if not wanted:
            self._rounds, self._next_round, self._tried = 0, 0.0, []
        elif time.monotonic() >= self._next_round and not without(wanted, self._tried):
            self._start_round()
        # The newest first: a node that keeps little state can trace only those.
        due = without(wanted, self._tried)[-_LATE_BLOCKS:]
        heights = [h for a, b in due for h in range(max(a, b - _LATE_BLOCKS), b + 1)]
        if heights and self._tracer.method != NO_TRACER:
            heights = heights[-_LATE_BLOCKS:]
            self._late = self._connection.start(self._trace_late(heights))
        if heights:
            self._tried = joined(self._tried + [(height, height) for height in heights])
            pause = pause_after(self._rounds, self._config)
            self._next_round = self._next_round or time.monotonic() + pause

    def _start_round(self) -> None:
        self._rounds, self._next_round, self._tried = self._rounds + 1, 0.0, []
        self._tracer.forget_refusals()

    async def _trace_late(self, heights: list[int]) -> list[Fetched]:
        blocks = await self._connection.blocks.outlines(heights)
        traced = await asyncio.gather(*map(self._tracer.late, blocks))
        return [self._with(block, traces) for block, traces in zip(blocks, traced, strict=True)]

    def _with(self, block: Fetched, traces: Traces) -> Fetched:
        if traces.fault and traces.fault not in self._faults and len(self._faults) < _MOST_WARNINGS:
            self._faults.add(traces.fault)
            cause = self._connection.transport().scrubbed(traces.fault)
            _log.warning("block %d lacks traces, to be tried again: %s", block.header.height, cause)
        scrubbed = self._connection.transport().scrubbed
        bad = [f"the trace of {whose}: {scrubbed(fault)}" for whose, fault in traces.malformed]
        return replace(block, traces=traces.frames, bad_traces=bad)
