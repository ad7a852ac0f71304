"""Derive the regime signals of each Theta window from its transactions and logs.

Within a window only whole numbers are summed, so where a batch ends changes nothing.
"""

import math

import msgspec
import numpy as np
from numpy.typing import NDArray

from hdc.memory.world import Spell
from pipeline.evm import events
from pipeline.evm.facts.columns import Facts
from pipeline.evm.facts.keys import event_key
from pipeline.evm.kinds import CODES, Kind
from pipeline.learning.memories.price_path import PricePath
from pipeline.learning.memories.scales import HOLE_SECONDS, level

_FORGETTING_SECONDS = 86_400  # after a longer hole, nothing is known to be usual
_MIN_WINDOWS, _BASELINE_WINDOWS = 3, 720
_SMOOTHING = 0.5
_LARGEST_PULL = 0.3  # in doublings: a long spike must not become the usual at once
_CHANCE_EVENTS = 5  # added to each count, so that two events against one is no doubling
# The top bits of a float are its logarithm, in 256 steps a doubling.
_STEP_SHIFT, _STEPS = 44, 256
_PRICE_STEPS = 1e7  # in one unit of the coin price's logarithm
# A trade counts for no more than this, so that one whale is no frenzy.
_LARGEST_TRADE_USD, _CHANCE_USD = 50_000, 1000
# The last place is for an unknown kind, -1.
_TRADES = np.array([*(k in (Kind.SWAP, Kind.ARBITRAGE, Kind.SANDWICH) for k in CODES), False])


class _Gauge(msgspec.Struct):
    """The recent value of a quantity against its usual one, both as log2."""

    recent: float = 0.0
    usual: float = 0.0
    windows: int = 0

    def ratio(self, value: float, *, after_hole: bool) -> float | None:
        fresh = after_hole or not self.windows
        self.recent = value if fresh else self.recent + (value - self.recent) * _SMOOTHING
        known = self.windows >= _MIN_WINDOWS
        ratio = 2 ** min(self.recent - self.usual, 64) if known else None
        pull = value - self.usual
        if after_hole:
            self.windows = min(self.windows, 2 * _MIN_WINDOWS)
        elif known:
            pull = min(max(pull, -_LARGEST_PULL), _LARGEST_PULL)
        self.windows = min(self.windows + 1, _BASELINE_WINDOWS)
        self.usual += pull / self.windows
        return ratio


class _Window(msgspec.Struct):
    start: int = 0
    end: int = 0
    first_block: int = 0
    last_block: int = -1
    blocks: int = 0
    rows: int = 0
    rows_with_logs: int = 0
    priced_rows: int = 0
    price_steps: int = 0
    events: dict[str, int] = {}
    valued_rows: int = 0  # with logs and a price for the coin
    traded_usd: int = 0
    coin_rows: int = 0  # with a price for the coin that is news
    coin_steps: int = 0


class MarketState(msgspec.Struct):
    window: _Window = msgspec.field(default_factory=_Window)
    gauges: dict[str, _Gauge] = {}
    # Not "price": format 1 keeps a path in other units under that name.
    path: PricePath = msgspec.field(default_factory=PricePath)
    closed_at: int = 0
    levels: dict[str, str] = {}
    coin_price: float = 0.0  # the last row's


class Market:
    def __init__(self) -> None:
        self.state = MarketState()
        self._counted = {"lending": _keys(*events.LENDING)}

    def observe(self, facts: Facts) -> None:
        times = facts.chain_time
        before = np.append(self.state.window.end, times[:-1])
        holes = np.flatnonzero((times - before > HOLE_SECONDS) & (before > 0))
        if len(holes):
            # No window spans a hole: the rows before it were too few for one of their own.
            start = int(holes[-1])
            if start:
                self._count_dollars(facts.slice(0, start))
            self.state.window, facts = _Window(), facts.slice(start, len(facts))
        self._count(facts)
        self._count_dollars(facts)

    def _count(self, facts: Facts) -> None:
        window, blocks = self.state.window, facts.block_number
        if not window.rows:
            window.first_block = int(blocks[0])
        window.start = window.start or int(facts.chain_time[(facts.chain_time > 0).argmax()])
        window.blocks += int(np.count_nonzero(blocks[1:] != blocks[:-1]))
        window.blocks += int(blocks[0]) != window.last_block
        window.end, window.last_block = int(facts.chain_time[-1]), int(blocks[-1])
        window.rows += len(facts)
        window.rows_with_logs += int(np.count_nonzero(facts.log_count >= 0))
        prices = facts.gas_price[facts.gas_price > 0]
        window.priced_rows += len(prices)
        window.price_steps += int((prices.view(np.int64) >> _STEP_SHIFT).sum())
        for signal, keys in self._counted.items():
            count = int(np.count_nonzero(keys[:, None] == facts.log_event))
            window.events[signal] = window.events.get(signal, 0) + count

    def _count_dollars(self, facts: Facts) -> None:
        window, prices = self.state.window, np.nan_to_num(facts.coin_price)
        valued = (prices > 0) & (facts.log_count >= 0)
        traded = np.nan_to_num(facts.at_stake[valued & _TRADES[facts.kind]])
        window.valued_rows += int(np.count_nonzero(valued))
        window.traded_usd += int(np.minimum(traded, _LARGEST_TRADE_USD).astype(np.int64).sum())
        # A price that stands still may be days old, and would pass for a calm market.
        news = prices[(prices > 0) & (prices != np.append(self.state.coin_price, prices[:-1]))]
        window.coin_rows += len(news)
        window.coin_steps += int(np.rint(np.log(news) * _PRICE_STEPS).astype(np.int64).sum())
        self.state.coin_price = float(prices[-1])

    def close(self, time: int) -> Spell | None:
        """End the window at a tick, and give its levels. One that cannot be derived is left out."""
        window, self.state.window = self.state.window, _Window()
        if not window.rows:
            return None
        if window.start - self.state.closed_at > _FORGETTING_SECONDS:
            self.state.gauges = {}
        after_hole = window.end - self.state.closed_at > HOLE_SECONDS
        end = self.state.closed_at = time if time - window.end <= HOLE_SECONDS else window.end
        values = {
            signal: self.state.gauges.setdefault(signal, _Gauge()).ratio(x, after_hole=after_hole)
            for signal, x in self._measure(window).items()
        }
        values["volume"] = values.pop("dollars", None)
        log_price = (
            window.coin_steps / window.coin_rows / _PRICE_STEPS if window.coin_rows else None
        )
        path = self.state.path.close(window.end, log_price)
        values["volatility"], values["trend"] = path or (None, None)
        previous = {} if after_hole else self.state.levels
        levels = self.state.levels = {
            signal: level(signal, value, previous.get(signal))
            for signal, value in values.items()
            if value is not None
        }
        return Spell(window.start or end, end, window.first_block, window.last_block, levels)

    def go_back(self, time: int) -> None:
        state = self.state
        state.window = _Window()
        if state.closed_at > time:
            state.closed_at = 0
        if state.path.time > time:
            state.path = PricePath()

    def _measure(self, window: _Window) -> dict[str, float]:
        measured = {}
        if window.priced_rows:
            measured["gas"] = window.price_steps / window.priced_rows / _STEPS
        # Format 1 has a gauge "volume", which counted swaps.
        if 2 * window.valued_rows > window.rows and (
            window.traded_usd or "dollars" in self.state.gauges
        ):
            blocks = window.blocks * window.valued_rows / window.rows
            measured["dollars"] = math.log2((window.traded_usd + _CHANCE_USD) / blocks)
        for signal in self._counted:
            count = window.events.get(signal, 0)
            # A chain that never had such an event has no usual amount of them.
            if 2 * window.rows_with_logs > window.rows and (count or signal in self.state.gauges):
                blocks = window.blocks * window.rows_with_logs / window.rows
                measured[signal] = math.log2((count + _CHANCE_EVENTS) / blocks)
        return measured


def _keys(*words: str) -> NDArray[np.uint64]:
    return np.array([event_key(t) for word in words for t in events.topics(word)], np.uint64)
