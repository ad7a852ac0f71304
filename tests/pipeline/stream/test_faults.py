"""Several workers through joins, kills, a pause and the loss of the broker."""

import signal

import pytest

from pipeline import Grimoire
from pipeline.core.config import GolemConfig
from pipeline.core.errors import UnavailableError
from pipeline.stream import Producer
from tests.pipeline.stream.support import (
    Traffic,
    assert_same_contents,
    blocks,
    contents,
    hashes_of,
    needs_broker,
    query,
    stored_hashes,
    wait_for,
)
from tests.support import write_records

pytestmark = needs_broker


def count_rows(data_dir):
    shards = Grimoire(data_dir, config=GolemConfig()).store.status().shards
    return sum(shard.transactions for shard in shards)


def test_three_workers_lose_and_repeat_nothing(site, golem, tmp_path):
    layout = {"store.shards": 6, "store.spread": 2}
    site.settings["kafka.session_seconds"] = 6
    assert golem("topics", env=site.variables(layout)).exit_code == 0
    traffic, other_host = Traffic(site), tmp_path / "other-host"
    traffic.send(60, incidents_at=[58, 59])

    first = site.start()
    wait_for(lambda: count_rows(site.data_dir), "the first rows")
    second, third = site.start(), site.start()
    traffic.until(lambda: all("is open" in w.log for w in (second, third)), "two joins")

    traffic.send(20)
    first.kill()
    stranger = site.start(settings={"store.data_dir": other_host})
    traffic.until(lambda: count_rows(other_host), "a rebuild in an empty directory")
    stranger.kill()

    traffic.send(20, incidents_at=[5])
    second.process.send_signal(signal.SIGSTOP)
    traffic.until_logged(third, "waiting for shard")
    second.process.send_signal(signal.SIGCONT)
    traffic.until_logged(second, "assigned shards")

    fourth = site.start()
    traffic.until_logged(fourth, "is open")
    traffic.send(20)
    site.broker.stop(kill=True)
    site.broker.start()
    traffic.send(5, incidents_at=[2])
    expected = len(hashes_of(traffic.records))
    survivors = (second, third, fourth)

    def is_complete():
        assert [worker.process.poll() for worker in survivors] == [None] * 3
        return count_rows(site.data_dir) >= expected

    wait_for(is_complete, "the last rows")
    for worker in survivors:
        worker.process.terminate()
    assert not any("Traceback" in worker.wait() for worker in survivors)

    path, unbroken = write_records(tmp_path / "all.jsonl", traffic.records), tmp_path / "unbroken"
    assert golem("ingest", path, data_dir=unbroken, env=site.variables(layout)).exit_code == 0
    assert stored_hashes(site.data_dir) == hashes_of(traffic.records)
    assert_same_contents(site.data_dir, unbroken)
    assert golem("verify").exit_code == 0
    scores = "SELECT hash, score FROM transactions"
    rebuilt = [tuple(row.values()) for row in query(other_host, scores)]
    assert len(set(rebuilt)) == len(rebuilt) > 0
    assert set(rebuilt) <= {tuple(row.values()) for row in query(unbroken, scores)}
    alert_ids = set(contents(unbroken)["alerts"]["id"].to_pylist())
    assert {alert["id"] for alert in site.values("alerts")} == alert_ids != set()


def test_sigterm_the_watchdog_and_producers_while_the_broker_is_down(site, tmp_path):
    records = blocks(2)
    site.produce(records)
    patient = site.start(settings={"kafka.connect_seconds": 5})
    wait_for(lambda: stored_hashes(site.data_dir) == hashes_of(records), "the blocks")
    hasty = site.start(
        settings={
            "kafka.patience_seconds": 12,
            "kafka.prefix": f"{site.prefix}2",
            "store.data_dir": tmp_path / "other",
        }
    )
    wait_for(lambda: hasty.get("/healthz")[0] == 200, "a healthy worker")
    producer, quitter = (Producer(config=site.config(patience_seconds=n)) for n in (600, 2))
    producer.send(records[0])
    producer.flush()
    site.broker.stop(kill=True)
    try:
        producer.send(records[1])
        patient.wait_for_log("still trying")
        patient.process.terminate()
        wait_for(lambda: hasty.get("/healthz")[0] == 503, "an unhealthy worker")
        assert "no progress for 12 s" in hasty.wait(status=1)
        assert f"{len(hashes_of(records))} new" in patient.wait()
        assert "Traceback" not in patient.log
        with pytest.raises(UnavailableError, match="cannot send to"), quitter:
            quitter.send(records[1])
    finally:
        site.broker.start()
    producer.close()
    assert len(site.messages("events")) == 4
