from collections import deque

from hypothesis import given
from hypothesis import strategies as st

from pipeline.stream.offsets import Offsets

STEPS = st.sampled_from(["fetch", "fetch", "deliver", "deliver", "lose", "rebalance", "finish"])


@given(st.sets(st.integers(0, 30), min_size=1).map(sorted), st.lists(STEPS, max_size=80))
def test_each_message_is_taken_once_and_in_order_whatever_the_queue_loses(offsets, steps):
    account, queue, taken, finished = Offsets(0), deque(), [], 0
    recovery = ["rebalance", *["deliver"] * len(steps), *["fetch", "deliver"] * len(offsets)]
    for step in [*steps, *recovery]:
        if step == "fetch":
            for offset in [offset for offset in offsets if offset >= account.fetch_from][:1]:
                account.expect(offset, size=1)
                queue.append(offset)
        elif step == "rebalance":
            account.rewind()
        elif step == "finish":
            account.finish()
            finished = len(taken)
        elif queue and (offset := queue.popleft()) >= 0 and step == "deliver":
            taken += [offset] * account.take(offset)
        assert all(offset >= account.done for offset in offsets[finished:])
    assert taken == offsets
    assert account.waiting_bytes == 0
