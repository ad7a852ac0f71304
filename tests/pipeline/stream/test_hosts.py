"""Workers with folders of their own, on the real broker and the real S3 server."""

import re
import shutil
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from pipeline import Grimoire
from pipeline.core.config import GolemConfig, load_config
from pipeline.learning.journal_progress import entries_applied
from pipeline.sources.simulated import SimulatedChain
from tests.pipeline.stream.support import (
    Traffic,
    assert_same_contents,
    hashes_of,
    needs_broker,
    wait_for,
)

pytestmark = needs_broker


@pytest.fixture
def desk(site, bucket, monkeypatch, tmp_path):
    """Give the site a bucket, and open its store in a folder that no worker has."""
    for name, value in bucket.variables.items():
        monkeypatch.setenv(name, value)
    site.settings |= {"store.bucket": bucket.url, "store.publish_seconds": 0.5}
    return Grimoire(tmp_path / "desk", config=load_config(flags={"store.bucket": bucket.url}))


def published(desk):
    for shard in desk.store.open_shards():
        shard.refresh()
    return sum(map(desk.store.next_seq, range(desk.store.shards)))


def test_three_hosts_make_one_store_through_every_fault(site, desk, s3_server, receiver, tmp_path):
    layout = {"store.shards": 3, "store.spread": 2, "triage.warm_up_rows": 500}
    site.settings |= layout | {"kafka.session_seconds": 6, "alerts.webhook_url": receiver.url}
    traffic = Traffic(site, chain_ids=(1, 2, 3))
    unbroken = Grimoire(tmp_path / "unbroken", config=load_config(flags=layout))

    def start(host):
        return site.start(settings={"store.data_dir": tmp_path / host})

    def catch_up(*workers):
        def is_published():
            assert [worker.process.poll() for worker in workers] == [None] * len(workers)
            return published(desk) >= len(hashes_of(traffic.records))

        wait_for(is_published, "the rows in the bucket")

    traffic.send(45, incidents_at=range(40, 45))
    first, second, third = map(start, "abc")
    for worker in (first, second, third):
        worker.wait_for_log("is open")
    catch_up(first, second, third)

    def is_delivered():
        accounts = [each for shard in desk.store.destinations() for each in shard.values()]
        return published(desk) and not any(each.waiting for each in accounts)

    def times_sent():
        return [Counter(a["id"] for a in sent) for sent in (site.values("alerts"), receiver.alerts)]

    wait_for(is_delivered, "the delivery positions in the bucket")
    wait_for(lambda: not any(s.outbox for s in desk.store.status().shards), "the topic's position")
    history = times_sent()

    traffic.send(5)
    first.kill()
    shutil.rmtree(tmp_path / "a")
    second.process.send_signal(signal.SIGSTOP)
    wiped = start("a")
    traffic.send(5)
    wiped.wait_for_log("is open")
    catch_up(wiped, third)
    second.process.send_signal(signal.SIGCONT)
    traffic.until(lambda: "was taken by another host" in second.log, "the fence")

    s3_server.stop(kill=True)
    traffic.until(lambda: any("on this disk for now" in w.log for w in site.workers), "an outage")
    s3_server.start()
    catch_up(wiped, second, third)

    # The same lessons at the same place, once here and once in the unbroken run.
    unbroken.ingest_records(traffic.records)
    chain, taught = traffic.chains[0], len(traffic.records)
    for store in (desk, unbroken):
        store.label(chain.incidents[0].hash, "known bot", mute=True, chain_id=1)
    last = desk.store.journal.last()
    wait_for(
        lambda: published(desk) and all(entries_applied(desk.store, n) == last for n in range(3)),
        "the mute in every worker",
    )
    traffic.send(5, incidents_at=range(5))
    catch_up(wiped, second, third)
    for worker in (wiped, second, third):
        worker.process.terminate()
    assert not any("Traceback" in worker.wait() for worker in (wiped, second, third))
    unbroken.ingest_records(traffic.records[taught:])

    fourth = Grimoire(tmp_path / "fourth", config=desk.config)
    assert_same_contents(fourth, unbroken)
    assert fourth.verify() == []
    alerts = fourth.store.query("SELECT id, hash FROM alerts").to_pydict()
    loans = [each.incidents[5].hash in alerts["hash"] for each in traffic.chains]
    assert loans == [False, True, True]
    for before, times in zip(history, times_sent(), strict=True):
        assert set(times) == set(alerts["id"])
        assert {each: times[each] for each in before} == before != {}


def test_a_worker_outlasts_a_fence_and_an_outage_and_tidies_for_a_reader(
    site, desk, s3_server, tmp_path
):
    chain = SimulatedChain(transactions_per_block=100)
    records = list(chain.blocks(1))
    site.produce(records)
    worker = site.start(settings={"store.unsent_mb": 1})
    wait_for(lambda: published(desk), "the first rows")

    desk.store.writer(0, take="any").close()
    site.produce(more := list(chain.blocks(1)))
    records += more
    worker.wait_for_log("was taken by another host")
    worker.wait_for_log("is open", 2)

    s3_server.stop(kill=True)
    while "takes no more rows" not in worker.log:
        assert len(records) < 1000, worker.log
        site.produce(more := list(chain.blocks(20)))
        records += more
    unsent = re.search(r'golem_unsent_bytes{shard="0"} (.*)', worker.get("/metrics")[1])
    assert float(unsent[1]) >= 10**6
    s3_server.start()
    wait_for(lambda: published(desk) >= len(hashes_of(records)), "the rest")
    unbroken = Grimoire(tmp_path / "unbroken", config=GolemConfig())
    unbroken.ingest_records(records)
    assert_same_contents(desk, unbroken)

    def read_while(tidy):
        counts = "SELECT count(*) AS found, count(DISTINCT hash) AS hashes FROM transactions"
        with ThreadPoolExecutor(1) as pool:
            job = pool.submit(tidy)
            while True:
                is_done = job.done()
                (row,) = desk.store.query(counts).to_pylist()
                assert row["found"] == row["hashes"] > 0
                if is_done:
                    return job.result(), row["found"]

    assert read_while(desk.compact)[1] == len(hashes_of(records))
    dropped, left = read_while(lambda: desk.prune(keep="1m"))
    assert 0 < dropped == len(hashes_of(records)) - left
    assert "is asked to prune" in worker.stop()
