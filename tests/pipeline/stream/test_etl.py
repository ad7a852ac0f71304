"""ethereum-etl's topics on the real broker: unkeyed, unordered and repeated."""

import json
import random
from contextlib import closing

import pytest

from pipeline.stream.etl.reader import TOPICS, EtlReader
from pipeline.stream.lag import read_lag
from storage.types.batch import RecordKind
from tests.pipeline.stream.support import blocks, needs_broker, query, wait_for, worker_after
from tests.support import read_records, write_records

pytestmark = needs_broker

FACTS = """
    SELECT block_number, block_hash, block_time, tx_index, hash, from_address, to_address, nonce,
           value::VARCHAR AS value, input, gas_used, status, log_count, behaviour_id, features,
           contracts
    FROM transactions ORDER BY hash
"""
LOGS = """
    SELECT tx_hash, log_index, address, topic0, topic1, topic2, topic3, data FROM logs ORDER BY ALL
"""


@pytest.fixture
def site(site):
    site.settings |= {"kafka.etl_prefix": site.topic(""), "kafka.etl_settle_seconds": 0.5}
    with site.admin() as admin:
        topics = {site.topic(name): {"num_partitions": 3} for name in TOPICS}
        admin.create_topics(topics, wait_for_metadata=True)
    return site


def test_missing_topics_are_waited_for_and_not_made(site):
    site.settings["kafka.etl_prefix"] = prefix = site.topic("later.")
    assert "does not exist yet" in site.drain("--ethereum-etl", "1")
    with closing(EtlReader(site.config().kafka, 1)) as reader, site.admin() as admin:
        wait_for(lambda: reader.poll() or reader.is_idle, "the reader to join")
        assert not [name for name in admin.list_topics() if name.startswith(prefix)]
        site.send_raw(prefix + "logs", [b"junk"])
        assert wait_for(reader.poll, "the item").records["kind"].to_pylist() == [RecordKind.REJECT]


def test_real_items_reach_the_facts_and_fingerprints_of_the_same_blocks(
    site, golem, real_data, tmp_path
):
    folder = real_data / "formats/ethereum-etl-json/stream/blocks_17173049_17173050"
    items = {name: (folder / f"expected_{name}.json").read_bytes().splitlines() for name in TOPICS}
    late = [items["logs"].pop(position) for position in (-1, -1, 5)]
    for name, lines in items.items():
        values = [*lines, *lines[::3]]
        random.Random(1).shuffle(values)
        site.send_raw(site.topic(name), [*values, *[b"junk"] * (name == "logs")])
    whole = read_records(real_data / "blocks/mainnet.jsonl.gz")
    same = [
        record for record in whole if int(record["block"]["number"], 16) in (17173049, 17173050)
    ]
    by_file = tmp_path / "by-file"
    golem("ingest", write_records(tmp_path / "same.jsonl", same), data_dir=by_file)

    site.drain("--ethereum-etl", "1")
    early, expected = query(site.data_dir, FACTS), query(by_file, FACTS)
    assert len(early) == len(expected) == 298
    assert early != expected

    site.send_raw(site.topic("logs"), late)
    site.drain("--ethereum-etl", "1")
    assert query(site.data_dir, FACTS) == expected
    assert query(site.data_dir, LOGS) == query(by_file, LOGS)
    assert [row["excerpt"] for row in query(site.data_dir, "FROM rejects")] == ["junk"]


def items_of(record):
    block = record["block"]
    height, time = int(block["number"], 16), int(block["timestamp"], 16)
    place = {"block_number": height, "block_hash": block["hash"], "block_timestamp": time}
    header = {"number": height, "hash": block["hash"], "timestamp": time}
    yield {"type": "block", **header, "transaction_count": len(record["receipts"])}
    for index, (tx, receipt) in enumerate(
        zip(block["transactions"], record["receipts"], strict=True)
    ):
        place |= {"transaction_index": index}
        yield {"type": "transaction", **place, "hash": tx["hash"], "from_address": tx["from"]}
        for log in receipt["logs"]:
            own = {key: log[key] for key in ("address", "topics", "data")}
            own |= {"log_index": int(log["logIndex"], 16), "transaction_hash": tx["hash"]}
            yield {"type": "log", **place, **own}


def test_a_backlog_comes_out_whole_and_in_order_across_a_change_of_reader(site):
    records = blocks(150, transactions_per_block=30)
    items = [item for record in records for item in items_of(record)]
    for name in TOPICS:
        own = [json.dumps(item).encode() for item in items if item["type"] == name[:-1]]
        site.send_raw(site.topic(name), own)
    log_counts = [sum(len(receipt["logs"]) for receipt in r["receipts"]) for r in records]
    config = site.config(etl_window_blocks=4).kafka

    def read(until):
        heights = []

        def step():
            if (batch := reader.poll()) is not None:
                for at, record in enumerate(batch.records.to_pylist()):
                    assert record["kind"] == RecordKind.BLOCK, record
                    heights.append(record["block_number"])
                    assert batch.slice(at, at + 1).logs.num_rows == log_counts[heights[-1] - 1]
            return heights and heights[-1] >= until

        with closing(EtlReader(config, chain_id=1)) as reader:
            wait_for(step, f"block {until}")
            reader.commit()
        return heights

    first, second = read(until=20), read(until=150)
    assert first == list(range(1, first[-1] + 1))
    assert first[-1] < 140, "the whole backlog was held at once"
    assert second == list(range(first[-1] - 3, 151))


# Once it knows its partitions, the reader hangs, and the watchdog loses its patience.
HANGING_READER = """
    import threading
    from pipeline.stream.etl.reader import EtlReader
    from pipeline.stream.watchdog import Watchdog

    poll, start = EtlReader.poll, Watchdog.start

    def poll_or_hang(reader):
        if len(reader.positions) == 9:
            print("hanging", flush=True)
            threading.Event().wait()
        return poll(reader)

    def watch(watchdog):
        while "ethereum-etl" not in watchdog.obstacle:
            threading.Event().wait(0.1)
        watchdog._patience_seconds = 3
        start(watchdog)

    EtlReader.poll = poll_or_hang
    Watchdog.start = lambda dog: threading.Thread(target=watch, args=[dog], daemon=True).start()
"""


def test_a_reader_that_hangs_shows_as_lag_and_ends_the_worker(site):
    worker = site.start("--ethereum-etl", "1", command=worker_after(HANGING_READER))
    worker.wait_for_log("hanging")
    site.send_raw(site.topic("logs"), [b"{}"], partition=1)
    assert "the reader of ethereum-etl's topics does not move" in worker.wait(status=1)
    waiting = [lag for lag in read_lag(site.data_dir) if lag.messages]
    assert [(lag.topic, lag.partition, lag.messages) for lag in waiting] == [
        (site.topic("logs"), 1, 1)
    ]
