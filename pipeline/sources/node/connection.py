"""The node's side of the follower, on a thread, so that it fetches while the engine stores.

While the follower waits for the node, its sink stays served and a stop is heard.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from typing import Any, Self, TypeVar

from pipeline.core.config.rpc import RpcConfig
from pipeline.core.errors import UnavailableError
from pipeline.core.retry import RetryPolicy
from pipeline.sources.node.blocks import Blocks
from pipeline.sources.node.client import Client, Failure
from pipeline.sources.node.transport import Transport, checked_url

T = TypeVar("T")

_TURN_SECONDS = 0.25

_log = logging.getLogger(__name__)


class StoppedError(Exception):
    """The caller has asked the follower to stop."""


class Connection:
    def __init__(self, config: RpcConfig, stop: threading.Event) -> None:
        self.transport = Transport(checked_url(config.url), config)
        self.blocks = Blocks(Client(self.transport, config), config)
        self.on_idle: Callable[[], None] = lambda: None
        self.outages = 0
        self._config, self._stop, self._has_answered = config, stop, False
        self._retry = RetryPolicy(config.backoff_seconds, longest_seconds=15)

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

    def insist(self, ask: Callable[[], Coroutine[Any, Any, T | Failure]]) -> T:
        """Ask until the node answers. One that never has is more likely a wrong URL than down."""
        config, started, failures = self._config, time.monotonic(), 0
        while isinstance(answer := self.result(self.start(ask())), Failure):
            waited, failures = time.monotonic() - started, failures + 1
            self.outages += failures == 1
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

    async def _close(self) -> None:
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await self.transport.close()
