"""The first stage against a producer that fails on cue."""

import asyncio
import json

import pytest
from aiokafka.errors import MessageSizeTooLargeError, RequestTimedOutError

from pipeline.core.config import load_config
from pipeline.core.errors import UnavailableError
from pipeline.runtime.engine.stores import open_store
from pipeline.sources.records import decode_objects
from pipeline.stream import events, shard_messages
from pipeline.stream.cluster import Topic
from pipeline.stream.message import KafkaMessage
from pipeline.stream.metrics import Metrics
from pipeline.stream.partitioning import Partitioner
from pipeline.stream.publisher import Publisher
from pipeline.stream.topics import Topics
from tests.pipeline.stream.support import blocks


class FailingProducer:
    """Fails the sends whose numbers are keys of `faults`, a moment after it has taken them."""

    def __init__(self, faults):
        self.faults = faults
        self.attempts = 0
        self.confirmed = []

    async def send(self, topic, key, value, partition, timestamp, headers):
        self.attempts += 1
        return asyncio.create_task(self._deliver(self.attempts, topic, value, headers))

    async def _deliver(self, attempt, topic, value, headers):
        await asyncio.sleep(0.01)
        if attempt in self.faults:
            raise self.faults[attempt]
        if topic == "shards":
            self.confirmed += shard_messages.decode(
                value, dict(headers), spread=1
            ).batch.records.to_pylist()


@pytest.fixture
def partition(tmp_path):
    store = open_store(load_config(flags={"store.data_dir": str(tmp_path)}))
    names = ("events", "shards", "alerts", "rejects")
    topics, metrics = Topics(*(Topic(name, 1, "") for name in names), spread=1), Metrics(store)

    def run(records, faults):
        producer = FailingProducer(faults)
        partitioner = Partitioner(store, topics, Publisher(producer, metrics), metrics)
        values = (json.dumps(record).encode() for record in records)
        try:
            asyncio.run(
                partitioner.partition_events(
                    [KafkaMessage("events", 0, *pair) for pair in enumerate(values)]
                )
            )
        finally:
            partitioner.close()
        return producer.confirmed

    return run


def test_no_message_overtakes_one_that_has_to_be_sent_again(partition, monkeypatch):
    monkeypatch.setattr(events, "_BATCH_LINES", 1)
    confirmed = partition(blocks(4), {2: RequestTimedOutError(), 3: RequestTimedOutError()})
    assert [record["block_number"] for record in confirmed] == [1, 2, 3, 4]


def test_a_record_is_never_parted_from_the_rejects_of_its_traces(partition, monkeypatch):
    records = blocks(3)
    for record in records:
        record["traces"] = [0] * len(record["receipts"])
    sizes = [len(shard_messages.encode(decode_objects([each], source=""))) for each in records]
    monkeypatch.setattr(shard_messages, "MAX_VALUE_BYTES", max(sizes) + 600)
    lines, decode = [], shard_messages.decode

    def note(*arguments, **options):
        message = decode(*arguments, **options)
        lines.append(message.batch.records["line"].to_pylist())
        return message

    monkeypatch.setattr(shard_messages, "decode", note)
    partition(records, {})
    assert len(lines) > 1
    assert sum(map(len, lines)) == sum(1 + len(record["traces"]) for record in records)
    assert [line for message in lines for line in sorted(set(message))] == [0, 1, 2]


def test_a_refusal_is_not_tried_again(partition):
    with pytest.raises(UnavailableError, match="refused a message to shards"):
        partition(blocks(1), {1: MessageSizeTooLargeError()})


def test_a_message_too_large_is_split_and_a_record_too_large_is_rejected(partition, monkeypatch):
    monkeypatch.setattr(shard_messages, "MAX_VALUE_BYTES", 40_000)
    records = [*blocks(8), *blocks(1, first_block=9, transactions_per_block=500)]
    assert len(shard_messages.encode(decode_objects(records[:8], source=""))) > 40_000
    *small, large = partition(records, {})
    assert [record["block_number"] for record in small] == list(range(1, 9))
    assert (large["line"], "the limit is 40,000" in large["cause"]) == (8, True)
