"""What a stored transaction's amounts were worth, at the prices stored with it.

docs/prices.md says where the prices come from. An unknown worth is None, never 0.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from pipeline.evm.facts.keys import MOST_USD
from pipeline.evm.names.units import rounded_units
from pipeline.evm.transaction import Transaction
from pipeline.evm.transfers import Asset


class Price(NamedTuple):
    unit: float  # dollars for a raw unit
    limit: float  # the largest raw amount that may be valued at it


@dataclass(frozen=True)
class Dollars:
    """A sum of gains less losses, which says what it had to leave out.

    >>> str(Dollars(3400.0, unpriced_gains=1)), str(Dollars(-3400.0, unpriced_gains=1))
    ('at least $3,400', 'at most $3,400')
    >>> str(Dollars(1e-9, unpriced_gains=1))
    'under $0.01 in priced assets'
    """

    usd: float | None  # negative for a loss; None if nothing in it has a price
    unpriced_gains: int = 0  # counts of assets
    unpriced_losses: int = 0

    @property
    def partial(self) -> bool:
        return bool(self.unpriced_gains or self.unpriced_losses)

    def __str__(self) -> str:
        """Word the size of the sum; the sentence says whether it was gained or lost."""
        if self.usd is None:
            return "an unpriced amount"
        more, less = self.unpriced_gains, self.unpriced_losses
        if self.usd < 0:
            more, less = less, more
        if (more and less) or (self.partial and abs(self.usd) < 0.01):
            return f"{usd_text(self.usd)} in priced assets"
        return ("at least " if more else "at most " if less else "") + usd_text(self.usd)


class Prices(dict[Asset, Price]):
    """The one price of each asset that a transaction moved, where it has one."""

    def usd(self, asset: Asset, amount: int | float) -> float | None:
        """Value a raw amount, keeping its sign."""
        price = self.get(asset)
        return None if price is None or abs(amount) > price.limit else amount * price.unit

    def total(self, changes: Mapping[Asset, int]) -> Dollars:
        """Value one party's entry of `net_changes`, or any other signed amounts."""
        worth = [(amount, self.usd(asset, amount)) for asset, amount in changes.items() if amount]
        known = [usd for _, usd in worth if usd is not None]
        gains = [amount > 0 for amount, usd in worth if usd is None]
        return Dollars(
            float(sum(known)) if known or not gains else None, sum(gains), gains.count(False)
        )


def prices_of(stored: Transaction) -> Prices:
    """Read a row's prices. As in `Transfer.asset`, the wrapped coin is asked for as the coin."""
    prices = Prices()
    if coin := stored.row.get("coin_price"):
        prices[Asset(None)] = Price(coin, MOST_USD / coin)
    for log in stored.logs:
        if log.get("price"):
            prices[Asset(log["address"])] = Price(log["price"], log["price_limit"])
    return prices


def usd_text(usd: float) -> str:
    """Write the size of a sum to three digits, which is as well as prices are known.

    >>> [usd_text(n) for n in (21_680_000, -597_312, 3_404, 999.7, 64.2, 3.4, 0.004, 0)]
    ['$21.7M', '$597,000', '$3,400', '$1,000', '$64', '$3.40', 'under $0.01', '$0']
    """
    size = abs(usd)
    if 0 < size < 0.01:
        return "under $0.01"
    if 0 < size < 9.995:
        return f"${size:.2f}"
    return "$" + rounded_units(round(size if size < 100 else float(f"{size:.2e}")), 0)
