import time

import pytest

from storage import Counts, IncompatibleStoreError, StorageError
from storage.files import policy
from storage.files.warm import WarmFile
from storage.types.entries import LabelEntry, UnlabelEntry
from storage.types.selection import EVERYTHING
from tests.storage import rig
from tests.storage.rig import Driver, block, digest, loose, names, rows


def tiers(store):
    [shard] = store.status().shards
    return shard.warm_rows, shard.cold_rows


def test_rows_age_once_past_the_window_and_covered_by_a_checkpoint(store, monkeypatch):
    monkeypatch.setattr(policy, "SETTLE_SECONDS", 0)
    with Driver(store, warm_seconds=3600) as driver:
        driver.feed(block(0), block(299))
        assert not driver.writer.wants_checkpoint
        driver.feed(block(300))
        assert driver.writer.wants_checkpoint
        driver.feed(block(600))
        assert not driver.writer.maintain()
        before = rig.contents(store)
        assert driver.maintain() == [True]
        assert tiers(store) == (2, 6)
        assert rig.contents(store) == before
        assert len(list(store.path.glob("shards/000/warm/*"))) == 1


def test_tables_are_archived_side_by_side_on_many_cores(store, driver, monkeypatch):
    monkeypatch.setattr("storage.write.compactor._PARALLEL_ROWS", 1)
    monkeypatch.setattr("storage.write.compactor.spare_threads", lambda: 4)
    driver.feed(*(rig.traced(block(height, chain=chain)) for chain in (1, 10) for height in (1, 2)))
    before = rig.contents(store)
    driver.compact()
    assert tiers(store) == (0, 8)
    assert rig.contents(store) == before


def test_rows_within_the_window_stay_warm(store, driver, monkeypatch):
    monkeypatch.setattr(policy, "SEGMENT_ROWS", 2)
    driver.feed(block(1))
    assert driver.maintain() == [False]
    # However slow the chain's clock, the warm tier stays bounded.
    driver.feed(block(2))
    driver.maintain()
    assert tiers(store) == (2, 2)


def test_an_idle_chain_ages_by_the_wall_clock(store, driver, monkeypatch):
    driver.feed(block(1))
    now = time.time()
    for hours in (1, 2):
        monkeypatch.setattr(time, "time", lambda hours=hours: now + 3601 * hours)
        driver.maintain()
    assert tiers(store) == (0, 2)


def test_compact_needs_a_checkpoint(driver):
    driver.feed(block(1))
    with pytest.raises(StorageError, match="checkpoint first"):
        driver.writer.compact()


def test_small_files_merge_and_large_ones_are_left_alone(store, monkeypatch):
    monkeypatch.setattr(policy, "LARGE_ROWS", 16)
    with Driver(store, warm_seconds=0) as driver:
        large = None
        for height in range(19):
            driver.feed(block(height, logs=0))
            driver.maintain()
            large = large or next(
                (p for p in store.snapshots()[0].parts("transactions") if p.rows > 2), None
            )
        parts = store.snapshots()[0].parts("transactions")
        assert [part.rows for part in parts] == [16, 16, 2, 2, 2]
        assert parts[0].number == large.number
        assert len(store.snapshots()[0].catalog.runs) <= 4
        # Replaced files linger a while for stock DuckDB, but not beyond the writer.
        assert len(list(store.path.glob("cold/transactions/*/*"))) > 5
    assert len(list(store.path.glob("cold/transactions/*/*"))) == 5
    assert (len(names(store)), store.verify()) == (38, [])


def test_prune_keeps_recent_labelled_and_alerted_rows(store, driver, settle):
    driver.feed(block(1), block(2, ["x", "alerted!"]), block(4), block(5), block(9), block(11))
    driver.feed(block(1, chain=10), loose("timeless", 3) | {"timestamp": None})
    for name in ("4a0", "5a0"):
        store.journal.append(LabelEntry(1, digest(name), "seen"))
    store.journal.append(UnlabelEntry(1, digest("5a0"), None))
    settle()
    assert driver.prune(24) == 6
    kept = ["11a0", "11a1", "1a0", "1a1", "4a0", "9a0", "9a1", "alerted!", "timeless"]
    assert [name for name, _ in names(store)] == kept
    assert rows(store, "SELECT count(*) FROM logs") == [(9,)]
    assert list(store.block_hashes(1, 0, 99)) == [2, 4, 9, 11]
    assert [(gap.first_block, gap.last_block) for gap in store.gaps()] == [(6, 8), (10, 10)]
    on_disk = rig.stock_duckdb(store).sql(f"FROM '{store.path}/cold/transactions/*/*.parquet'")
    assert len(on_disk) == 9
    assert store.verify() == []
    assert driver.prune(24) == 0
    assert driver.feed(block(1)) == Counts(new=2, blocks=1)


def test_prune_counts_back_from_what_is_still_stored(store, driver):
    driver.feed(loose("x", 1), loose("gone", 1000), rig.retract(1))
    assert (driver.prune(60), names(store)) == (0, [("x", 1)])


@pytest.mark.parametrize("order", [1, -1])
def test_a_record_from_the_future_is_not_what_time_counts_back_from(tmp_path, order):
    store = rig.open_store(tmp_path, spread=2)
    with Driver(store) as driver:
        for record in [loose("wild", 2) | {"timestamp": 9 * 10**9}, block(1), block(20)][::order]:
            driver.feed(record)
        assert store.heads()[1].timestamp == rig.START + 12 * 20
        driver.prune(60)
    assert [name for name, _ in names(store)] == ["20a0", "20a1", "wild"]


def test_an_older_encoder_is_readable_and_rewritten_from_its_rows(store, driver):
    driver.feed(block(1, logs=2), block(2, logs=None))
    driver.compact()
    driver.feed(block(3, logs=1), block(2, fork="b", logs=0))
    driver.close()
    newer = rig.open_store(store.path, encoder_version=2)
    kept = ("seq", "hash", "score", "signal_order")
    before = rig.scanned(newer, *kept)
    with pytest.raises(IncompatibleStoreError, match="golem reindex"):
        newer.writer(0)
    with newer.writer(0, reindex=True) as writer:
        writer.commit_state(checkpoint={})
        writer.compactor.rewrite(lambda batch: rig.fingerprints(batch, salt=100))
    assert newer.encoder_of(0) == 2
    assert rig.scanned(newer, *kept) == before
    assert set(rig.scanned(newer, "log_count", "behaviour_id")) == {(0, 100), (1, 101), (2, 102)}
    assert newer.verify() == []


def test_large_files_merge_once_when_they_settle(store, monkeypatch):
    monkeypatch.setattr(policy, "LARGE_ROWS", 2)
    with Driver(store, warm_seconds=0) as driver:
        for height in range(17):
            driver.feed(block(height))
            driver.maintain()
        assert len(store.snapshots()[0].parts("transactions")) == 17
        before = rig.contents(store)
        while driver.writer.compactor.step(settle=True):
            assert rig.scanned(store, "seq") == [(seq,) for seq in range(34)]
        assert [part.rows for part in store.snapshots()[0].parts("transactions")] == [16, 16, 2]
    assert (rig.contents(store), store.verify()) == (before, [])


@pytest.mark.parametrize("small_rows", [0, 32])
def test_joined_frames_read_like_the_log(store, driver, monkeypatch, small_rows):
    monkeypatch.setattr(policy, "JOIN_FRAMES", 4)
    monkeypatch.setattr(policy, "_SMALL_FRAME_ROWS", small_rows)

    def everything():
        tables = ("transactions", "logs", "calls", "blocks", "tokens", "rejects", "signals")
        [snapshot] = store.snapshots()
        whole = [snapshot.collect(t, snapshot.columns(t), EVERYTHING).to_pylist() for t in tables]
        return whole, rig.scanned(store, "hash", "score"), store.best(3).to_pylist()

    records = rig.history()
    for start in range(0, len(records), 7):
        driver.feed(*records[start : start + 3])
        for record in records[start + 3 : start + 7]:
            driver.feed(record)
        before = everything()
        driver.writer.maintain()
        assert everything() == before
    [segment] = store.snapshots()[0].head.segments
    assert 0 < len(segment.joined) <= segment.frames // 4
    with monkeypatch.context() as patch:
        patch.delattr(WarmFile, "frames")  # a ranking does not walk the log
        assert rig.open_store(store.path).best(3, ["hash"])["hash"].to_pylist() == [
            row["hash"] for row in before[2]
        ]
    assert store.verify() == []
    driver.compact()
    assert everything() == before
    assert len(list(store.path.glob("shards/000/state/*"))) == 2  # the checkpoint and the orphans
