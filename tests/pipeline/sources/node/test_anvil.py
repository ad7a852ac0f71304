"""The follower against a real node."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from dev.kafka.broker import Broker, BrokerError, fetch_jars
from pipeline import Grimoire
from pipeline.core.config import GolemConfig
from pipeline.core.config.rpc import RpcConfig
from pipeline.core.config.store import StoreConfig
from pipeline.core.errors import StoreError
from storage.bucket import takeover
from tests.pipeline.sources.node.anvil import started
from tests.pipeline.sources.node.following import QUICK, follower, running
from tests.support import unavailable

WIDE = 2**200 + 1


@pytest.fixture
def anvil(tmp_path):
    with started(tmp_path) as node:
        yield node


def amounts(grimoire):
    query = "SELECT value::VARCHAR FROM token_transfers ORDER BY block_number"
    return [int(value) for (value,) in grimoire.store.sql(query).rows]


def assert_same_chain(grimoire, anvil):
    heights = range(int(anvil.call("eth_blockNumber"), 16) + 1)
    hashes = [(anvil.call("eth_getBlockByNumber", hex(h), False)["hash"],) for h in heights]
    assert grimoire.store.sql("SELECT block_hash FROM blocks ORDER BY block_number").rows == hashes


def test_it_backfills_follows_and_walks_back_reorgs(tmp_path, anvil):
    anvil.transfer(1, WIDE)
    grimoire = follower(tmp_path)
    with running(grimoire, anvil.url) as wait:
        fork = anvil.call("evm_snapshot")
        anvil.transfer(3, 4, 5)
        wait(lambda report: report.last_block == 6)
        assert amounts(grimoire) == [1, WIDE, 3, 4, 5]

        anvil.call("evm_revert", fork)
        anvil.transfer(6)
        wait(lambda report: (report.reorgs, report.last_block) == (1, 4))
        assert amounts(grimoire) == [1, WIDE, 6]
        assert_same_chain(grimoire, anvil)

        anvil.call("anvil_reorg", 2, [])
        anvil.transfer(7)
        wait(lambda report: report.reorgs > 1 and report.last_block == 5)
    assert amounts(grimoire) == [1, 7]
    assert_same_chain(grimoire, anvil)
    query = "SELECT DISTINCT token_address, from_address, to_address FROM token_transfers"
    parties = (anvil.token, anvil.sender, anvil.receiver)
    assert grimoire.store.sql(query).rows == [tuple(party.lower() for party in parties)]


def test_another_host_goes_on_from_the_bucket_and_the_first_stops(tmp_path, anvil, monkeypatch):
    def host(name):
        section = StoreConfig(bucket=(tmp_path / "bucket").as_uri(), publish_seconds=0.05)
        return Grimoire(tmp_path / name, config=GolemConfig(rpc=RpcConfig(**QUICK), store=section))

    monkeypatch.setattr(takeover, "SILENT_SECONDS", 0)
    anvil.transfer(1, 2)
    first, second = host("first"), host("second")
    with ThreadPoolExecutor(1) as pool:
        stop, deadline = threading.Event(), time.monotonic() + 120
        following = pool.submit(first.follow, anvil.url, stop=stop)
        try:
            while amounts(host("reader")) != [1, 2]:
                assert not following.done(), following.result()
                assert time.monotonic() < deadline
            assert [owner.shard for owner in second.status().bucket.owners] == [0]
            second.store.writer(0, take="silent").close()
            anvil.transfer(3)
            with pytest.raises(StoreError, match="Another host has taken shard 0"):
                following.result(120)
        finally:
            stop.set()
    assert second.follow(anvil.url, to_block=4).blocks == 1
    assert amounts(host("reader")) == [1, 2, 3]
    assert_same_chain(second, anvil)


def test_confirmations_keep_it_below_a_reorg(tmp_path, anvil):
    anvil.transfer(1, 2, 3)
    grimoire = follower(tmp_path, confirmations=2)
    with running(grimoire, anvil.url) as wait:
        wait(lambda report: report.last_block == 2)
        anvil.call("anvil_reorg", 2, [])
        anvil.transfer(4, 5, 6)
        wait(lambda report: (report.last_block, report.head_block, report.reorgs) == (5, 7, 0))
    assert amounts(grimoire) == [1, 4]


def test_it_resumes_after_a_kill_and_stops_cleanly_on_sigterm(tmp_path, anvil):
    grimoire, progress = follower(tmp_path), tmp_path / "store/follow/31337-store.json"
    command = [
        sys.executable,
        "-m",
        "pipeline",
        "--data-dir",
        tmp_path / "store",
        "follow",
        "--json",
    ]

    def run_until(height, ending):
        env = os.environ | {"GOLEM_RPC_URL": anvil.url}
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as process:
            deadline = time.monotonic() + 300
            while process.poll() is None and time.monotonic() < deadline:
                if progress.exists() and json.loads(progress.read_text())["done"] == [[0, height]]:
                    break
                time.sleep(0.05)
            process.send_signal(ending)
            return process.communicate(timeout=120)[0], process.returncode

    anvil.transfer(1)
    fork = anvil.call("evm_snapshot")
    anvil.transfer(2, 3)
    assert run_until(4, signal.SIGKILL)[1] == -signal.SIGKILL
    anvil.call("evm_revert", fork)
    anvil.transfer(4, 5, 6)
    output, status = run_until(5, signal.SIGTERM)
    assert (status, json.loads(output)["blocks"], json.loads(output)["reorgs"]) == (0, 3, 1)
    assert amounts(grimoire) == [1, 4, 5, 6]
    assert_same_chain(grimoire, anvil)


def test_a_restarted_dev_node_does_not_wipe_the_store(tmp_path, anvil, golem):
    anvil.transfer(1)
    assert golem("follow", "--rpc", anvil.url, "--to", 2).exit_code == 0
    (tmp_path / "again").mkdir()
    time.sleep(1)  # a genesis block differs only by its time
    with started(tmp_path / "again") as other:
        result = golem("follow", "--rpc", other.url, "--to", 1)
    assert (result.exit_code, "another chain with the same id" in result.stderr) == (1, True)
    assert amounts(follower(tmp_path)) == [1]


def test_it_follows_into_kafka_and_resumes(tmp_path, anvil, golem):
    try:
        fetch_jars()
    except BrokerError as error:
        unavailable(str(error))
    with Broker(tmp_path / "kafka", heap="256m") as broker:

        def follow(last):
            words = (
                "follow",
                "--rpc",
                anvil.url,
                "--to",
                last,
                "--kafka",
                broker.address,
                "--traces",
                "--json",
            )
            (report,) = golem(*words, data_dir=tmp_path / "follower").rows
            return report["blocks"], report["reorgs"]

        anvil.transfer(WIDE)
        fork = anvil.call("evm_snapshot")
        anvil.transfer(2, 3)
        assert follow(4) == (5, 0)
        anvil.call("evm_revert", fork)
        anvil.transfer(4)
        assert follow(3) == (1, 1)
        worker = ["worker", "--kafka", broker.address, "--until-idle", "1"]
        command = [sys.executable, "-m", "pipeline", "--data-dir", tmp_path / "store", *worker]
        subprocess.run(command, check=True, timeout=300, capture_output=True)
    assert [path.name for path in (tmp_path / "follower").iterdir()] == ["follow"]
    assert amounts(follower(tmp_path)) == [WIDE, 4]
    assert_same_chain(follower(tmp_path), anvil)
    store = follower(tmp_path).store
    assert store.sql("SELECT block_number FROM calls ORDER BY 1").rows == [(1,), (2,), (3,)]
    assert list(store.tokens(31337)) == [anvil.token]
