"""One chain's prices: each row is valued by lower blocks, and then its trades are learned."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.core.config import GolemConfig
from pipeline.evm.chains import ZERO_ADDRESS, Chains
from pipeline.evm.facts.columns import Facts, Floats, Integers
from pipeline.evm.facts.keys import MOST_USD, address_key
from pipeline.learning.prices.book import Book, Items, Rows, price_rows
from pipeline.learning.prices.given import Given
from pipeline.learning.prices.pegs import TRUSTED, Pegs
from pipeline.learning.prices.price_file import read_prices
from pipeline.learning.prices.trades import Trades, trades_of

_KEPT_BITS = 20  # six digits, which is more than is known, and compresses better than sixteen


class Quotes(NamedTuple):
    """A batch's prices as they are filled in, chain by chain. NaN is unknown."""

    facts: Facts
    move_row: Integers
    trades: Trades
    price: Floats  # for each move, and then for each row's coin
    limit: Floats  # in dollars

    @classmethod
    def of(cls, facts: Facts) -> "Quotes":
        move_row = np.repeat(np.arange(len(facts)), np.diff(facts.move_offsets))
        price, limit = np.full((2, len(move_row) + len(facts)), np.nan)
        return cls(facts, move_row, trades_of(facts, move_row), price, limit)

    def priced(self) -> Facts:
        moves = len(self.move_row)
        return self.facts.priced(self.price[moves:], self.price[:moves], self.limit[:moves])


class Prices:
    def __init__(self, config: GolemConfig, chain_id: int) -> None:
        self._chain = Chains(config.names.chains)[chain_id]
        self._pegs = Pegs(config.prices, self._chain)
        self._max_age = config.prices.max_age_days * 86_400.0
        self._book = Book.empty()
        self._given = Given(self._max_age)
        for price in read_prices(config):
            if price.chain_id in (None, chain_id):
                self._given.file(self._key(price.address), price.time, price.unit)

    def hear(self, price: Mapping[str, Any], time: int | None) -> None:
        """Take the `price` of a record."""
        decimals = price["decimals"] if price.get("address") else self._chain.decimals
        self._given.hear(self._key(price.get("address")), time, price["usd"] / 10**decimals)

    def _key(self, address: str | None) -> int:
        is_coin = address in (None, ZERO_ADDRESS, *self._chain.coin_tokens)
        return self._pegs.coin if is_coin else address_key(address)

    def fill(self, quotes: Quotes, at: Integers, learn: NDArray[np.bool_]) -> None:
        """Price the rows `at`. Only those marked in `learn` change what is known."""
        facts, trades = quotes.facts, quotes.trades
        item_row = np.append(quotes.move_row, np.arange(len(facts)))
        items = self._items(facts, item_row)
        numbers = (facts.block_number, facts.timestamp, facts.actor >> np.uint64(12))
        height, time, trader = (column.astype(np.float64) for column in numbers)
        trade_offsets = np.searchsorted(trades.row, np.arange(len(facts) + 1))
        rows = Rows(at, height, time, trader, learn, facts.move_offsets, trade_offsets)
        learned = np.isnan(items.price)
        price_rows(self._book, rows, items, trades.paid, trades.got, self._max_age)
        price = np.where(learned, _rounded(items.price), items.price)
        floor = np.where(items.floor < 0, price[len(quotes.move_row) + item_row], items.floor)
        own = np.zeros(len(facts), np.bool_)
        own[at] = True
        np.copyto(quotes.price, np.where(np.isnan(price), floor, price), where=own[item_row])
        np.copyto(quotes.limit, items.limit, where=own[item_row])

    def _items(self, facts: Facts, item_row: Integers) -> Items:
        tokens = np.append(facts.move_token, np.full(len(facts), self._pegs.coin, np.uint64))
        items = self._pegs.items(tokens, facts.move_amount)
        if self._given:
            times = facts.timestamp[item_row]
            of_peg = self._given.prices(items.asset, times) * items.scale
            for prices in (of_peg, self._given.prices(tokens, times)):
                known = ~np.isnan(prices)
                items.price[known], items.limit[known] = prices[known], MOST_USD
                items.rank[known] = np.minimum(items.rank[known], TRUSTED)
        return items

    def snapshot(self) -> dict[str, bytes]:
        book = self._book
        slots = np.flatnonzero(book.keys)
        state = {name: getattr(book, name)[slots] for name in ("keys", "worth", "marks")}
        state |= {"slots": slots, "trades": book.trades}
        return {name: array.tobytes() for name, array in state.items()} | {
            "given": self._given.snapshot()
        }

    def restore(self, state: Mapping[str, bytes]) -> None:
        book, slots = self._book, np.frombuffer(state["slots"], np.int64)
        self._given.restore(state["given"])
        book.trades[:] = np.frombuffer(state["trades"])
        for name in ("keys", "worth", "marks"):
            array = getattr(book, name)
            array[slots] = np.frombuffer(state[name], array.dtype).reshape(-1, *array.shape[1:])


def _rounded(prices: Floats) -> Floats:
    fraction, exponent = np.frexp(prices)
    return np.asarray(np.ldexp(np.rint(fraction * 2**_KEPT_BITS), exponent - _KEPT_BITS))
