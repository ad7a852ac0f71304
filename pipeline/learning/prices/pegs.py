"""The tokens that are trusted before they trade: shipped ones, and the user's dollar tokens."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.core.config.prices import PricesConfig
from pipeline.evm.chains import Chain
from pipeline.evm.facts.columns import Floats, Keys
from pipeline.evm.facts.keys import COIN, MOST_USD, address_key
from pipeline.evm.names.lists import shipped_pegs
from pipeline.learning.prices.book import COIN_RANK, Items

# Dollars price the coin, both price the trusted tokens, and all three price the rest.
_DOLLAR, _COIN, TRUSTED, _OTHER = range(COIN_RANK - 1, COIN_RANK + 3)
# A shipped token is known to be no scam, so it needs no volume to be valued.
_SHIPPED_LIMIT_USD = 2e9


class _Peg(NamedTuple):
    asset: int
    scale: float = 1.0
    rank: int = _OTHER
    price: float = np.nan
    limit: float = 0.0
    floor: float = np.nan


class Pegs:
    def __init__(self, config: PricesConfig, chain: Chain) -> None:
        self.coin = address_key(chain.wrapped) if chain.wrapped else COIN
        pegs = {self.coin: _Peg(self.coin, rank=_COIN, limit=MOST_USD)}
        leaders = {chain.native: (self.coin, chain.decimals)}
        for address, decimals, peg in shipped_pegs(chain.id):
            key = address_key(address)
            leader, digits = leaders.setdefault(peg or address, (key, decimals))
            if peg == "USD":
                pegs[key] = _dollar(key, decimals)
            elif peg.endswith("+"):
                floor = 10.0**-decimals if peg == "USD+" else -1.0
                pegs[key] = _Peg(key, rank=TRUSTED, limit=_SHIPPED_LIMIT_USD, floor=floor)
            elif key != self.coin:
                # The coin's rank keeps a trade between the two from pricing the coin by itself.
                rank = _COIN if leader == self.coin else TRUSTED
                pegs[key] = _Peg(
                    leader, 10.0 ** (digits - decimals), rank, limit=_SHIPPED_LIMIT_USD
                )
        for entry, decimals in config.dollar_tokens.items():
            chain_id, _, address = entry.rpartition(":")
            if int(chain_id or chain.id) == chain.id:
                pegs[address_key(address)] = _dollar(address_key(address), decimals)
        self._keys = np.array(sorted(pegs), np.uint64)
        rows = [*(pegs[key] for key in sorted(pegs)), _Peg(0)]
        types = (np.uint64, np.float64, np.int64, np.float64, np.float64, np.float64)
        self._columns: list[NDArray[Any]] = list(map(np.array, zip(*rows, strict=True), types))

    def items(self, tokens: Keys, amounts: Floats) -> Items:
        at = np.searchsorted(self._keys[:-1], tokens)
        listed = self._keys[at] == tokens
        at[~listed] = len(self._keys)
        asset, scale, rank, *rest = (column[at] for column in self._columns)
        return Items(np.where(listed, asset, tokens), scale, rank, amounts, *rest)


def _dollar(key: int, decimals: int) -> _Peg:
    return _Peg(key, rank=_DOLLAR, price=10.0**-decimals, limit=MOST_USD)
