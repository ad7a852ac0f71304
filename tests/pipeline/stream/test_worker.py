"""One worker on the real broker."""

import json
import random
import re
import sys
from contextlib import closing

import pytest
from kafka import KafkaProducer, OffsetAndMetadata, TopicPartition

from dev.kafka.broker import free_port
from pipeline import Grimoire
from pipeline.core.config import GolemConfig
from pipeline.sources.simulated import SIMULATED_CHAIN_ID, SimulatedChain
from pipeline.stream.lag import read_lag
from storage.types.entries import CompactEntry
from tests.pipeline.stream.support import (
    assert_same_contents,
    blocks,
    hashes_of,
    needs_broker,
    query,
    stored_hashes,
    wait_for,
    worker_after,
)
from tests.support import ROOT, write_records

pytestmark = needs_broker


def test_real_blocks_give_the_rows_and_scores_of_ingest(site, golem, real_data, tmp_path):
    paths = [real_data / "blocks", real_data / "labelled/exploits.jsonl.gz"]
    assert golem("produce", *paths, env=site.variables()).exit_code == 0
    site.drain()
    assert golem("ingest", *paths, data_dir=tmp_path / "embedded").exit_code == 0
    assert_same_contents(site.data_dir, tmp_path / "embedded")
    assert {lag.messages for lag in read_lag(site.data_dir)} == {0}


def test_junk_is_rejected_with_its_cause_and_a_20_mb_block_passes(site, golem, tmp_path):
    first, heavy, last = records = blocks(3)
    calldata = "0x" + random.Random(1).randbytes(20_000_000).hex()
    heavy["block"]["transactions"][0]["input"] = calldata
    path = write_records(tmp_path / "in.jsonl", [first, {"chain_id": 1}, heavy])
    assert golem("topics", env=site.variables()).exit_code == 0
    assert golem("produce", path, env=site.variables()).exit_code == 3
    junk = [None, b"", b"\xff\x00junk", json.dumps(last).encode()]
    site.send_raw(site.topic("events"), junk, key=str(SIMULATED_CHAIN_ID).encode())
    site.send_raw(site.topic("shards"), [json.dumps(last).encode()])

    site.drain()

    assert stored_hashes(site.data_dir) == hashes_of(records)
    assert query(site.data_dir, "SELECT max(length(input)) n FROM transactions") == [
        {"n": len(calldata)}
    ]
    in_view = query(site.data_dir, "SELECT source, line, cause FROM rejects ORDER BY cause")
    causes = ["malformed", "exactly one of the keys", "only workers", "tombstone", "empty"]
    assert [cause in row["cause"] for cause, row in zip(causes, in_view, strict=True)] == [True] * 5
    assert (in_view[1]["source"], in_view[1]["line"]) == (str(path), 2)
    in_topic = sorted(reject["cause"] for reject in site.values("rejects"))
    assert in_topic == [row["cause"] for row in in_view if "only workers" not in row["cause"]]


def test_a_running_worker_alerts_withdraws_reports_and_obeys(site, golem, receiver):
    chain = SimulatedChain(transactions_per_block=100)
    records = list(chain.blocks(40, incidents_at=[39]))
    alert_id = f"{SIMULATED_CHAIN_ID}:{chain.incidents[0].hash}"
    receiver.status = 503
    worker = site.start(settings={"alerts.webhook_url": receiver.url})
    wait_for(lambda: worker.get("/healthz") == (200, "ok\n"), "a healthy worker")
    assert worker.get("/healthz", "HEAD") == (200, "")

    def history(alerts):
        return [
            (alert["revision"], alert["withdrawn"]) for alert in alerts if alert["id"] == alert_id
        ]

    # The topic does not wait for a webhook that is down, and the webhook misses nothing.
    site.produce(records)
    wait_for(lambda: history(site.values("alerts")), "the alert")
    site.produce([{"chain_id": SIMULATED_CHAIN_ID, "retract_above": 39}])
    wait_for(lambda: len(history(site.values("alerts"))) > 1, "the withdrawal")
    assert history(site.values("alerts")) == [(0, False), (1, True)]
    assert alert_id.encode() in {message.key for message in site.messages("alerts")}
    receiver.status = 204
    wait_for(lambda: receiver.alerts == site.values("alerts"), "the webhook")

    metrics = worker.get("/metrics")[1]
    assert f'golem_transactions_total{{outcome="new"}} {len(hashes_of(records))}.0' in metrics
    assert 'golem_dropped_alerts_total{shard="0"} 0.0' in metrics
    for name in ("lag_messages{", "rejects_total 0", "tier_bytes{", "stage_seconds_sum{"):
        assert f"\ngolem_{name}" in metrics

    assert golem("compact").exit_code == 0
    (shard,) = Grimoire(site.data_dir, config=GolemConfig()).store.status().shards
    assert (shard.warm_rows, shard.outbox) == (0, 0)
    log = worker.stop()
    assert "s3cret" not in log
    assert "Traceback" not in log


def test_a_worker_that_stops_with_alerts_undelivered_says_so(site, receiver):
    site.produce(SimulatedChain(transactions_per_block=100).blocks(40, incidents_at=[39]))
    hooked = {"alerts.webhook_url": receiver.url}
    receiver.status = 503
    log = site.drain(settings=hooked)
    raised = len(query(site.data_dir, "FROM alerts"))
    assert f"alerts not yet delivered: {raised};" in log
    receiver.status = 204
    assert "not yet delivered" not in site.drain(settings=hooked)
    assert len(receiver.alerts) == raised


def test_labels_mutes_and_watches_reach_a_running_worker(site, golem, tmp_path):
    chain = SimulatedChain(transactions_per_block=100)
    early = list(chain.blocks(40, incidents_at=range(35, 40)))
    late = list(chain.blocks(5, incidents_at=range(5)))
    loan, _, _, _, theft, loan_again, *others = (incident.hash for incident in chain.incidents)
    watched = late[2]["block"]["transactions"][0]
    lessons = [
        ("label", loan, "known bot", "--mute"),
        ("label", theft, "important"),
        ("watch", watched["from"]),
    ]

    def alerted(data_dir):
        return {row["hash"] for row in query(data_dir, "SELECT hash FROM alerts")}

    worker = site.start()
    site.produce(early)
    wait_for(lambda: stored_hashes(site.data_dir) == hashes_of(early), "the first blocks")
    assert [golem(*lesson).exit_code for lesson in lessons] == [0, 0, 0]
    site.produce(late)
    wait_for(lambda: stored_hashes(site.data_dir) == hashes_of(early + late), "the rest")
    worker.stop()

    paths = [write_records(tmp_path / f"{len(part)}.jsonl", part) for part in (early, late)]
    for command in [("ingest", paths[0]), *lessons, ("ingest", paths[1])]:
        assert golem(*command, data_dir=tmp_path / "taught").exit_code == 0
    assert golem("ingest", *paths, data_dir=tmp_path / "untaught").exit_code == 0
    assert_same_contents(site.data_dir, tmp_path / "taught")
    assert alerted(tmp_path / "untaught") - alerted(site.data_dir) == {loan_again}
    assert watched["hash"] in alerted(site.data_dir) - alerted(tmp_path / "untaught")
    assert alerted(site.data_dir) >= set(others)


def test_an_extension_judges_a_workers_alerts(site):
    chain = SimulatedChain(transactions_per_block=100)
    site.produce(chain.blocks(40, incidents_at=[39]))
    site.drain("--config", ROOT / "examples/golem.toml")
    assert query(site.data_dir, "SELECT hash, author FROM labels WHERE label = 'suspect'") == [
        {"hash": chain.incidents[0].hash, "author": "analyser:rules"}
    ]


# Compaction lasts until the watchdog has been told, again and again, that a backlog is no stall.
SLOW_COMPACTION = """
    import os, threading
    from pathlib import Path
    from pipeline.stream.lag import read_lag
    from pipeline.stream.watchdog import Watchdog
    from storage import ShardWriter

    compact, excuses = ShardWriter.compact, threading.Semaphore(0)

    def note_progress(watchdog):
        lags = read_lag(Path(os.environ["GOLEM_STORE_DATA_DIR"]))
        if any(lag.messages for lag in lags if lag.topic.endswith(".shards")):
            excuses.release()

    def compact_slowly(writer):
        while excuses.acquire(blocking=False):
            pass
        for _ in range(3):
            excuses.acquire()
        compact(writer)

    Watchdog.note_progress, ShardWriter.compact = note_progress, compact_slowly
"""


def test_a_backlog_behind_a_long_compaction_is_no_stall(site, grimoire):
    records = blocks(4)
    site.produce(records[:2])
    worker = site.start(command=worker_after(SLOW_COMPACTION))
    wait_for(lambda: stored_hashes(site.data_dir) == hashes_of(records[:2]), "the first blocks")
    grimoire.store.journal.append(CompactEntry())
    worker.wait_for_log("shard 0 is asked to compact")
    site.produce(records[2:])
    wait_for(lambda: stored_hashes(site.data_dir) == hashes_of(records), "the backlog")
    assert grimoire.status().tiers.cold_rows == len(hashes_of(records[:2]))


def test_events_that_are_read_again_never_reach_the_engine(site):
    records = blocks(3)
    rival = blocks(1, seed=1, first_block=3)[0]
    site.produce([*records, rival])
    site.drain()
    with site.admin() as admin:
        starts = {TopicPartition(site.topic("events"), n): OffsetAndMetadata(0) for n in range(3)}
        admin.alter_group_offsets(site.prefix, starts)
    sent = len(site.messages("shards"))

    assert "0 new, 0 repeated" in site.drain()

    assert len(site.messages("shards")) > sent
    assert stored_hashes(site.data_dir) == hashes_of([*records[:2], rival])


def test_offsets_of_deleted_topics_do_not_hide_the_messages_of_new_ones(site):
    records = blocks(6)
    site.produce(records[:4])
    worker = site.start()
    wait_for(lambda: stored_hashes(site.data_dir) == hashes_of(records[:4]), "the first blocks")
    with site.admin() as admin:
        admin.delete_topics([site.topic("events")])
        wait_for(lambda: site.topic("events") not in admin.list_topics(), "the deletion")
    site.produce(records[4:])
    assert "deleted and made again" in worker.wait(status=1)
    site.drain()
    assert stored_hashes(site.data_dir) == hashes_of(records)


def test_a_partition_shorter_than_what_was_read_ends_the_worker(site):
    site.produce(blocks(1))
    with site.admin() as admin:
        ahead = {TopicPartition(site.topic("events"), n): OffsetAndMetadata(9) for n in range(3)}
        admin.alter_group_offsets(site.prefix, ahead)
    assert "the broker has lost messages" in site.start().wait(status=1).splitlines()[-1]


def test_a_rebuild_reports_what_retention_has_cut(site, tmp_path):
    records = blocks(4)
    site.produce(records[:2])
    site.drain()
    cut = len(site.messages("shards"))
    with site.admin() as admin:
        admin.delete_records({TopicPartition(site.topic("shards"), 0): cut})
    site.produce(records[2:])

    log = site.drain(settings={"store.data_dir": tmp_path / "other"})

    assert stored_hashes(tmp_path / "other") == hashes_of(records[2:])
    cause = f"retention removed offsets 0 to {cut - 1} of {site.topic('shards')}/0"
    assert cause in log
    assert [cause in gap["cause"] for gap in query(tmp_path / "other", "FROM gaps")] == [True]


def test_a_transactional_compressing_producer_is_read_without_gaps(site, golem):
    records = blocks(3)
    assert golem("topics", env=site.variables()).exit_code == 0
    options = {"bootstrap_servers": site.broker.address, "transactional_id": site.prefix}
    with closing(KafkaProducer(**options, compression_type="zstd")) as producer:
        producer.init_transactions()
        for record in records:
            producer.begin_transaction()
            producer.send(site.topic("events"), json.dumps(record).encode(), b"1").get(60)
            producer.abort_transaction() if record is records[2] else producer.commit_transaction()
    assert "gap" not in site.drain()
    assert stored_hashes(site.data_dir) == hashes_of(records[:2])


def test_fausts_own_command_runs_the_worker(site):
    records = blocks(3)
    site.produce(records)
    worker = site.start(
        command=[sys.executable, "-m", "faust", "-A", "pipeline.stream.app", "worker"]
    )
    wait_for(lambda: stored_hashes(site.data_dir) == hashes_of(records), "the blocks")
    assert not re.search("Traceback|ERROR", worker.stop())


@pytest.mark.parametrize(("scheme", "cause"), [("", "cannot reach Kafka at"), ("kafka://", "HOST")])
def test_fausts_own_command_names_a_wrong_broker(site, scheme, cause):
    wrong = {"kafka.brokers": f"{scheme}127.0.0.1:{free_port()}", "kafka.connect_seconds": 0.3}
    command = [sys.executable, "-m", "faust", "-A", "pipeline.stream.app", "worker"]
    log = site.start(command=command, settings=wrong).wait(status=1)
    assert cause in log.splitlines()[-1]
    assert "Traceback" not in log


def test_a_time_in_the_chains_own_unit_is_converted_once(site, golem, tmp_path):
    records = blocks(2, transactions_per_block=1)
    for record in records:
        record["block"]["timestamp"] = hex(90_500)
    profile = tmp_path / "units.toml"
    profile.write_text(f'[[names.chains]]\nid = {SIMULATED_CHAIN_ID}\ntime_unit = "ms"')
    path = write_records(tmp_path / "in.jsonl", records[:1])
    assert golem("produce", path, "--config", profile, env=site.variables()).exit_code == 0
    site.produce(records[1:])
    site.drain("--config", str(profile))
    assert query(site.data_dir, "SELECT epoch(block_time) s FROM blocks") == [{"s": 90}] * 2
