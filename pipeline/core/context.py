"""What an extension is given to work with."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

from pipeline.core.config import GolemConfig
from pipeline.core.cortex import CorticalState
from pipeline.core.fabric import EventFabric
from pipeline.core.identity import GolemId


@dataclass(frozen=True, kw_only=True)
class Context:
    """The last argument of every hook."""

    config: GolemConfig
    settings: Mapping[str, Any]  # this extension's table under [extensions.settings]
    golem_id: GolemId | None  # None until the store exists
    golem_name: str
    events: EventFabric
    cortex: CorticalState
    call_tool: Callable[..., Awaitable[Any]]  # await ctx.call_tool("explain", hash=...)
