"""Each chain's ways: its coin, how that is logged, who is no user, how contracts are named."""

import csv
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from pipeline.core.config.names import ChainConfig, CreationRule, TimeUnit

ZERO_ADDRESS = "0x" + "0" * 40
# Under EIP-7708 this address logs every transfer of the coin. No contract can stand at it, so
# its logs mean the same on any chain, from whichever block they begin.
SYSTEM_LOGGER = "0x" + "f" * 39 + "e"
# ERC-4337, versions 0.6 to 0.9.
ENTRY_POINTS = (
    "0x5ff137d4b0fdcd49dca30c7cf57e578a026d2789",
    "0x0000000071727de22e5e9d8baf0edac6f37da032",
    "0x4337084d9e255ff0702461cf8895ce9e3b5ff108",
    "0x433709009b8330fda32311df1c2afa402ed8d009",
)

_SHIPPED = Path(__file__).parent / "names" / "shipped" / "chains.csv"


class Chain(msgspec.Struct, frozen=True):
    """One chain's profile. docs/transfers.md describes each field."""

    id: int
    name: str
    native: str = "ETH"
    wrapped: str | None = None  # stands one for one for the native coin
    explorer: str | None = None
    decimals: int = 18
    unwraps_as_burns: bool = True  # the wrapped coin's `Transfer` to nobody pays out the coin
    coin_logs: tuple[str, ...] = ()  # these log every transfer of the coin
    coin_tokens: tuple[str, ...] = ()  # these move the coin as a token, unseen by a trace
    fee_logs: tuple[str, ...] = ()  # what these log is bookkeeping
    fee_collectors: tuple[str, ...] = ()
    system_senders: tuple[str, ...] = ()
    entry_points: tuple[str, ...] = ENTRY_POINTS
    early_nfts: tuple[str, ...] = ()  # their `Transfer` has an id where a token's has an amount
    punks: tuple[str, ...] = ()
    creation: CreationRule = "evm"
    time_unit: TimeUnit = "s"
    batch_types: tuple[int, ...] = ()  # transaction types that have no `to`, yet create nothing
    minting_types: tuple[int, ...] = ()  # transaction types whose value is new coin

    @property
    def coin_loggers(self) -> tuple[str, ...]:
        return (SYSTEM_LOGGER, *self.coin_logs)

    def creates(self, to_address: str | None, tx_type: int | None) -> bool:
        """Whether a transaction with this `to` and type is a deployment."""
        return to_address is None and tx_type not in self.batch_types

    def link(self, hash_or_address: str) -> str | None:
        """Give the block explorer's page of a transaction or an address."""
        if self.explorer is None:
            return None
        kind = "address" if len(hash_or_address) == 42 else "tx"
        return f"{self.explorer.rstrip('/')}/{kind}/{hash_or_address}"


class Chains:
    """The shipped profiles, with the user's over them.

    >>> Chains()[42220].native, Chains([ChainConfig(id=7, native="ABC")])[7].native
    ('CELO', 'ABC')
    """

    def __init__(self, own: Iterable[ChainConfig] = ()) -> None:
        self._known = dict(_shipped())
        for config in own:
            fields = msgspec.structs.asdict(config).items()
            given = {name: _lowered(name, value) for name, value in fields if value is not None}
            self._known[config.id] = msgspec.structs.replace(self[config.id], **given)

    def __getitem__(self, chain_id: int) -> Chain:
        """A chain with no profile is taken to have Ethereum's ways, and no wrapped coin."""
        return self._known.get(chain_id) or Chain(chain_id, f"chain {chain_id}")

    def __iter__(self) -> Iterator[Chain]:
        return iter(self._known.values())


def _lowered(name: str, value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(item.lower() if isinstance(item, str) else item for item in value)
    return value.lower() if name == "wrapped" else value


@cache
def _shipped() -> dict[int, Chain]:
    fields = msgspec.structs.fields(Chain)
    lists = {field.name for field in fields if isinstance(field.default, tuple)}
    chains = {}
    for row in csv.DictReader(_SHIPPED.read_text("utf-8").splitlines()):
        given = {
            name: cell.split() if name in lists else cell for name, cell in row.items() if cell
        }
        chain = msgspec.convert(given, Chain, strict=False)
        chains[chain.id] = chain
    return chains
