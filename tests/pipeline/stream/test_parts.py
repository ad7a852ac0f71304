"""Values in parts, without a broker."""

import json
import random
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.stream import parts
from pipeline.stream.events import decode_events
from pipeline.stream.message import KafkaMessage
from pipeline.stream.offsets import Offsets
from storage.types.batch import Batch
from tests.pipeline.stream.support import blocks
from tests.support import ROOT


def messages(*told):
    """Make messages of (part header or None, value) pairs."""
    return [
        KafkaMessage("events", 0, offset, value, {parts.PART_HEADER: part.encode()} if part else {})
        for offset, (part, value) in enumerate(told)
    ]


def read(log, offsets):
    taken = log[offsets.fetch_from :]
    for message in taken:
        offsets.expect(message.offset, size=0)
        assert offsets.take(message.offset)
    joined = offsets.join(taken)
    offsets.finish()
    return joined


def records_of(log):
    return Batch.concat(list(decode_events(read(log, Offsets(0))))).records.to_pylist()


@given(st.lists(st.tuples(st.integers(1, 4), st.booleans()), max_size=8), st.integers(0, 10**6))
def test_interleaved_values_come_out_once_wherever_the_reader_starts_again(values, seed):
    chance, told = random.Random(seed), []
    queues = [
        [(f"{n + 1}/{count} v{name}", b"%d.%d " % (name, n)) for n in range(count - is_cut)]
        for name, (count, is_cut) in enumerate(values)
    ]
    whole = [
        b"".join(piece for _, piece in queue)
        for queue, (_, is_cut) in zip(queues, values, strict=True)
        if not is_cut
    ]
    while queues := [queue for queue in queues if queue]:
        told.append(chance.choice(queues).pop(0))
    log = messages(*told)
    with pytest.MonkeyPatch.context() as patch:
        assert sorted(m.value for m in read(log, Offsets(0)) if m.is_whole) == sorted(whole)
        patch.setattr(parts, "MAX_OPEN_VALUES", chance.choice([2, 64]))
        patch.setattr(parts, "MAX_SPAN_BYTES", chance.choice([12_000, 1 << 20]))
        found, offsets = [], Offsets(0)
        for stop in range(len(log) + 1):
            found += read(log[:stop], offsets)
            offsets = Offsets(offsets.done, offsets.held_from)
        assert found == read(log, Offsets(0))


def test_a_producers_retries_change_nothing():
    first, second, third = ("1/3 a", b"x"), ("2/3 a", b"y"), ("3/3 a", b"z")
    found = read(messages(first, second, first, second, third, third), Offsets(0))
    assert [m.value for m in found if m.is_whole or m.fault] == [b"xyz"]


@pytest.mark.parametrize(
    ("told", "cause"),
    [
        ([("2/3 block 7", b"x"), ("3/3 block 7", b"x")], "the last of the 3 parts of block 7"),
        ([("1/3 block 7", b"x"), ("3/3 block 7", b"x")], "the last of the 3 parts of block 7"),
        ([("3/2 block 7", b"x")], "must be NUMBER/COUNT NAME"),
        ([("first", b"x")], "must be NUMBER/COUNT NAME"),
        ([(f"1/2 v{n}", None) for n in range(65)], "only 1 of the 2 parts of v0 came"),
    ],
)
def test_parts_of_no_use_are_rejected(told, cause):
    (reject,) = records_of(messages(*told))
    assert cause in reject["cause"]


def test_a_value_is_given_up_when_too_much_has_passed_or_it_has_gone_quiet(monkeypatch):
    line = json.dumps(blocks(1, transactions_per_block=1)[0]).encode()
    log = messages(("1/2 block 7", b"x"), *[(None, line)] * 100)
    late = [log[0], *(replace(message, timestamp=600_000) for message in log[1:])]

    def rejects(log):
        return [(record["line"], record["cause"]) for record in records_of(log) if record["cause"]]

    assert rejects(log) == rejects(late[:-1]) == []
    expected = [(0, "only 1 of the 2 parts of block 7 came; send it again")]
    assert rejects(late) == expected
    monkeypatch.setattr(parts, "MAX_SPAN_BYTES", 50_000)
    assert rejects(log) == expected
    assert len(records_of(log)) == 101


def test_the_schema_describes_the_header():
    schema = json.loads((ROOT / "pipeline/stream/record.schema.json").read_text())
    pieces = parts.split(b"x" * 100_000, limit=40_000, name="é\n" * 200)
    for _, ((_, header),) in pieces:
        assert re.search(schema["$defs"]["partHeader"]["pattern"], header.decode())
    log = messages(*((headers[0][1].decode(), piece) for piece, headers in pieces))
    assert read(log, Offsets(0))[-1].value == b"x" * 100_000
