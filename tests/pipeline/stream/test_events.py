"""Values of the events topic, and the shard messages that they become."""

import gzip
import json

import numpy as np
import pyarrow as pa
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from pipeline.core.config.names import ChainConfig
from pipeline.core.errors import ConfigError
from pipeline.evm.chains import Chains
from pipeline.sources.records import decode_objects
from pipeline.stream import events, shard_messages
from pipeline.stream.message import KafkaMessage
from pipeline.stream.values import (
    MAX_LINES,
    MAX_TEXT_BYTES,
    REJECT_HEADER,
    SECONDS_HEADER,
    pack_lines,
)
from storage.types.batch import Batch, RecordKind
from tests.pipeline.stream.support import blocks

RECORDS = blocks(4, transactions_per_block=5)
LINES = [json.dumps(record).encode() for record in RECORDS]
HEADERS = dict(shard_messages.headers(spread=1, origin="events/0"))


def decoded(*values, headers=None):
    messages = [
        KafkaMessage("events", 0, n, value, headers or {}) for n, value in enumerate(values, 7)
    ]
    return Batch.concat(list(events.decode_events(messages)))


def streamed(chunks):
    """Compress as a stream does, without stating the size."""
    compressor = zstandard.ZstdCompressor(level=1).compressobj()
    return b"".join(map(compressor.compress, chunks)) + compressor.flush()


@pytest.mark.parametrize(
    "values",
    [
        LINES,
        [b"\n".join(LINES) + b"\n"],
        [b"\xef\xbb\xbf" + b"\r\n\r\n".join(LINES)],
        [pack_lines(LINES)],
        [streamed([b"\n".join(LINES)])],
        [b"".join(pack_lines([line, b""]) for line in LINES)],
        [json.dumps(record, indent=2).encode() for record in RECORDS],
    ],
    ids=["one each", "lines", "from Windows", "Zstd", "streamed Zstd", "several frames", "pretty"],
)
def test_every_packing_gives_the_same_rows(values):
    batch, expected = decoded(*values), decode_objects(RECORDS, source="")
    assert batch.transactions == expected.transactions
    assert batch.logs == expected.logs
    assert batch.records["kind"].to_pylist() == [RecordKind.BLOCK] * 4


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (None, "tombstone"),
        (b"", "empty"),
        (b" \n", "empty"),
        (pack_lines([]), "empty"),
        (b"\xff\x00junk", "JSON is malformed"),
        (pack_lines(LINES)[:-9], "cut off"),
        (pack_lines(LINES) + b"tail", "damaged"),
        (pack_lines(LINES)[:-1] + b"!", "damaged"),
        (b"1\n" * (MAX_LINES + 1), "100,000 lines"),
        (gzip.compress(LINES[2], mtime=0), "gzip"),
        (LINES[2].decode().encode("utf-16"), "UTF-16"),
        (b"\0\0\0\0\n" + LINES[2], "schema registry"),
    ],
    ids=range(12),
)
def test_a_bad_value_is_one_reject_between_its_neighbours(value, cause):
    first, reject, last = decoded(LINES[0], value, LINES[1]).records.to_pylist()
    assert (first["block_number"], last["block_number"]) == (1, 2)
    assert (reject["kind"], reject["source"], reject["line"]) == (RecordKind.REJECT, "events/0", 8)
    assert cause in reject["cause"]


def test_a_value_that_expands_past_the_limit_is_refused():
    bomb = streamed([b" " * (1 << 20)] * (4 * MAX_TEXT_BYTES >> 20))
    assert "limit of 256 MiB" in decoded(bomb).records["cause"][0].as_py()


def test_a_bad_line_spares_the_rest_of_its_value():
    records = decoded(pack_lines([LINES[0], b"{", LINES[1]])).records.to_pylist()
    assert [record["block_number"] for record in records] == [1, None, 2]
    assert records[1]["cause"].startswith("line 2 of the value: ")


@pytest.mark.parametrize("value", [None, b"[]", b'{"source":"","line":1e99,"cause":""}'])
def test_a_false_reject_header_is_itself_rejected(value):
    (record,) = decoded(value, headers=dict([REJECT_HEADER])).records.to_pylist()
    assert "header of a reject" in record["cause"]


VALUES = st.one_of(
    st.none(),
    st.binary(max_size=30),
    st.binary(max_size=30).map(lambda tail: b"\x28\xb5\x2f\xfd" + tail),
    st.lists(st.sampled_from([*LINES, b"", b"{", b"7"]), max_size=3).map(pack_lines),
)


@given(st.lists(VALUES, min_size=1, max_size=5), st.integers(0, 5))
def test_records_and_places_do_not_depend_on_how_messages_are_taken(values, cut):
    messages = [KafkaMessage("events", 0, offset, value) for offset, value in enumerate(values)]
    whole = Batch.concat(list(events.decode_events(messages)))
    parts = [*events.decode_events(messages[:cut]), *events.decode_events(messages[cut:])]
    assert Batch.concat(parts).records == whole.records
    assert Batch.concat(parts).logs == whole.logs
    assert set(whole.records["line"].to_pylist()) == set(range(len(values)))
    assert (np.diff(whole.records[shard_messages.PLACE].to_numpy()) > 0).all()


def test_a_shard_message_gives_back_the_records_from_a_mark_on():
    part = shard_messages.decode(
        shard_messages.encode(decoded(*LINES).slice(1, 4)), HEADERS, spread=1
    )
    assert part.origin == "events/0"
    for mark, first in ((0, 1), (int(part.places[0]) + 1, 2), (int(part.places[-1]) + 1, 4)):
        assert part.after(mark).logs == decode_objects(RECORDS[first:], source="").logs


def test_a_shard_message_of_format_1_is_still_read():
    batch, sink = decoded(*LINES), pa.BufferOutputStream()
    records = batch.records.drop_columns("token")
    for table in (records, batch.transactions.select(range(18)), batch.logs):
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
    value = zstandard.compress(sink.getvalue())
    old = shard_messages.decode(value, HEADERS | {"golem-format": b"1"}, spread=1).batch
    new = shard_messages.decode(shard_messages.encode(batch), HEADERS, spread=1).batch
    assert (old.records, old.transactions) == (new.records, new.transactions)
    assert old.children == new.children


def test_a_flipped_byte_in_a_shard_message_is_noticed_or_harmless():
    value = shard_messages.encode(decoded(LINES[0]))
    sound, noticed = shard_messages.decode(value, HEADERS, spread=1).batch, 0
    for at in range(0, len(value), 37):
        flipped = value[:at] + bytes([value[at] ^ 0x10]) + value[at + 1 :]
        try:
            batch = shard_messages.decode(flipped, HEADERS, spread=1).batch
        except shard_messages.BadMessageError:
            noticed += 1
        else:
            assert (batch.transactions, batch.logs) == (sound.transactions, sound.logs)
    assert noticed


@pytest.mark.parametrize(
    ("change", "problem"),
    [({"golem-format": b"3"}, "upgrade this worker"), ({"golem-spread": b"3"}, "spread = 3")],
)
def test_a_shard_message_of_another_format_or_layout_stops_the_worker(change, problem):
    with pytest.raises(ConfigError, match=problem):
        shard_messages.decode(shard_messages.encode(decoded(*LINES)), HEADERS | change, spread=1)


def test_a_pretty_printed_record_keeps_every_digit():
    record = json.loads(LINES[0])
    record["block"]["transactions"][0]["value"] = 2**200 + 1
    pretty, plain = (json.dumps(record, indent=indent).encode() for indent in ("\t", None))
    assert decoded(pretty).transactions.num_rows == len(record["receipts"])
    assert decoded(pretty).transactions == decoded(plain).transactions


def test_a_stray_brace_spoils_only_its_line():
    kinds = decoded(b"{\n" + LINES[0]).records["kind"].to_pylist()
    assert kinds == [RecordKind.REJECT, RecordKind.BLOCK]


def test_times_take_the_chains_unit_unless_they_are_marked_as_seconds():
    record = RECORDS[0] | {"block": RECORDS[0]["block"] | {"timestamp": 90_500}}
    chains = Chains([ChainConfig(id=record["chain_id"], time_unit="ms")])
    messages = [
        KafkaMessage("events", 0, offset, json.dumps(record).encode(), headers)
        for offset, headers in enumerate([{}, dict([SECONDS_HEADER]), {}])
    ]
    batch = Batch.concat(list(events.decode_events(messages, chains)))
    assert batch.records["timestamp"].to_pylist() == [90, 90_500, 90]
