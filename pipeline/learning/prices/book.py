"""A fixed-size table of what each asset traded at in its last few blocks.

An asset's marks, one a block, are sorted by height, highest first. A new mark displaces the last
of the `_WINDOW` below it, so a backfill rolls through the lower half and leaves the head's alone.
"""

from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hdc.compiling import inner, kernel
from pipeline.evm.facts.columns import Floats, Integers, Keys
from pipeline.evm.facts.keys import MOST_USD

ASSETS: Final = 8192
_WAYS: Final = 8
_WINDOW: Final = 7
_MARKS: Final = 2 * _WINDOW
# A mark's fields. The last two add up over the marks before it that had about its price.
_HEIGHT, _TIME, _PRICE, _VOTES, _TRADER, _VOLUME, _TRADES = range(7)

COIN_RANK: Final = 1
# With no recent trade, the coin falls back on ones this much older: it does not go to nothing.
_COIN_PATIENCE: Final = 2.5
_LEAST_TRADE_USD: Final = 20.0
_MOST_CREDITED_USD: Final = 25_000.0  # of one trade: a wash can be of any size
_MOST_VOTES: Final = 3.0  # that one block has against the others
_SAME_BLOCK_RATIO: Final = 1.1
_AGREEING_RATIO: Final = 1.5
_RECENT_SECONDS: Final = 3600.0
_BLOCK_SECONDS: Final = 12.0  # where a time is unknown
_IDLE_TRADES: Final = 20_000.0  # by others, after which an asset counts as e times smaller


class Rows(NamedTuple):
    at: Integers  # the rows to price, in order; the other fields are of the whole batch
    height: Floats
    time: Floats  # negative if unknown
    trader: Floats
    learn: NDArray[np.bool_]
    move_offsets: Integers
    trade_offsets: Integers


class Items(NamedTuple):
    """A batch's moves, and after them each row's coin."""

    asset: Keys  # where its price is kept
    scale: Floats  # raw units of that asset in one of its own
    rank: Integers  # a trade prices the side with the higher rank by the other
    amount: Floats
    price: Floats  # NaN where the book is to fill it in
    limit: Floats  # in dollars; the book may raise it
    floor: Floats  # its price if the book has none; -1 stands for the coin's


class Book(NamedTuple):
    keys: Keys  # 0 is free
    worth: Floats  # the least in a bucket gives way
    marks: Floats
    trades: Floats  # one number: how many it has learned

    @classmethod
    def empty(cls) -> "Book":
        marks = np.zeros((ASSETS, _MARKS, 7))
        return cls(np.zeros(ASSETS, np.uint64), np.zeros(ASSETS), marks, np.zeros(1))


@kernel
def price_rows(
    book: Book, rows: Rows, items: Items, paid: Integers, got: Integers, max_age: float
) -> None:
    """Fill in each row's prices from lower blocks, then learn from its trades."""
    quotes = np.empty((ASSETS, 4))  # each asset's last: height, time, price, limit
    quoted, weights = np.zeros(ASSETS, np.bool_), np.empty(_MARKS)
    for row in rows.at:
        height, time = rows.height[row], rows.time[row]
        stop = rows.move_offsets[row + 1]
        for move in range(rows.move_offsets[row], stop + 1):
            item = move if move < stop else rows.move_offsets[-1] + row
            slot = -1 if items.price[item] > 0 else _find(book.keys, items.asset[item])
            if slot < 0:
                continue
            if not (quoted[slot] and quotes[slot, 0] == height and quotes[slot, 1] == time):
                price, limit = _quote(book.marks[slot], height, time, max_age, weights)
                if np.isnan(price) and items.rank[item] == COIN_RANK:
                    age = _COIN_PATIENCE * max_age
                    price, limit = _quote(book.marks[slot], height, time, age, weights)
                quotes[slot, 0], quotes[slot, 1], quoted[slot] = height, time, True
                quotes[slot, 2], quotes[slot, 3] = price, limit
            items.price[item] = quotes[slot, 2] * items.scale[item]
            items.limit[item] = max(items.limit[item], quotes[slot, 3])
        for trade in range(rows.trade_offsets[row], rows.trade_offsets[row + 1]):
            known, other = paid[trade], got[trade]
            if items.rank[known] > items.rank[other]:
                known, other = other, known
            usd = items.amount[known] * items.price[known]
            sound = items.rank[known] < items.rank[other] and rows.learn[row]
            if sound and _LEAST_TRADE_USD <= usd <= items.limit[known]:
                slot = _claim(book, items.asset[other])
                price = usd / (items.amount[other] * items.scale[other])
                volume = _learn(book.marks[slot], height, time, price, usd, rows.trader[row])
                book.trades[0] += 1
                book.worth[slot] = np.log(volume) + book.trades[0] / _IDLE_TRADES
                quoted[slot] = False


@inner
def _bucket(key: np.uint64) -> int:
    return int(np.int64(key >> np.uint64(8))) % (ASSETS // _WAYS) * _WAYS


@inner
def _find(keys: Keys, key: np.uint64) -> int:
    first = _bucket(key)
    for slot in range(first, first + _WAYS):
        if keys[slot] == key:
            return slot
    return -1


@inner
def _claim(book: Book, key: np.uint64) -> int:
    slot = _find(book.keys, key)
    if slot < 0:
        slot = first = _bucket(key)
        for other in range(first, first + _WAYS):
            if book.worth[other] < book.worth[slot]:
                slot = other
        book.keys[slot] = key
        for at in range(_MARKS):
            book.marks[slot, at, _HEIGHT], book.marks[slot, at, _VOTES] = -1, 0
    return slot


@inner
def _agree(one: float, other: float, ratio: float) -> bool:
    return one <= other * ratio and other <= one * ratio


@inner
def _quote(
    marks: Floats, height: float, time: float, max_age: float, weights: Floats
) -> tuple[float, float]:
    """Give the price, or NaN, and the most dollars that it may value."""
    first = 0
    while first < _MARKS and marks[first, _HEIGHT] >= height:
        first += 1
    stop = min(first + _WINDOW - 1, _MARKS)
    for at in range(first, stop):
        age = abs(time - marks[at, _TIME])
        if time < 0 or marks[at, _TIME] < 0:
            age = (height - marks[at, _HEIGHT]) * _BLOCK_SECONDS
        votes = min(marks[at, _VOTES], _MOST_VOTES) if age <= max_age else 0.0
        for newer in range(first, at):
            if votes == 1 and weights[newer] and marks[newer, _TRADER] == marks[at, _TRADER]:
                votes = 0.0
        weights[at] = votes / (_RECENT_SECONDS + age) ** 2

    # The price that most votes agree with, and of equals the older, rules out the rest.
    centre, most = np.nan, 0.0
    for at in range(first, stop):
        support = 0.0
        for other in range(first, stop):
            if weights[other] and _agree(marks[at, _PRICE], marks[other, _PRICE], _AGREEING_RATIO):
                support += min(marks[other, _VOTES], _MOST_VOTES)
        if weights[at] and support >= most:
            centre, most = marks[at, _PRICE], support
    total, limit = 0.0, 0.0
    for at in range(first, stop):
        if weights[at] and _agree(marks[at, _PRICE], centre, _AGREEING_RATIO):
            total += weights[at]
            limit = max(limit, marks[at, _VOLUME] * min(10 * marks[at, _TRADES] ** 2, 1000.0))
        else:
            weights[at] = 0

    median = np.nan
    for at in range(first, stop):
        below = 0.0
        for other in range(first, stop):
            below += weights[other] if marks[other, _PRICE] <= marks[at, _PRICE] else 0.0
        if weights[at] and 2 * below >= total and not median <= marks[at, _PRICE]:
            median = marks[at, _PRICE]
    return median, min(limit, MOST_USD)


@inner
def _learn(
    marks: Floats, height: float, time: float, price: float, usd: float, trader: float
) -> float:
    """Count a trade's vote in its block's mark. Give the volume behind the asset's prices."""
    at = 0
    while at < _MARKS and marks[at, _HEIGHT] > height:
        at += 1
    if at == _MARKS or marks[at, _HEIGHT] < height:
        at = _make_room(marks, at, trader)
        marks[at, _HEIGHT], marks[at, _VOTES] = height, 0
    mark, credit = marks[at], min(usd, _MOST_CREDITED_USD)
    # A running majority vote: a trade at another price cancels one at the mark's.
    if mark[_VOTES] == 0:
        mark[_TIME], mark[_PRICE], mark[_VOTES] = time, price, 1
        mark[_VOLUME], mark[_TRADES] = credit, 1
        for older in range(at + 1, _MARKS):
            if marks[older, _VOTES] and _agree(price, marks[older, _PRICE], _AGREEING_RATIO):
                is_news = marks[older, _TRADER] != trader
                mark[_VOLUME] = marks[older, _VOLUME] + credit * is_news
                mark[_TRADES] = marks[older, _TRADES] + is_news
                break
    elif mark[_TRADER] != trader and _agree(price, mark[_PRICE], _SAME_BLOCK_RATIO):
        mark[_VOTES] += 1
        mark[_PRICE] += (price - mark[_PRICE]) / mark[_VOTES]
        mark[_VOLUME] += credit
        mark[_TRADES] += 1
    elif mark[_TRADER] != trader:
        mark[_VOTES] -= 1
    mark[_TRADER], volume = trader, credit
    for at in range(_MARKS):
        volume = max(volume, marks[at, _VOLUME] if marks[at, _VOTES] else 0.0)
    return volume


@inner
def _make_room(marks: Floats, at: int, trader: float) -> int:
    """Free a place just above the mark at `at`. One trader alone never holds more than two."""
    gone, own = at + _WINDOW - 1, 0
    for older in range(at, min(at + _WINDOW, _MARKS)):
        own += marks[older, _VOTES] == 1 and marks[older, _TRADER] == trader
        if own == 2:
            gone = older
            break
    if gone >= _MARKS:
        gone, at = _WINDOW, at - 1
    step = 1 if gone < at else -1
    while gone != at:
        for field in range(marks.shape[1]):
            marks[gone, field] = marks[gone + step, field]
        gone += step
    return at
