"""The dollar price of a chain's native unit, read from its pools.

A pool needs no list: it shows itself by moving the wrapped unit and a dollar token just before it
reports its price. The median of several reports keeps one bent pool from counting.
"""

import math
import re
import statistics

import msgspec
import numpy as np

from pipeline.evm.events import events
from pipeline.evm.facts.columns import Facts
from pipeline.evm.facts.keys import address_key
from pipeline.evm.names import Names

# Uniswap's own layouts: the reserves of Aerodrome's stable pools are no price.
_RESERVES = np.uint64(events("reserves")[0].key)
_ROOT_PRICE = np.uint64(events("swap", form="uniswap_v3")[0].key)
_DOLLAR = re.compile(r"(USD[CT]|USDbC|DAI|\w*USD)(\.e)?")
_REPORTS = 15
_STALE_SECONDS = 900
_MEMORY_SECONDS = 1800
_MIN_RETURNS = 3
_YEAR_SECONDS = 365 * 86_400


class PriceReader:
    def __init__(self, names: Names, chain_id: int) -> None:
        wrapped = names.chain(chain_id).wrapped or ""
        tokens = {address: names.token(chain_id, address) for address in names.contracts(chain_id)}
        # A pool's first token is the one with the lower address.
        dollars = sorted(
            (address_key(address), 1 if wrapped < address else -1, 18 - token.decimals)
            for address, token in tokens.items()
            if wrapped and token and _DOLLAR.fullmatch(token.symbol)
        )
        self._wrapped = np.uint64(address_key(wrapped))
        self._dollars = np.array([key for key, _, _ in dollars], np.uint64)
        self._quotes = {key: (sign, digits) for key, sign, digits in dollars}

    def log_prices(self, facts: Facts) -> list[float]:
        """The logarithm of the last few prices that these rows report."""
        event, address = facts.log_event, facts.log_address
        logs = np.flatnonzero((event[2:] == _RESERVES) | (event[2:] == _ROOT_PRICE)) + 2
        one, other = address[logs - 1], address[logs - 2]
        paired = np.where(one == self._wrapped, other, np.where(other == self._wrapped, one, 0))
        found = np.flatnonzero((paired[:, None] == self._dollars).any(axis=1))
        logs, paired = logs[found], paired[found]

        first_log = facts.log_offsets[np.searchsorted(facts.log_offsets, logs, side="right") - 1]
        sound = logs - 2 >= first_log
        for back in (1, 2):
            sound &= (facts.log_topics[logs - back, :2] == address[logs, None]).any(axis=1)
        words, reserves = facts.log_words[logs], event[logs] == _RESERVES
        above = np.where(reserves, words[:, 1], words[:, 2] ** 2)
        below = np.where(reserves, words[:, 0], 2.0**192)
        last = np.flatnonzero(sound & (above > 0) & (below > 0))[-_REPORTS:]
        quotes = (self._quotes[key] for key in paired[last].tolist())
        ratios = (above[last] / below[last]).tolist()
        return [
            sign * math.log(ratio) + digits * math.log(10)
            for ratio, (sign, digits) in zip(ratios, quotes, strict=True)
        ]


class PricePath(msgspec.Struct):
    """Fading sums over the price's last half hour."""

    reports: list[float] = []
    log_price: float = 0.0
    time: int = 0
    returns: int = 0
    move: float = 0.0
    squares: float = 0.0
    seconds: float = 0.0

    def hear(self, log_prices: list[float]) -> None:
        self.reports = (self.reports + log_prices)[-_REPORTS:]

    def close(self, time: int) -> tuple[float, float] | None:
        """End a window. Give the yearly volatility and the recent move, if they are known."""
        elapsed = time - self.time
        if elapsed > _STALE_SECONDS:
            self.returns, self.move, self.squares, self.seconds = 0, 0.0, 0.0, 0.0
        if self.reports:
            log_price = statistics.median(self.reports)
            if 0 < elapsed <= _STALE_SECONDS:
                step, kept = log_price - self.log_price, math.exp(-elapsed / _MEMORY_SECONDS)
                self.move = self.move * kept + step
                self.squares = self.squares * kept + step**2
                self.seconds = self.seconds * kept + elapsed
                self.returns += 1
            self.reports, self.log_price, self.time = [], log_price, time
        if self.returns < _MIN_RETURNS:
            return None
        return math.sqrt(self.squares / self.seconds * _YEAR_SECONDS), self.move
