"""Chain time, and the ticks that it fires."""

from collections.abc import Iterator, Mapping

import msgspec
import numpy as np
from numpy.typing import NDArray

from pipeline.core.config.clock import ClockConfig
from pipeline.learning.learner import Tick

Integers = NDArray[np.int64]


class _Reading(msgspec.Struct):
    time: int = 0
    theta_time: int = 0  # of the last tick, or of the first row that had a time
    delta_time: int = 0
    theta_rows: int = 0  # since the last tick
    delta_rows: int = 0


class ChainClock:
    """Ticks when time enters a new span and enough rows have passed. A jump fires one tick.

    A tick falls only where time rises, and so never inside a block.
    """

    def __init__(self, config: ClockConfig) -> None:
        self._config = config
        self._reading = _Reading()

    @property
    def time(self) -> int:
        return self._reading.time

    def spans(self, times: Integers, heights: Integers) -> Iterator[tuple[int, int, Tick | None]]:
        """Cut rows at ticks: yield start, stop, and the tick that follows.

        `times` is each row's chain time, which never falls below `self.time`.
        """
        reading, config = self._reading, self._config
        rises = np.flatnonzero(np.diff(times, prepend=reading.time))
        rise_times = times[rises]
        if reading.time == 0 and len(rises):
            reading.theta_time = reading.delta_time = int(rise_times[0])
        start = 0
        while start < len(times):
            enough_rows = start + config.theta_min_rows - reading.theta_rows
            next_span = (reading.theta_time // config.theta_seconds + 1) * config.theta_seconds
            rise = max(rises.searchsorted(enough_rows), rise_times.searchsorted(next_span))
            stop = int(rises[rise]) if rise < len(rises) else len(times)
            reading.theta_rows += stop - start
            reading.delta_rows += stop - start
            reading.time = int(times[min(stop, len(times) - 1)])
            yield start, stop, self._tick(int(heights[stop])) if stop < len(times) else None
            start = stop

    def _tick(self, block_number: int) -> Tick:
        reading, config = self._reading, self._config
        delta = (
            reading.time // config.delta_seconds > reading.delta_time // config.delta_seconds
            and reading.delta_rows >= config.delta_min_rows
        )
        reading.theta_time, reading.theta_rows = reading.time, 0
        if delta:
            reading.delta_time, reading.delta_rows = reading.time, 0
        return Tick(reading.time, block_number, delta)

    def snapshot(self) -> dict[str, bytes]:
        return {"reading": msgspec.json.encode(self._reading)}

    def restore(self, state: Mapping[str, bytes]) -> None:
        self._reading = msgspec.json.decode(state["reading"], type=_Reading)
