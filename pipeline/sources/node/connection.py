"""The node's side of the follower, on a thread, so that it fetches while the engine stores.

While the follower waits for the node, its sink stays served and a stop is heard.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Coroutine, Mapping
from concurrent.futures import Future, wait
from typing import Any, Self, TypeVar

from pipeline.core.config.rpc import RpcConfig
from pipeline.core.errors import UnavailableError
from pipeline.core.retry import RetryPolicy
from pipeline.sources.node.blocks import Blocks
from pipeline.sources.node.failures import Failure
from pipeline.sources.node.nodes import Node, nodes_of
from pipeline.sources.node.transport import Transport

T = TypeVar("T")

_TURN_SECONDS = 0.25
_LAG_BLOCKS = 8  # nodes of one chain differ by a few at any moment

_log = logging.getLogger(__name__)


class StoppedError(Exception):
    """The caller has asked the follower to stop."""


class Connection:
    def __init__(self, config: RpcConfig, stop: threading.Event) -> None:
        self.nodes = nodes_of(config)
        self.node = self.nodes[0]
        self.chain_id: int | None = None
        self.top: Callable[[], Mapping[int, str]] = dict  # the highest block delivered
        self._review: Future[dict[Node, int]] | None = None
        self._review_due = time.monotonic() + config.gap_retry_seconds
        self.on_idle: Callable[[], None] = lambda: None
        self.outages = self.switches = 0
        self._config, self._stop, self._has_answered = config, stop, False
        self._retry = RetryPolicy(config.backoff_seconds, longest_seconds=15)

    @property
    def blocks(self) -> Blocks:
        return self.node.blocks

    def transport(self) -> Transport:
        return self.node.transport

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(
            target=self._loop.run_forever, name="golem-rpc", daemon=True
        )
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.start(self._close()).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def start(self, job: Coroutine[Any, Any, T]) -> Future[T]:
        return asyncio.run_coroutine_threadsafe(job, self._loop)

    def result(self, future: Future[T]) -> T:
        while not self._stop.is_set():
            if wait([future], _TURN_SECONDS).done:
                return future.result()
            self.on_idle()
        raise StoppedError

    def sleep(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            if self._stop.wait(min(left, _TURN_SECONDS)):
                raise StoppedError
            self.on_idle()

    def insist(self, ask: Callable[[Blocks], Coroutine[Any, Any, T | Failure]]) -> T:
        """Ask until the node answers. One that never has is more likely a wrong URL than down."""
        config, started, failures = self._config, time.monotonic(), 0
        while isinstance(answer := self.result(self.start(ask(self.blocks))), Failure):
            waited, failures = time.monotonic() - started, failures + 1
            self.outages += failures == 1
            is_due = failures > min(config.retries, 1) and waited <= config.patience_seconds
            is_due &= self._has_answered or failures <= config.retries + len(self.nodes)
            if is_due and self.fail_over(answer.cause):
                continue
            if not self._has_answered and failures > config.retries:
                raise UnavailableError(f"cannot reach the node: {answer.cause}")
            if waited > config.patience_seconds:
                raise UnavailableError(
                    f"the node has not answered for {waited:,.0f} s: {answer.cause}. "
                    "Run the command again to resume"
                )
            if self._has_answered and failures == 2:
                _log.warning("waiting for the node: %s", answer.cause)
            self.sleep(self._retry.pause(failures))
        self._has_answered = True
        return answer

    def fail_over(self, cause: str, *, height: int = 0) -> bool:
        """Turn to the next node that agrees with the blocks delivered and has reached `height`."""
        place = self.node.number
        for node in (*self.nodes[place:], *self.nodes[: place - 1]):
            reached = self.result(self.start(node.height_if_agreed(self.chain_id, self.top())))
            if reached is not None and reached >= height:
                self._switch(node, cause)
                return True
        return False

    def review(self) -> bool:
        """Now and then, turn to the first node that keeps up. It never waits for one."""
        if self._review is None and self.nodes[1:] and time.monotonic() >= self._review_due:
            self._review = self.start(self._heights(self.top()))
        if self._review is None or not self._review.done():
            return False
        heights, self._review = self._review.result(), None
        self._review_due = time.monotonic() + self._config.gap_retry_seconds
        lowest = max(heights.values(), default=0) - _LAG_BLOCKS
        best = next((node for node in heights if heights[node] >= lowest), self.node)
        if best is self.node:
            return False
        self._switch(best, "it is fit again" if best.number < self.node.number else "it is ahead")
        return True

    async def _heights(self, top: Mapping[int, str]) -> dict[Node, int]:
        async def reached(node: Node) -> int | None:
            if node is not self.node:
                return await node.height_if_agreed(self.chain_id, top)
            head = await node.blocks.head()
            return None if isinstance(head, Failure) else head.height

        heights = zip(self.nodes, await asyncio.gather(*map(reached, self.nodes)), strict=True)
        return {node: height for node, height in heights if height is not None}

    def _switch(self, node: Node, cause: str) -> None:
        _log.warning("turning from node %d to node %d: %s", self.node.number, node.number, cause)
        self.node, self.switches = node, self.switches + 1
        if self._review:
            self._review.cancel()
        self._review, self._review_due = None, time.monotonic() + self._config.gap_retry_seconds

    async def _close(self) -> None:
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        for node in self.nodes:
            await node.transport.close()
