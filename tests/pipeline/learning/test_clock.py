from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pipeline.core.config.clock import ClockConfig
from pipeline.learning.clock import ChainClock

CONFIG = ClockConfig(theta_seconds=60, delta_seconds=180, theta_min_rows=3, delta_min_rows=6)


def ticks(timestamps, cuts=()):
    """Feed the rows in pieces, each to a restored clock; list (row, time, delta) of each tick."""
    state, found = ChainClock(CONFIG).snapshot(), []
    edges = [0, *sorted(cut for cut in cuts if cut < len(timestamps)), len(timestamps)]
    for start, stop in pairwise(edges):
        clock = ChainClock(CONFIG)
        clock.restore(state)
        heights = np.arange(start, stop)
        times = clock.place(np.array(timestamps[start:stop], int), heights)
        spans = list(clock.spans(times, heights))
        assert sum(end - begin for begin, end, _ in spans) == stop - start
        found += [(tick.block_number, tick.time, tick.delta) for _, _, tick in spans if tick]
        state = clock.snapshot()
    return found


def test_a_tick_waits_for_a_new_span_and_enough_rows():
    assert ticks([10, 20, 70, 70, 80, 130, 140, 150, 200]) == [(4, 80, False), (7, 150, False)]


def test_a_jump_fires_one_tick():
    assert ticks([10] * 6 + [10**9] * 6) == [(6, 10**9, True)]


def test_missing_and_older_times_do_not_move_the_clock():
    assert ticks([1000, 1000, 1000, -1, 500, 900, -1, 1001]) == []


@given(st.lists(st.integers(-1, 3000), max_size=40), st.sets(st.integers(0, 40)), st.booleans())
def test_ticks_do_not_depend_on_where_batches_end(timestamps, cuts, in_order):
    timestamps = sorted(timestamps) if in_order else timestamps
    assert ticks(timestamps, cuts) == ticks(timestamps)
