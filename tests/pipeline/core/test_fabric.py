from concurrent.futures import ThreadPoolExecutor

import pytest

from pipeline.core import Custom, EventFabric, Gap, Subsystem
from pipeline.core.errors import UsageError
from pipeline.core.events import KINDS

PING = Custom("health_status")


def emit(fabric, count):
    for _ in range(count):
        fabric.emit(PING)


def test_catching_up_repeats_nothing():
    fabric = EventFabric()
    emit(fabric, 3)
    assert [event.seq for event in fabric.replay_from(1)] == [1, 2]
    assert fabric.replay_from(3) == fabric.replay_from(99) == []


def test_an_overflowed_ring_says_what_it_lost():
    fabric = EventFabric()
    emit(fabric, 10_000)
    assert fabric.replay_from(0)[0].seq == 0
    emit(fabric, 7)
    gap, *events = fabric.replay_from(2)
    assert gap == Gap(first_seq=2, count=5)
    assert [event.seq for event in events] == list(range(7, 10_007))


def test_a_slow_subscriber_gets_a_gap_and_holds_up_nobody():
    fabric = EventFabric()
    emit(fabric, 1)
    slow, quick, heard = fabric.subscribe(), fabric.subscribe(), []
    for _ in range(12):
        emit(fabric, 1000)
        heard += quick.poll()
    assert [event.seq for event in heard] == list(range(1, 12_001))
    assert slow.poll()[0] == Gap(first_seq=1, count=2000)
    assert slow.poll() == []


def test_events_of_many_threads_arrive_in_order_until_the_fabric_closes():
    fabric = EventFabric()
    with ThreadPoolExecutor(5) as pool:
        heard = pool.submit(list, fabric.subscribe())
        list(pool.map(emit, [fabric] * 4, [2000] * 4))
        fabric.close()
        assert [event.seq for event in heard.result(60)] == list(range(8000))


def test_kinds_are_checked():
    assert set(KINDS.values()) == set(Subsystem)
    assert EventFabric().emit(Custom("dream_start")).subsystem is Subsystem.DREAMS
    with pytest.raises(UsageError, match="unknown kind"):
        Custom("dream_begin")
    with pytest.raises(UsageError, match="class of its own"):
        Custom("triage_alert")
    with pytest.raises(UsageError, match="cannot be a dict"):
        EventFabric().emit({"kind": "dream_start"})
