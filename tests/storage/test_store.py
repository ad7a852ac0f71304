import json
import os
import shutil
import threading

import numpy as np
import pytest

from storage import DiskError, IncompatibleStoreError, ShardBusyError, StorageError
from storage.files import cold, copies, policy
from storage.read.reader import shard_of
from storage.types.selection import EVERYTHING
from tests.storage import rig
from tests.storage.rig import Driver, block, digest, open_store


def test_a_missing_store_reads_as_empty_and_stays_missing(store):
    assert (store.exists, store.id, store.heads(), store.gaps()) == (False, None, {}, [])
    assert (store.journal.read(), store.checkpoint(0), store.verify()) == ([], {}, [])
    assert store.find([digest("x")]).transactions.num_rows == store.best(5).num_rows == 0
    assert store.fetch(0, [1], ["hash"]).num_rows == store.fetch_rows(0, [1]).logs.num_rows == 0
    assert (list(store.scan(0, ["hash"])), store.status().disk_bytes) == ([], 0)
    assert not store.path.exists()


def test_a_reader_notices_the_store_being_made(store):
    assert not store.exists
    with Driver(open_store(store.path, shards=3)) as driver:
        driver.feed(block(1))
    assert (store.shards, len(rig.names(store))) == (3, 2)


def test_a_reader_notices_the_store_being_replaced(store):
    for height in (1, 2):
        with Driver(open_store(store.path)) as driver:
            driver.feed(block(height, ["x"]))
        assert rig.names(store) == [("x", height)]
        shutil.rmtree(store.path)
        assert rig.names(store) == []


def test_rival_creators_agree(tmp_path):
    ids = []
    create = lambda: ids.append(open_store(tmp_path, create=True).id)  # noqa: E731
    threads = [threading.Thread(target=create) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (len(ids), len(set(ids))) == (4, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shards": 2}, "shards = 4, not 2"),
        ({"spread": 1}, "spread = 2, not 1"),
        ({"encoder_version": 1}, "encoder 2, and this Golem has encoder 1"),
    ],
)
def test_another_layout_or_a_newer_encoder_is_refused(tmp_path, options, message):
    open_store(tmp_path, encoder_version=2, shards=4, spread=2, create=True)
    with pytest.raises(IncompatibleStoreError, match=message):
        open_store(tmp_path, **{"encoder_version": 2} | options)


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "store.json").write_text(json.dumps({"format_version": 3, "novel": True}))
    with pytest.raises(IncompatibleStoreError, match=r"format 3.*Upgrade"):
        open_store(tmp_path)


def test_a_spread_wider_than_the_shards_is_refused(tmp_path):
    with pytest.raises(IncompatibleStoreError, match="spread must be from 1 to shards"):
        open_store(tmp_path, shards=2, spread=3)


def test_a_file_in_the_way_gets_a_clear_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(DiskError, match="Not a directory"):
        open_store(tmp_path / "file" / "store", create=True)


def test_the_shard_rule_is_fixed():
    chains = [1, 10, 56, 137, 8453, 42161, 2**63 - 1]
    assert shard_of(chains, 7, shards=4, spread=1).tolist() == [2, 0, 2, 2, 0, 3, 3]
    assert shard_of(1, range(5), shards=4, spread=3).tolist() == [2, 3, 0, 2, 3]


def test_a_second_writer_is_told_who_holds_the_shard(store, driver):
    with pytest.raises(ShardBusyError, match=f"process {os.getpid()}"):
        open_store(store.path).writer(0)


def test_a_new_owner_waits_and_the_old_one_cannot_write(store, driver):
    admission, told = driver.writer.admit(rig.decode([block(1)])), []

    def release(message):
        told.append(message)
        driver.close()

    with open_store(store.path).writer(0, wait=None, on_wait=release):
        assert len(told) == 1
        assert "waiting" in told[0]
        with pytest.raises(StorageError, match="closed"):
            driver.commit(0, admission)
    assert rig.names(store) == []


def test_a_commit_stores_its_own_logs_when_another_batch_was_admitted_since(store, driver):
    first, second = (
        driver.writer.admit(rig.decode([block(1, [f"{prefix}{n}" for n in range(1500)])]))
        for prefix in "ab"
    )
    assert second.counts.new == 1500
    driver.commit(0, first)
    stored = store.fetch_rows(0, [1499])
    assert stored.transactions["hash"].to_pylist() == [digest("a1499")]
    assert stored.logs["topic0"].to_pylist() == [digest("a1499 0")]


def test_a_checkpoint_is_replaced_whole_and_rolled_forward_from(store, driver):
    driver.feed(block(1))
    driver.writer.commit_state(checkpoint={"old": b"x"}, offsets={"a": 1})
    driver.writer.commit_state(checkpoint={"1/a": bytes(10**6), "1/b": b"", "2/a": b"y"})
    driver.feed(block(2), block(2, ["2a0", "new"], fork="b"), offsets={"b": 2})
    assert store.checkpoint(0, "1/") == {"1/a": bytes(10**6), "1/b": b""}
    assert "old" not in store.checkpoint(0)
    assert store.offsets(0) == {"a": 1, "b": 2}
    assert sum(file.stat().st_size for file in store.path.glob("shards/*/state/*")) < 10_000
    replayed = list(driver.writer.since_checkpoint())
    hashes = [batch.transactions["hash"].to_pylist() for batch in replayed]
    assert hashes == [[digest("2a0"), digest("2a1")], [digest("new")]]
    assert replayed[1].logs["topic0"].to_pylist() == [digest("new 0")]
    assert replayed[1].transactions["signal_order"].to_pylist() == [4]


def test_find_gives_whole_rows_in_the_order_asked(tmp_path):
    store = open_store(tmp_path, spread=2)
    with Driver(store) as driver:
        driver.feed(block(1, logs=1), block(2, logs=2))
        driver.compact()
        driver.feed(block(3, logs=0))
    asked = [digest("2a1").upper(), "nonsense", digest("3a0"), digest("absent"), digest("1a0")]
    found = store.find(asked)
    assert found.transactions["hash"].to_pylist() == [digest(n) for n in ("2a1", "3a0", "1a0")]
    assert found.logs["topic0"].to_pylist() == [digest(n) for n in ("2a1 0", "2a1 1", "1a0 0")]
    assert found.transactions["features"].to_pylist() == [[7, 2], [7, 0], [7, 1]]
    assert store.find(asked, columns=["score"]).transactions.schema.names == [
        "score",
        "shard",
        "seq",
    ]


def test_scan_and_fetch_select_rows(store, driver, settle, monkeypatch):
    monkeypatch.setitem(cold.GROUP_ROWS, "transactions", 3)
    for height in range(1, 7):
        driver.feed(block(height), block(height, ["o" + str(height)], chain=10))
    settle()
    driver.feed(block(3, [], fork="b"))

    def seqs(**options):
        return sorted(
            seq for rows in store.scan(0, [], **options) for seq in rows["seq"].to_pylist()
        )

    assert seqs(chain_id=1, blocks=(2, 4)) == [3, 4, 9, 10]
    assert seqs(from_seq=5, to_seq=10) == [5, 8, 9]
    fetched = store.fetch(0, [17, 6, 0, 99, 0], ["hash", "signal_unknown"])
    assert fetched.to_pydict() == {
        "hash": [digest("1a0"), digest("o6")],
        "signal_unknown": [None, None],
        "seq": [0, 17],
    }
    assert store.fetch_rows(0, [17, 0]).logs["topic0"].to_pylist() == [
        digest("1a0 0"),
        digest("o6 0"),
    ]


@pytest.fixture(scope="module", params=["files", "pages"])
def ranked(request, tmp_path_factory):
    """Cold files with copies of their best rows, some of them dead, and warm rows."""
    store = open_store(tmp_path_factory.mktemp("ranked"))
    with Driver(store) as driver, pytest.MonkeyPatch.context() as patch:
        sizes = {"_WHOLE_ONE_IN": 10, "_FURTHER_ONE_IN": 3, "_FEWEST_ROWS": 6, "_MOST_ROWS": 20}
        sizes["_FEWEST_FURTHER"] = 20
        for name, value in sizes.items():
            patch.setattr(copies, name, value)
        if paged := request.param == "pages":
            for name, value in {"LARGE_ROWS": 0, "LOOSE_PARTS": 0, "PAGE_PARTS": 3}.items():
                patch.setattr(policy, name, value)
        for height in range(1, 13):
            chain = 1 if height % 2 else 10
            driver.feed(block(height, [f"{height} {n}" for n in range(60)], chain=chain, logs=0))
            if height == 10 or (paged and height < 10):
                driver.compact()
        driver.feed(block(3, [], fork="b"))
        while paged and driver.writer.compactor._fold():
            pass
    [snapshot] = store.snapshots()
    holders = snapshot.listed("transactions", EVERYTHING)
    assert all(each.copies for each in holders)
    assert any(each.dead for each in holders)
    assert bool(snapshot.catalog.pages) == paged
    return store


@pytest.mark.parametrize("count", [1, 20, 150, 1000])
@pytest.mark.parametrize(
    ("options", "condition"),
    [
        ({}, "true"),
        ({"chain_id": 10}, "chain_id = 10"),
        ({"since": {1: rig.START + 12 * 9}}, "chain_id = 10 OR block_number >= 9"),
        ({"from_seq": {0: 100}, "to_seq": {0: 650}}, "seq BETWEEN 100 AND 649"),
    ],
)
def test_best_agrees_with_sorting_everything(ranked, count, options, condition):
    query = f"SELECT hash FROM transactions WHERE {condition} ORDER BY score DESC LIMIT {count}"
    expected = ranked.query(query)["hash"].to_pylist()
    assert ranked.best(count, ["hash"], **options)["hash"].to_pylist() == expected


def test_a_short_best_list_reads_no_row_group(ranked, monkeypatch):
    monkeypatch.delattr(cold.ColdFile, "_read_groups")
    assert np.all(np.diff(ranked.best(30, ["hash"])["score"].to_numpy()) < 0)


def test_status_counts_the_tiers(store, driver):
    driver.feed(block(1), block(2), {"junk": 1})
    driver.compact()
    driver.feed(block(3), block(4), block(4, ["x"], fork="b"))
    status = store.status()
    [shard] = status.shards
    assert (shard.transactions, shard.warm_rows, shard.cold_rows) == (7, 3, 4)
    assert (shard.blocks, shard.rejects, shard.cold_files) == (4, 1, 4)
    assert status.chains[1].block_number == 4
    assert status.bytes_per_day == round(status.disk_bytes / 4 * 7200)
