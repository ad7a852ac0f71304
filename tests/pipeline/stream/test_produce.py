"""`golem topics`, `golem produce` and the public producer."""

import json

import pytest
from kafka.errors import KafkaConnectionError

from dev.kafka.broker import free_port
from pipeline.core.errors import ConfigError, InputError, UsageError
from pipeline.stream import Producer, line_sender
from pipeline.stream.values import unpack_lines
from tests.pipeline.stream.support import blocks, heavy_block, needs_broker
from tests.support import write_records

pytestmark = needs_broker


def sent_records(site):
    messages = [message for message in site.messages("events") if not message.headers]
    return [(m, json.loads(line)) for m in messages for line in unpack_lines(m.value)]


def test_topics_are_made_once_and_one_that_is_there_keeps_its_limit(site, golem):
    with site.admin() as admin:
        admin.create_topics({site.topic("events"): {"num_partitions": 2}}, wait_for_metadata=True)
        for settings in ({"store.shards": 4}, {}):
            made = golem("topics", "--json", env=site.variables(settings)).rows
            assert {row["topic"].split(".")[1]: row["partitions"] for row in made} == {
                "events": 2,
                "shards": 4,
                "alerts": 1,
                "rejects": 1,
            }
    assert (site.limit_of("events"), site.limit_of("shards")) == (1_048_588, 96 << 20)


@pytest.mark.parametrize("change", [{"store.shards": 3}, {"store.spread": 1}])
def test_another_layout_is_refused(site, golem, change):
    site.settings |= {"store.shards": 4, "store.spread": 2}
    assert golem("topics", env=site.variables()).exit_code == 0
    refused = golem("topics", env=site.variables(change))
    assert refused.exit_code == 1
    assert "is laid out for" in refused.stderr


def test_a_chain_keeps_its_key_partition_and_order(site):
    chains = {chain_id: blocks(30, chain_id=chain_id) for chain_id in (1, 10, 137)}
    with Producer(site.broker.address, config=site.config()) as producer:
        mixed = [record for turn in zip(*chains.values(), strict=True) for record in turn]
        for part in (mixed[:1], mixed[1:40], mixed[40:]):
            producer.send(*part)
    sent = sent_records(site)
    for chain_id, records in chains.items():
        own = [(message, record) for message, record in sent if record["chain_id"] == chain_id]
        assert [record for _, record in own] == records
        assert {(m.key, m.partition) for m, _ in own} == {(b"%d" % chain_id, own[0][0].partition)}


def test_parts_are_named_after_their_record_and_small_records_stay_whole(site):
    site.make_topics(limit=40_000)
    small = blocks(40)
    with Producer(config=site.config()) as producer:
        producer.send(*small, heavy_block(50_000, first_block=41))
    assert [record for _, record in sent_records(site)] == small
    headers = [header for message in site.messages("events") for _, header in message.headers]
    assert [header.split(b" (")[0] for header in headers] == [
        b"%d/2 block 41 of chain %d" % (number, small[0]["chain_id"]) for number in (1, 2)
    ]


def test_the_producer_names_what_it_cannot_send(site, monkeypatch):
    monkeypatch.setattr(line_sender, "MAX_VALUE_BYTES", 1 << 20)
    (small,) = blocks(1)
    with Producer(config=site.config()) as producer:
        for wrong in ({}, {"chain_id": "1"}, [small], {"chain_id": 1, "block": object()}):
            with pytest.raises(UsageError, match="record"):
                producer.send(wrong)
        with pytest.raises(InputError, match=r"records\[0\]: the record takes [\d,]+ bytes"):
            producer.send(heavy_block(2 << 20), small)
    with pytest.raises(UsageError, match="closed"):
        producer.send(small)
    assert [record for _, record in sent_records(site)] == [small]


def test_produce_refuses_a_block_too_large_by_file_and_line(site, golem, tmp_path, monkeypatch):
    monkeypatch.setattr(line_sender, "MAX_VALUE_BYTES", 1 << 20)
    (small,) = blocks(1)
    path = write_records(tmp_path / "in.jsonl", [small, heavy_block(2 << 20)])
    result = golem("produce", path, "--json", env=site.variables())
    assert result.exit_code == 3
    assert f"{path}, line 2: the record takes" in result.stderr
    assert result.rows == [{"transactions": len(small["receipts"]), "rejected": 1}]
    assert [record["block"]["hash"] for _, record in sent_records(site)] == [small["block"]["hash"]]


@pytest.mark.parametrize("command", ["topics", "produce", "worker"])
def test_without_a_broker_a_command_fails_in_one_line(golem, tmp_path, command):
    paths = [write_records(tmp_path / "in.jsonl", blocks(1))] * (command == "produce")
    address, hurry = f"127.0.0.1:{free_port()}", {"GOLEM_KAFKA_CONNECT_SECONDS": "0.3"}
    result = golem(command, *paths, "--kafka", address, env=hurry)
    assert result.exit_code == 1
    (line,) = result.stderr.splitlines()
    assert f"cannot reach Kafka at {address}" in line


@pytest.mark.parametrize("address", ["", "kafka://me:s3cret@127.0.0.1:1", "127.0.0.1:99999", 9092])
def test_a_malformed_address_is_refused(address):
    with pytest.raises(ConfigError, match="HOST:PORT") as refusal:
        Producer(address)
    assert "s3cret" not in str(refusal.value)


def test_a_broker_that_advertises_a_dead_address_is_told_from_a_wrong_one(site, golem, monkeypatch):
    def refuse(*_):
        raise KafkaConnectionError("111 ECONNREFUSED")

    monkeypatch.setattr("kafka.admin.KafkaAdminClient.describe_topics", refuse)
    result = golem("topics", env=site.variables())
    assert result.exit_code == 1
    assert "advertised.listeners" in result.stderr
