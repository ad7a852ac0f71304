"""The prices that the user gave for one chain, in files or in records."""

import msgspec
import numpy as np

from pipeline.evm.facts.columns import Floats, Integers, Keys

_MOST_HEARD = 100_000
_ALWAYS = -1


class Given:
    """Of an asset's prices, a row takes the latest that is not after it, else the undated one."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds  # how long a dated price holds
        self._filed: dict[int, dict[int, float]] = {}
        self._heard: dict[int, dict[int, float]] = {}
        self._arrivals: dict[tuple[int, int], None] = {}  # of those heard, oldest first
        self._series: dict[int, tuple[Integers, Floats]] = {}

    def __bool__(self) -> bool:
        return bool(self._filed or self._heard)

    def file(self, asset: int, time: int | None, unit: float) -> None:
        self._filed.setdefault(asset, {})[_ALWAYS if time is None else time] = unit

    def hear(self, asset: int, time: int | None, unit: float) -> None:
        time = _ALWAYS if time is None else time
        self._heard.setdefault(asset, {})[time] = unit
        self._arrivals[asset, time] = None
        self._series.pop(asset, None)
        if len(self._arrivals) > _MOST_HEARD:
            asset, time = next(iter(self._arrivals))
            del self._arrivals[asset, time], self._heard[asset][time]
            self._series.pop(asset, None)
            if not self._heard[asset]:
                del self._heard[asset]

    def prices(self, assets: Keys, times: Integers) -> Floats:
        """Give each asset's price at its time, or NaN."""
        found = np.full(len(assets), np.nan)
        for asset in (self._filed.keys() | self._heard.keys()) & set(np.unique(assets).tolist()):
            own = np.flatnonzero(assets == np.uint64(asset))
            starts, units = self._series_of(asset)
            at = np.searchsorted(starts, times[own], side="right") - 1
            found[own] = np.where(times[own] - starts[at] <= self._seconds, units[at], units[0])
        return found

    def _series_of(self, asset: int) -> tuple[Integers, Floats]:
        if asset not in self._series:
            prices = {_ALWAYS: np.nan} | self._filed.get(asset, {}) | self._heard.get(asset, {})
            starts = sorted(time for time in prices if time >= _ALWAYS)
            self._series[asset] = np.array(starts), np.array([prices[time] for time in starts])
        return self._series[asset]

    def snapshot(self) -> bytes:
        """Files are settings, and are read again."""
        return msgspec.msgpack.encode([(a, t, self._heard[a][t]) for a, t in self._arrivals])

    def restore(self, state: bytes) -> None:
        for entry in msgspec.msgpack.decode(state):
            self.hear(*entry)
