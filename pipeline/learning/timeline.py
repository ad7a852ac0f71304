"""Where each row stands in time, whatever order rows come in and however wrong a date is.

The head is the latest time that is believed. It stays on trial until a few more blocks bear it
out, and until then any row that fits the last settled time takes it back. Cursors remember where
the last few runs of blocks have got to, so that a backfill and the live chain each count their own
seconds. Only the rows are read, never the wall clock.
"""

from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hdc.compiling import inner, kernel

Integers = NDArray[np.int64]

# No chain has stood still this long, so such a leap is a wrong date or a wrong unit.
ABSURD_SECONDS: Final = 20 * 365 * 86_400
# Rows this close are neighbours, and a hole in the data counts as no more than this.
_NEAR_SECONDS: Final = 600
_NEAR_BLOCKS: Final = 10_000
_CONFIRMING_BLOCKS: Final = 5
_BLOCKS_FOR_THE_ABSURD: Final = 100
_ORDERLY_STEPS: Final = 8  # chance seldom puts so many in order
_CURSORS: Final = 8

_HEAD, _SETTLED, _SETTLED_HEIGHT, _NEXT, _NEXT_HEIGHT, _ON_TRIAL = range(6)
_DOUBTS, _DOUBTED, _PREVIOUS, _RISES, _HEAD_SECONDS, _OTHER_SECONDS = range(6, 12)
_FIELDS: Final = 12
_TIME, _HEIGHT, _LOW, _HIGH, _BLOCKS = range(5)


class Times(NamedTuple):
    """The columns of `Facts` with these names."""

    chain_time: Integers
    elapsed: Integers
    off_head: NDArray[np.bool_]


class Timeline:
    def __init__(self, state: list[int] | None = None) -> None:
        self._state = np.array(state or [0] * (_FIELDS + 5 * _CURSORS), np.int64)

    @classmethod
    def at(cls, head: int, settled: int, settled_height: int) -> "Timeline":
        timeline = cls()
        timeline._state[[_HEAD, _SETTLED, _SETTLED_HEIGHT]] = head, settled, settled_height
        return timeline

    def state(self) -> list[int]:
        return list(self._state.tolist())

    def place(self, timestamps: Integers, heights: Integers) -> Times:
        line, cursors = self._state[:_FIELDS], self._state[_FIELDS:].reshape(_CURSORS, -1)
        return Times(*_place(line, cursors, timestamps, heights))


@kernel
def _place(
    line: Integers, cursors: Integers, times: Integers, heights: Integers
) -> tuple[Integers, Integers, NDArray[np.bool_]]:
    heads, elapsed = np.empty(len(times), np.int64), np.empty((len(times), 2), np.int64)
    off_head, off = np.empty(len(times), np.bool_), False
    for row in range(len(times)):
        time, height = times[row], heights[row]
        if time <= 0:
            off = height < line[_SETTLED_HEIGHT]
        elif row == 0 or time != times[row - 1] or height != heights[row - 1]:
            # A block that two batches share comes here twice, which changes nothing.
            off = _step(line, cursors, time, height)
        heads[row], off_head[row] = line[_HEAD], off
        elapsed[row, 0], elapsed[row, 1] = line[_HEAD_SECONDS], line[_OTHER_SECONDS]
    return heads, elapsed, off_head


@inner
def _step(line: Integers, cursors: Integers, time: int, height: int) -> bool:
    """Take in one block, and say whether it is away from the head."""
    before = line[_HEAD]
    if time != line[_PREVIOUS]:
        line[_RISES] = line[_RISES] + 1 if time > line[_PREVIOUS] else 0
        line[_PREVIOUS] = time
    gained = _follow(cursors, time, height)
    confirmed = cursors[0, _BLOCKS] >= _CONFIRMING_BLOCKS
    if _moves_head(line, time, height):
        line[_HEAD], line[_DOUBTS], line[_DOUBTED] = time, 0, 0
        line[_ON_TRIAL] += 1
        if time < before:
            line[_NEXT], line[_NEXT_HEIGHT], line[_ON_TRIAL] = 0, 0, 0
        if time < line[_SETTLED]:
            line[_HEAD_SECONDS] = 0  # they were counted by a wrong clock
        # Going back settles the time too; else shuffled rows would swing it for ever.
        if confirmed or time < before:
            line[_SETTLED], line[_SETTLED_HEIGHT] = time, height
        elif line[_ON_TRIAL] >= _CONFIRMING_BLOCKS:
            # Scattered rows form no run, so those that follow in order bear one out.
            if line[_NEXT] > line[_SETTLED]:
                line[_SETTLED], line[_SETTLED_HEIGHT] = line[_NEXT], line[_NEXT_HEIGHT]
            line[_NEXT], line[_NEXT_HEIGHT], line[_ON_TRIAL] = time, height, 0
    off = abs(time - line[_HEAD]) > _NEAR_SECONDS
    if line[_HEAD] > before > 0:
        line[_HEAD_SECONDS] += min(time - before, _NEAR_SECONDS) if gained < 0 else gained
    elif off and gained < 0:
        line[_OTHER_SECONDS] += _NEAR_SECONDS if line[_RISES] >= _ORDERLY_STEPS else 0
    elif off and confirmed:
        line[_OTHER_SECONDS] += gained
    return bool(off)


@inner
def _moves_head(line: Integers, time: int, height: int) -> bool:
    ahead, needed = time - line[_HEAD], _CONFIRMING_BLOCKS
    if ahead > ABSURD_SECONDS and line[_SETTLED] > 0:
        needed = _BLOCKS_FOR_THE_ABSURD
    elif ahead >= -_NEAR_SECONDS:
        return bool(ahead > 0)
    elif time >= line[_SETTLED]:
        return True
    elif height <= line[_SETTLED_HEIGHT]:
        return False  # a backfill
    # The row and the clock cannot both be right. It takes a run of blocks to overrule the clock.
    if time != line[_DOUBTED]:
        line[_DOUBTS] = line[_DOUBTS] + 1 if time > line[_DOUBTED] else 1
        line[_DOUBTED] = time
    return bool(line[_DOUBTS] >= needed)


@inner
def _follow(cursors: Integers, time: int, height: int) -> int:
    """Bring the block's cursor to the front. Give the new seconds it covers; -1 if it is new."""
    at, found = 0, False
    while not found and at < _CURSORS:
        near = abs(time - cursors[at, _TIME]) <= _NEAR_SECONDS
        found = near and cursors[at, _BLOCKS] > 0
        found = found and abs(height - cursors[at, _HEIGHT]) <= _NEAR_BLOCKS
        at += 1
    low, high, blocks, gained = time, time, 1, -1
    if found:
        low, high = min(cursors[at - 1, _LOW], time), max(cursors[at - 1, _HIGH], time)
        gained = high - low - (cursors[at - 1, _HIGH] - cursors[at - 1, _LOW])
        blocks = cursors[at - 1, _BLOCKS] + (gained > 0)
    for later in range(at - 1, 0, -1):
        for field in range(cursors.shape[1]):
            cursors[later, field] = cursors[later - 1, field]
    first = cursors[0]
    first[_TIME], first[_HEIGHT], first[_BLOCKS] = time, height, blocks
    first[_LOW], first[_HIGH] = low, high
    return gained
