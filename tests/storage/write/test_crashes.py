"""Process death: after a SIGKILL and a rerun, the store is that of an unbroken run."""

import random
import signal

import pytest

from pipeline import Grimoire
from pipeline.core.config import GolemConfig
from pipeline.sources.simulated import SimulatedChain
from tests.storage import forks as jobs
from tests.storage import rig
from tests.support import write_records

CRASH_POINTS = (
    "commit.log_written",
    "commit.log_synced",
    "commit.checkpoint_written",
    "commit.committed",
    "archive.files_written",
    "archive.committed",
    "archive.published",
    "merge.files_written",
    "merge.committed",
    "merge.published",
    "keys.files_written",
    "keys.committed",
    "keys.published",
    "prune.chosen",
    "prune.committed",
    "file.written",
    "file.synced",
    "file.renamed",
)


def outcome(store):
    return rig.contents(store), store.alerts(), store.offsets(0), store.heads()


@pytest.fixture(scope="module")
def unbroken(forks, tmp_path_factory):
    path = tmp_path_factory.mktemp("unbroken")
    forks.warm_up(jobs.live_through, path)
    return outcome(rig.open_store(path))


LATER = [
    (point, 2) for point in CRASH_POINTS if point.endswith("committed") and "prune" not in point
]


@pytest.mark.parametrize("kill_at", [*((point, 0) for point in CRASH_POINTS), *LATER], ids=str)
def test_a_kill_at_a_named_step(forks, unbroken, tmp_path, kill_at):
    status = forks.run(jobs.live_through, tmp_path, kill_at=kill_at)
    assert status == -signal.SIGKILL, f"{kill_at} was never reached"
    store = rig.open_store(tmp_path)
    hashes = rig.scanned(store, "chain_id", "hash")
    assert len(hashes) == len(set(hashes))

    rig.live_through(store)
    assert outcome(store) == unbroken
    assert store.verify() == []
    assert not list(tmp_path.rglob("*.tmp"))
    assert len(list(tmp_path.rglob("*.parquet"))) == store.status().shards[0].cold_files


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A simulated chain with a reorg, in enough files for several commits."""
    folder = tmp_path_factory.mktemp("input")
    chain = SimulatedChain(seed=3, transactions_per_block=60)
    records = list(chain.blocks(30, incidents_at=[22, 27]))
    rival = {**records[17], "block": {**records[17]["block"], "transactions": []}, "receipts": []}
    rival["block"]["hash"] = rig.digest("rival")
    records[20:20] = [rival, {"junk": 1}, records[17]]
    for start in range(0, len(records), 6):
        write_records(folder / f"{start:02}.jsonl", records[start : start + 6])
    return folder


def ingested(path):
    store = Grimoire(path, config=GolemConfig()).store
    standing = [alert.id for alert in store.alerts() if not alert.withdrawn]
    columns = ("hash", "block_hash", "score", "rarity", "protocol", "behaviour_id", "alert")
    counts = [(shard.blocks, shard.rejects) for shard in store.status().shards]
    return rig.scanned(store, *columns), standing, counts, store.verify()


@pytest.fixture(scope="module")
def whole_ingest(forks, files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    forks.warm_up(jobs.ingest, folder / "warm-up", files)
    forks.start(jobs.ingest, folder / "store", files)
    status, seconds = forks.finish()
    assert status == 0
    return ingested(folder / "store"), seconds


@pytest.mark.parametrize("seed", range(10))
def test_five_random_kills_of_ingest(forks, files, whole_ingest, tmp_path, seed):
    """Ten seeds make fifty kills. A run that ends before its kill is not counted."""
    (expected, seconds), chance = whole_ingest, random.Random(seed)
    assert len(expected[0]) > 1000
    assert expected[3] == []
    kills, stores = 0, 0
    while kills < 5:
        path, stores = tmp_path / str(stores), stores + 1
        status = -signal.SIGKILL
        while status and kills < 5:
            status = forks.run(jobs.ingest, path, files, kill_after=chance.uniform(0, seconds))
            assert status in (0, -signal.SIGKILL)
            kills += status != 0
        if status:
            assert forks.run(jobs.ingest, path, files) == 0
        else:
            seconds *= 0.7
        assert ingested(path) == expected


@pytest.mark.parametrize("point", ["commit.log_synced", "commit.committed", "archive.committed"])
def test_a_kill_of_ingest_at_a_named_step(forks, files, whole_ingest, tmp_path, point):
    assert forks.run(jobs.ingest, tmp_path, files, kill_at=(point, 1)) == -signal.SIGKILL
    assert forks.run(jobs.ingest, tmp_path, files) == 0
    assert ingested(tmp_path) == whole_ingest[0]
