"""The `[names]` section."""

from typing import Annotated

import msgspec

from pipeline.core.config.section import FilePath, Section

# "0x…" holds on every chain, "8453:0x…" on one.
ChainAddress = Annotated[str, msgspec.Meta(pattern=r"^([0-9]+:)?0x[0-9a-fA-F]{40}$")]


class ChainConfig(Section):
    """A chain that Golem does not know, or knows by other names."""

    id: int
    name: str | None = None
    native: str | None = None
    wrapped: Annotated[str, msgspec.Meta(pattern=r"^0x[0-9a-fA-F]{40}$")] | None = None
    explorer: Annotated[str, msgspec.Meta(pattern=r"^https?://[^\s\"'<>]+$")] | None = None


class NamesConfig(Section):
    """The user's own names for contracts, tokens, events and chains."""

    abis: tuple[FilePath, ...] = ()
    token_lists: tuple[FilePath, ...] = ()
    protocol_lists: tuple[FilePath, ...] = ()
    protocols: dict[str, tuple[ChainAddress, ...]] = msgspec.field(default_factory=dict)
    chains: tuple[ChainConfig, ...] = ()
