"""The index of a real store, checked against the store's own rows."""

import itertools
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

import hdc
from pipeline import Grimoire
from pipeline.core.config import GolemConfig
from pipeline.interfaces.tools.toolbox import Toolbox
from pipeline.runtime.drivers.embedded import Engine
from pipeline.sources.records import decode_objects
from pipeline.sources.simulated import SIMULATED_CHAIN_ID, SimulatedChain
from storage import DiskError
from storage.files import faults
from storage.index import IndexReader, ShardIndex, file_set, shard
from storage.index.runs import Run

BLOCKS = list(SimulatedChain(seed=3, transactions_per_block=25, block_seconds=600).blocks(24))


def open_grimoire(path):
    return Grimoire(path, config=GolemConfig())


@pytest.fixture(scope="module")
def half_merged(tmp_path_factory):
    """Two posting files, the first one's behaviours in main and the second one's staged."""
    grimoire = open_grimoire(tmp_path_factory.mktemp("index") / "store")
    grimoire.ingest_records(BLOCKS[:16])
    grimoire.compact()
    grimoire.ingest_records(BLOCKS[16:])
    return grimoire.store.path


@pytest.fixture
def copy(half_merged, tmp_path):
    return open_grimoire(shutil.copytree(half_merged, tmp_path / "store"))


def index_folder(store):
    return store.shard_path(0) / "index"


def stored_rows(store):
    columns = ["behaviour_id", "features", "contracts", "block_number"]
    return [row for page in store.scan(0, columns) for row in page.to_pylist()]


def indexed_rows(reader):
    return [row for run in reader.runs for row in run.profiles(np.arange(len(run))).to_pylist()]


def assert_complete(store):
    """A fresh reader lists each row once, and finds each behaviour by its fingerprint."""
    rows, reader = stored_rows(store), IndexReader(store, 0)
    assert rows
    assert [{name: row[name] for name in rows[0]} for row in indexed_rows(reader)] == rows
    behaviours = {row["behaviour_id"]: row["features"] for row in rows}
    features = np.array([item for own in behaviours.values() for item in own], np.uint64)
    vectors = hdc.encode(features, np.cumsum([0, *map(len, behaviours.values())]))
    assert [int(hit.keys[0]) for hit in reader.vectors.search(vectors, 1)] == list(behaviours)


def assert_all_merged(store):
    index = ShardIndex(store, 0)
    rows, status = stored_rows(store), index.status()
    assert index.verify() == []
    assert (len(indexed_rows(IndexReader(store, 0))), status.staged_rows) == (len(rows), 0)
    assert status.merged_behaviours == len({row["behaviour_id"] for row in rows})
    files = [path for path in index_folder(store).glob("*/*") if path.name != "manifest"]
    assert sum(path.stat().st_size for path in files) == status.disk_bytes
    assert_complete(store)


def test_each_distinct_behaviour_is_merged_once(copy):
    assert_complete(copy.store)
    copy.compact()
    assert_all_merged(copy.store)


def test_another_process_finds_rows_that_no_index_file_holds(grimoire):
    hashes = [tx["hash"] for tx in BLOCKS[0]["block"]["transactions"]]
    grimoire.ingest_records([])
    with Engine(grimoire.store, grimoire.config, Toolbox) as engine:
        engine.process(decode_objects(BLOCKS[:1], source="test"))
        assert not index_folder(grimoire.store).exists()
        command = ["--data-dir", grimoire.store.path, "similar", hashes[0], "--json", "-k", "3"]
        done = subprocess.run([sys.executable, "-m", "pipeline", *command], capture_output=True)
        assert (done.returncode, len(done.stdout.splitlines())) == (0, 3), done.stderr
        assert_complete(grimoire.store)


def test_upkeep_joins_runs_and_merges_staging_a_batch_at_a_time(copy, monkeypatch):
    store, everything = copy.store, copy.store.next_seq(0)
    shutil.rmtree(index_folder(store))
    monkeypatch.setattr(shard, "FLUSH_ROWS", 30)
    monkeypatch.setattr(shard, "MERGE_VECTORS", 10)
    monkeypatch.setattr(shard, "_GRAPH_SHARE", np.inf)
    index, merged = ShardIndex(store, 0), [0]
    for committed in range(30, everything, 30):
        with monkeypatch.context() as earlier:
            earlier.setattr(store, "next_seq", lambda _, rows=committed: rows)
            if index.maintain():
                merged.append(index.status().merged_behaviours)
        assert_complete(store)
    assert len(merged) > 3
    assert all(
        after - before <= max(10, before // 4) for before, after in itertools.pairwise(merged)
    )
    assert len(list(index_folder(store).glob("postings/*.postings"))) < 7


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


DAMAGE = {
    "missing": lambda path: path.unlink(),
    "flipped": flip,
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-9]),
    "emptied": lambda path: path.write_bytes(b""),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("pattern", ["*/*.postings", "*/*.usearch", "p*/manifest", "v*/manifest"])
def test_a_damaged_file_changes_no_answer_and_is_rebuilt(copy, pattern, damage):
    path = max(index_folder(copy.store).glob(pattern), key=lambda path: path.stat().st_size)
    DAMAGE[damage](path)
    assert_complete(copy.store)
    problems = ShardIndex(copy.store, 0).verify()
    unbuilt = (damage, path.name) == ("missing", "manifest")
    assert [problem.path for problem in problems] == ([] if unbuilt else [path])
    ShardIndex(copy.store, 0).merge()
    assert_all_merged(copy.store)


def test_a_writer_mends_damage_without_being_asked(copy):
    for path in index_folder(copy.store).glob("*/*.*"):
        flip(path)
    index = ShardIndex(copy.store, 0)
    assert index.maintain()
    assert_all_merged(copy.store)


class CrashError(BaseException):
    pass


def test_a_merge_may_stop_at_any_step(half_merged, tmp_path):
    passed = []

    def crash_at(step, point):
        passed.append(point)
        if len(passed) > step:
            raise CrashError

    for step in itertools.count():
        store = open_grimoire(shutil.copytree(half_merged, tmp_path / str(step))).store
        flip(next(index_folder(store).glob("*/*.postings")))
        passed.clear()
        faults.arm(lambda point, step=step: crash_at(step, point))
        try:
            ShardIndex(store, 0).merge()
            break
        except CrashError:
            pass
        finally:
            faults.arm(None)
        assert_complete(store)
        ShardIndex(store, 0).merge()
        assert_all_merged(store)
    assert set(passed) >= {"index.file_written", "index.published"}


KILLED_MERGE = """
import os, signal, sys
from pipeline import Grimoire
from storage.files import faults
from storage.index import ShardIndex
faults.arm(lambda point: point == "index.file_written" and os.kill(os.getpid(), signal.SIGKILL))
ShardIndex(Grimoire(sys.argv[1]).store, 0).merge()
"""


def test_a_killed_merge_leaves_only_a_stray_file(copy):
    killed = subprocess.run([sys.executable, "-c", KILLED_MERGE, copy.store.path])
    assert killed.returncode == -signal.SIGKILL
    assert len(list(index_folder(copy.store).glob("*/*.usearch"))) == 2
    assert_complete(copy.store)
    copy.compact()
    assert_all_merged(copy.store)


def test_a_full_disk_is_named_and_loses_nothing(copy, monkeypatch):
    def fill(run, path):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    shutil.rmtree(index_folder(copy.store))
    monkeypatch.setattr(Run, "save", fill)
    with pytest.raises(DiskError, match=r"\.postings: No space left"):
        ShardIndex(copy.store, 0).merge()
    assert not list(index_folder(copy.store).glob("*/*.postings"))
    assert_complete(copy.store)


def test_a_reader_that_loses_a_file_to_a_merge_tries_the_new_manifest(copy):
    folder, opened = file_set.FileSet(copy.store.path / "race", ""), []

    def replace_all():
        folder.publish(
            [folder.write(".txt", lambda path: path.write_text("x"), 0, 1) for _ in "ab"]
        )

    def load(path):
        opened.append(path)
        if len(opened) == 1:
            replace_all()
        return path.read_text()

    replace_all()
    found = folder.open(load)
    assert ([content for _, content in found.files], found.problems) == (["x", "x"], [])


def test_pruning_shrinks_the_index(copy):
    copy.compact()
    before = ShardIndex(copy.store, 0).status()
    assert copy.prune(keep="20m") > 400
    assert_all_merged(copy.store)
    assert ShardIndex(copy.store, 0).status().disk_bytes < before.disk_bytes / 2


def test_a_block_that_leaves_and_returns_is_indexed_again(copy):
    copy.ingest_records([{"chain_id": SIMULATED_CHAIN_ID, "retract_above": 20}])
    copy.compact()
    assert max(row["block_number"] for row in indexed_rows(IndexReader(copy.store, 0))) == 20
    copy.ingest_records(BLOCKS[20:])
    assert_complete(copy.store)


def test_an_index_that_is_ahead_of_its_rows_is_dropped(copy, tmp_path):
    backup = open_grimoire(shutil.copytree(copy.store.path, tmp_path / "backup"))
    copy.ingest_records(SimulatedChain(seed=4, chain_id=7, transactions_per_block=25).blocks(2))
    copy.compact()
    shutil.rmtree(index_folder(backup.store))
    shutil.copytree(index_folder(copy.store), index_folder(backup.store))
    assert_complete(backup.store)
    backup.ingest_records(SimulatedChain(seed=5, chain_id=8, transactions_per_block=25).blocks(4))
    assert_complete(backup.store)
