"""When a block of ethereum-etl's items counts as complete."""

import json

import pytest

from pipeline.stream.etl.assembler import Assembler, BadItemError, EtlItem

BLOCKS, LOGS = ("blocks", 0), ("logs", 0)


def item(kind, height, number=0, *, fork="a"):
    if kind == "block":
        fields = {"number": height, "hash": f"{fork}{height}", "transaction_count": 1}
    else:
        fields = {"block_number": height, "block_hash": f"{fork}{height}", "log_index": number}
    return EtlItem.parse(json.dumps({"type": kind, **fields}).encode())


def filled(*heights, now=0):
    assembler = Assembler(settle_seconds=3, window=2)
    for offset, height in enumerate(heights):
        for kind in ("log", "transaction", "block"):
            assembler.add(item(kind, height), BLOCKS, offset, now)
    return assembler


def released(assembler, now, unread=None):
    return [(block.height, len(block.items)) for block in assembler.release(unread or {}, now)]


def test_a_whole_block_waits_until_it_has_been_quiet():
    assembler = filled(1)
    assembler.add(item("log", 1, 1), LOGS, 0, now=2)
    assembler.add(item("log", 1, 1), LOGS, 1, now=4)  # a repeat is no news
    assert released(assembler, now=4.9) == []
    assert released(assembler, now=5) == [(1, 4)]


def test_a_block_that_lacks_a_transaction_waits_longer_and_holds_back_later_ones():
    assembler = filled(2)
    assembler.add(item("block", 1), BLOCKS, 1, now=0)
    assert released(assembler, now=29) == []
    assert released(assembler, now=30) == [(1, 1), (2, 3)]


def test_in_a_backlog_only_the_slowest_partition_releases_blocks():
    assembler = filled(*range(1, 11))
    assert released(assembler, now=999, unread={BLOCKS: 10, LOGS: -1}) == []
    assert released(assembler, now=0, unread={BLOCKS: 10, LOGS: 5}) == [(1, 3), (2, 3)]
    assert assembler.too_far_ahead({BLOCKS: 10, LOGS: 5}) == {BLOCKS}


def test_a_late_log_sends_its_block_again_within_the_window_and_comes_alone_after_it():
    assembler = filled(1, 2, 3)
    assert len(released(assembler, now=3)) == 3
    assert assembler.resume_from() == ({BLOCKS: 1}, 2)
    for height in (1, 2):
        assembler.add(item("log", height, 1), LOGS, height, now=4)
    assert released(assembler, now=99) == [(1, 1), (2, 4)]


def test_rivals_for_a_height_leave_in_the_order_of_their_headers():
    assembler = filled()
    for fork in ("a", "b", "a"):
        assembler.add(item("block", 1, fork=fork), BLOCKS, 0, now=0)
    headers = [next(iter(block.items.values())) for block in assembler.release({}, 99)]
    assert [header["hash"] for header in headers] == ["b1", "a1"]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (None, "tombstone"),
        (b"", "empty"),
        (b"[1]", "no JSON object"),
        (b'{"a":' * 100_000, "no JSON object"),
        (b'{"type": ["trace"]}', "not block, transaction or log"),
        (b'{"type": "log", "block_number": true, "block_hash": "0x"}', "integer block_number"),
        (b'{"type": "block", "number": 99999999999999999999, "hash": "0x"}', "integer number"),
    ],
    ids=range(7),
)
def test_junk_is_named(value, cause):
    with pytest.raises(BadItemError, match=cause):
        EtlItem.parse(value)
