"""The `[names]` section."""

from typing import Annotated, Literal

import msgspec

from pipeline.core.config.section import FilePath, Section

# "0x…" holds on every chain, "8453:0x…" on one.
ChainAddress = Annotated[str, msgspec.Meta(pattern=r"^([0-9]+:)?0x[0-9a-fA-F]{40}$")]
Address = Annotated[str, msgspec.Meta(pattern=r"^0x[0-9a-fA-F]{40}\Z")]
TransactionType = Annotated[int, msgspec.Meta(ge=0, le=255)]
CreationRule = Literal["evm", "zksync"]
TimeUnit = Literal["s", "ms", "us", "ns"]


class ChainConfig(Section):
    """The profile of a chain that Golem does not know, or changes to one that it does."""

    id: int
    name: str | None = None
    native: str | None = None
    wrapped: Address | None = None
    explorer: Annotated[str, msgspec.Meta(pattern=r"^https?://[^\s\"'<>]+$")] | None = None
    decimals: Annotated[int, msgspec.Meta(ge=0, le=77)] | None = None
    unwraps_as_burns: bool | None = None
    coin_logs: tuple[Address, ...] | None = None
    coin_tokens: tuple[Address, ...] | None = None
    fee_logs: tuple[Address, ...] | None = None
    fee_collectors: tuple[Address, ...] | None = None
    system_senders: tuple[Address, ...] | None = None
    entry_points: tuple[Address, ...] | None = None
    early_nfts: tuple[Address, ...] | None = None
    punks: tuple[Address, ...] | None = None
    creation: CreationRule | None = None
    time_unit: TimeUnit | None = None
    batch_types: tuple[TransactionType, ...] | None = None
    minting_types: tuple[TransactionType, ...] | None = None


class NamesConfig(Section):
    """The user's own names for contracts, tokens, events and chains."""

    abis: tuple[FilePath, ...] = ()
    token_lists: tuple[FilePath, ...] = ()
    protocol_lists: tuple[FilePath, ...] = ()
    protocols: dict[str, tuple[ChainAddress, ...]] = msgspec.field(default_factory=dict)
    chains: tuple[ChainConfig, ...] = ()
