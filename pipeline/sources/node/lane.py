"""Calls that blocks can do without. Whatever befalls them, it neither pauses nor ends the run."""

from collections.abc import Callable, Sequence

import msgspec

from pipeline.core.config.rpc import RpcConfig
from pipeline.core.errors import UnavailableError
from pipeline.sources.node.client import Call, Client
from pipeline.sources.node.failures import NO_SUCH_METHOD, Failure, Result
from pipeline.sources.node.transport import Transport

_MOST_DOUBLINGS = 7
_MOST_RETRIES = 2


class Lane:
    """Goes to the node that the blocks come from, shares their rate limit, and gives way."""

    def __init__(self, main: Callable[[], Transport], config: RpcConfig, batch_size: int) -> None:
        self._main, self._config = main, msgspec.structs.replace(config, batch_size=batch_size)
        self._clients: dict[Transport, Client] = {}

    @property
    def transport(self) -> Transport:
        return self._client().transport

    def _client(self) -> Client:
        if (main := self._main()) not in self._clients:
            self._clients[main] = Client(main.aside(), self._config, is_aside=True)
        return self._clients[main]

    async def call(self, calls: Sequence[Call]) -> list[Result]:
        try:
            return await self._client().call(calls, min(self._config.retries, _MOST_RETRIES))
        except UnavailableError as error:
            return [Failure(str(error), NO_SUCH_METHOD[0])] * len(calls)


class Trust:
    """Whether blocks wait for a lane. One wait in vain ends it, and quick answers win it back."""

    def __init__(self, config: RpcConfig) -> None:
        self._quick_seconds = config.extras_wait_seconds / 2
        self._price = 2  # in quick answers; it doubles, so a fitful node costs ever fewer waits
        self._owed = 0

    def __bool__(self) -> bool:
        return not self._owed

    def lose(self) -> None:
        if self:
            self._price = self._owed = min(2 * self._price, 1 << _MOST_DOUBLINGS)

    def note(self, *, is_answer: bool, seconds: float) -> None:
        if not self:
            is_quick = is_answer and seconds <= self._quick_seconds
            self._owed = self._owed - 1 if is_quick else self._price


def pause_after(rounds: int, config: RpcConfig) -> float:
    """Space out the rounds of asking again, since a provider charges for failures too."""
    return config.gap_retry_seconds * (1 << min(rounds, _MOST_DOUBLINGS))
