"""Chain time, and the ticks that it fires."""

from collections.abc import Iterator, Mapping, Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from hdc.memory.world import Spell
from pipeline.core.config.clock import ClockConfig
from pipeline.learning.learner import Tick
from pipeline.learning.timeline import ABSURD_SECONDS, Timeline, Times

Integers = NDArray[np.int64]


class _Reading(msgspec.Struct):
    time: int = 0
    theta_time: int = 0  # of the last tick, or of the first row that had a time
    delta_time: int = 0
    theta_rows: int = 0  # since the last tick
    delta_rows: int = 0
    timeline: list[int] | None = None  # format 1 has none


class ChainClock:
    """Ticks when time enters a new span and enough rows have passed. A jump fires one tick.

    A tick falls only where time rises, and so never inside a block.
    """

    def __init__(self, config: ClockConfig) -> None:
        self._config = config
        self._reading, self._timeline = _Reading(), Timeline()

    @property
    def time(self) -> int:
        return self._reading.time

    @property
    def is_unproven(self) -> bool:
        """Whether it was just restored from format 1, which let a backfill into the windows."""
        return self._reading.timeline is None

    def place(self, timestamps: Integers, heights: Integers) -> Times:
        """Place the next rows in time. Call `spans` with the result."""
        return self._timeline.place(timestamps, heights)

    def spans(self, times: Times, heights: Integers) -> Iterator[tuple[int, int, Tick | None]]:
        """Cut rows at ticks, and where time goes back: yield start, stop, and what follows."""
        reading, start = self._reading, 0
        falls = np.flatnonzero(np.diff(times.chain_time, prepend=reading.time) < 0).tolist()
        for stop in [*falls, len(heights)]:
            part = slice(start, stop)
            rising = self._rising(times.chain_time[part], heights[part], ~times.off_head[part])
            yield from ((start + first, start + last, tick) for first, last, tick in rising)
            if stop < len(heights):
                time = reading.time = int(times.chain_time[stop])
                reading.theta_time = min(reading.theta_time, time)
                reading.delta_time = min(reading.delta_time, time)
                reading.theta_rows = reading.delta_rows = 0
                yield stop, stop, Tick(time, int(heights[stop]), delta=False, back=True)
            start = stop

    def _rising(
        self, times: Integers, heights: Integers, counts: NDArray[np.bool_]
    ) -> Iterator[tuple[int, int, Tick | None]]:
        reading, config = self._reading, self._config
        rises = np.flatnonzero(np.diff(times, prepend=reading.time))
        rows_before = np.concatenate([[0], np.cumsum(counts)])
        rise_times, rise_rows = times[rises], rows_before[rises]
        if reading.time == 0 and len(rises):
            reading.theta_time = reading.delta_time = int(rise_times[0])
        start = 0
        while start < len(times):
            enough_rows = rows_before[start] + config.theta_min_rows - reading.theta_rows
            next_span = (reading.theta_time // config.theta_seconds + 1) * config.theta_seconds
            rise = max(rise_rows.searchsorted(enough_rows), rise_times.searchsorted(next_span))
            stop = int(rises[rise]) if rise < len(rises) else len(times)
            rows = int(rows_before[stop] - rows_before[start])
            reading.theta_rows += rows
            reading.delta_rows += rows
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
        self._reading.timeline = self._timeline.state()
        return {"reading": msgspec.json.encode(self._reading)}

    def restore(self, state: Mapping[str, bytes], spells: Sequence[Spell] = ()) -> None:
        """Format 1 believed any date, so its time is on trial as far back as its `spells` end."""
        reading = self._reading = msgspec.json.decode(state["reading"], type=_Reading)
        if reading.timeline:
            self._timeline = Timeline(reading.timeline)
        else:
            self._timeline = Timeline.at(reading.time, *_last_sound(spells))


def _last_sound(spells: Sequence[Spell]) -> tuple[int, int]:
    """The time and the height that were reached before any absurd leap."""
    time = height = 0
    for spell in spells:
        if time and spell.end - time > ABSURD_SECONDS:
            break
        if spell.end - spell.start <= ABSURD_SECONDS:
            time, height = spell.end, spell.last
    return time, height
