"""Calls that blocks can do without. Whatever befalls them, it neither pauses nor ends the run."""

import re
from collections.abc import Sequence

import msgspec

from pipeline.core.config.rpc import RpcConfig
from pipeline.core.errors import UnavailableError
from pipeline.sources.node.client import NO_SUCH_METHOD, Call, Client, Failure, Result
from pipeline.sources.node.transport import Transport

_NOT_OFFERED = re.compile(
    r"(method|debug_\w+|trace_block|eth_call)\b.{0,60}\b(not |unsupported|unavailable|disabled)"
    r"|(unsupported|unknown) (rpc )?method|\b(tier|plan)\b|^HTTP 40[1235]",
    re.I,
)
_MOST_DOUBLINGS = 7


class Lane:
    """Shares the blocks' rate limit, and gives way to them."""

    def __init__(self, transport: Transport, config: RpcConfig, batch_size: int) -> None:
        self.transport = transport.aside()
        own = msgspec.structs.replace(config, batch_size=batch_size)
        self._client = Client(self.transport, own)

    async def call(self, calls: Sequence[Call]) -> list[Result]:
        try:
            return await self._client.call(calls)
        except UnavailableError as error:
            return [Failure(str(error), NO_SUCH_METHOD[0])] * len(calls)


def is_not_offered(failure: Failure) -> bool:
    """Say whether the node refuses the method itself, rather than this one call."""
    if failure.is_throttle or failure.is_revert:
        return False
    return failure.code in NO_SUCH_METHOD or bool(_NOT_OFFERED.search(failure.cause))


def pause_after(rounds: int, config: RpcConfig) -> float:
    """Space out the rounds of asking again, since a provider charges for failures too."""
    return config.gap_retry_seconds * (1 << min(rounds, _MOST_DOUBLINGS))
