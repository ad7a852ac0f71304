"""Waiting for the node, while the sink stays served and a stop is heard."""

import logging
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from pipeline.core.config.rpc import RpcConfig
from pipeline.core.errors import UnavailableError
from pipeline.sources.node.client import Failure
from pipeline.sources.node.connection import Connection

T = TypeVar("T")

_TURN_SECONDS = 0.25
_LONGEST_BACKOFF_SECONDS = 15

_log = logging.getLogger(__name__)


class StoppedError(Exception):
    """The caller has asked the follower to stop."""


class Patience:
    def __init__(self, connection: Connection, config: RpcConfig, stop: threading.Event) -> None:
        self.on_idle: Callable[[], None] = lambda: None
        self._connection, self._config, self._stop = connection, config, stop
        self._has_answered = False
        self.outages = 0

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
        while isinstance(answer := self.result(self._connection.start(ask())), Failure):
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
            backoff = config.backoff_seconds * 2 ** min(failures - 1, 20)
            self.sleep(min(backoff, _LONGEST_BACKOFF_SECONDS))
        self._has_answered = True
        return answer
