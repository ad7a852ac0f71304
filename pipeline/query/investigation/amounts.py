"""Sums of assets that keep the dollars they were given on the way, and their wording."""

from dataclasses import dataclass
from fractions import Fraction

from pipeline.evm.account.phrases import counted, listed
from pipeline.evm.dollars import Dollars
from pipeline.evm.names import Names
from pipeline.evm.transfers import Asset

_MOST_ASSETS = 3


@dataclass
class Lot:
    """A raw amount of one asset, of which `priced` was worth `usd`."""

    amount: int = 0
    priced: int = 0
    usd: float = 0.0


class Purse(dict[Asset, Lot]):
    def add(self, asset: Asset, amount: int, usd: float | None) -> None:
        lot = self.setdefault(asset, Lot())
        lot.amount += amount
        if usd is not None:
            lot.priced, lot.usd = lot.priced + amount, lot.usd + usd

    def take(self, asset: Asset, most: int) -> int:
        """Remove as much as there is, up to `most`, and say how much that was."""
        lot = self.get(asset)
        if lot is None:
            return 0
        if most >= lot.amount:
            return self.pop(asset).amount
        left = Fraction(lot.amount - most, lot.amount)
        self[asset] = Lot(lot.amount - most, int(lot.priced * left), lot.usd * float(left))
        return most

    @property
    def usd(self) -> float | None:
        priced = [lot.usd for lot in self.values() if lot.priced]
        return round(sum(priced), 2) if priced else None

    def words(self, names: Names, chain_id: int) -> str:
        """Word the sum, as in "$21.7M (9,500 ETH)"; with no price, the amounts alone."""
        fungible = [asset for asset in self if asset.token_id is None]
        fungible.sort(key=lambda a: (-self[a].usd, names.token(chain_id, a.token) is None))
        parts = [names.amount(chain_id, a.token, self[a].amount) for a in fungible[:_MOST_ASSETS]]
        if len(fungible) > _MOST_ASSETS:
            parts.append(counted(len(fungible) - _MOST_ASSETS, "other token"))
        if nfts := sum(lot.amount for asset, lot in self.items() if asset.token_id is not None):
            parts.append(counted(nfts, "NFT"))
        if self.usd is None:
            return listed(parts)
        unpriced = sum(lot.priced < lot.amount for lot in self.values())
        return f"{Dollars(self.usd, unpriced_gains=unpriced)} ({listed(parts)})"
