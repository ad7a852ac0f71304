import itertools
import random
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from storage.bucket import ahead, ledger, manifests, publisher, sweep, takeover
from storage.bucket.manifests import contents, manifest_numbers, newest
from storage.files import faults, policy
from storage.index import ShardIndex
from storage.repair.findings import Workshop
from storage.repair.store import repair_shards
from storage.types.errors import (
    BucketDamageError,
    BucketError,
    BucketUnavailableError,
    DamageError,
    FencedError,
    IncompatibleStoreError,
    ShardBusyError,
)
from tests.storage.bucket.rig import FaultyBucket, state
from tests.storage.rig import Driver, block, history, names, open_store


def restored(host, name="witness"):
    """The shard as a host with an empty disk gets it."""
    with (store := host(name)).writer(0, take="any"):
        assert store.verify() == []
        return state(store)


def heights(store):
    return sorted({height for _, height in names(store)})


def test_every_state_arrives_whole_through_lost_requests_and_answers(host, tmp_path, monkeypatch):
    monkeypatch.setattr(ledger, "RECENT_BYTES", 1500)
    monkeypatch.setattr(sweep, "GRACE_SECONDS", 0)
    monkeypatch.setattr(publisher, "SWEEP_SECONDS", 0)
    store, dice, failures = host("a"), random.Random(1), 0
    with Driver(store, warm_seconds=0) as driver:
        store.bucket.fails = lambda *_: dice.random() < 0.05
        for step, record in enumerate(history()):
            driver.feed(record, offsets={"done": step})
            if step % 7 == 6:
                driver.maintain()
            store.bucket.late = step % 2
            try:
                driver.writer.flush()
            except BucketUnavailableError:
                failures += 1
        store.bucket.up()
        driver.prune(12 * 5)
        driver.feed(block(20))
        wanted = state(store)
    assert failures > 3
    assert restored(host) == wanted
    last = newest(store.bucket, 0, store.id)
    assert 0 < len(last.tables) < 6
    assert len(manifest_numbers(store.bucket, 0)) <= 16 < last.number
    named = {piece.name for piece in ledger.pieces_of(last, contents(store.bucket, last)[1])}
    assert {name for name in store.bucket.sizes("shards") if "-" in name} == named


@pytest.mark.parametrize("slow", [".parquet", ".usearch"])
def test_commits_reach_readers_while_a_large_file_is_under_way(host, monkeypatch, slow):
    monkeypatch.setattr(ahead, "LARGE_BYTES", 0)
    monkeypatch.setattr(policy, "SETTLE_SECONDS", 0)
    begun, through, sent = threading.Event(), threading.Event(), []

    def crawl(verb, name):
        if verb == "write" and name.endswith(slow):
            sent.append(name.partition(".")[0])
            begun.set()
            return not through.wait(60)
        return False

    with Driver(store := host("a"), warm_seconds=0) as driver, ThreadPoolExecutor(1) as upkeep:
        store.bucket.fails = crawl
        driver.feed(block(1))
        driver.save()
        ShardIndex(store, 0).merge()
        driver.writer.flush()
        archiving = upkeep.submit(driver.writer.maintain)
        assert begun.wait(60)
        if slow == ".usearch":
            archiving.result()
        driver.feed(block(2))
        driver.writer.flush()
        assert heights(host("reader")) == [1, 2]
        through.set()
        archiving.result()
    assert len(sent) == len(set(sent))
    assert ShardIndex(host("late reader"), 0).status().merged_behaviours > 0
    assert restored(host) == state(open_store(store.path))


def test_a_file_that_was_sent_ahead_and_swept_is_sent_again(host, monkeypatch):
    monkeypatch.setattr(ahead, "LARGE_BYTES", 0)
    monkeypatch.setattr(policy, "SETTLE_SECONDS", 0)
    monkeypatch.setattr(sweep, "GRACE_SECONDS", 0)
    monkeypatch.setattr(publisher, "SWEEP_SECONDS", 0)

    def dawdle(point):
        for offset in range(2) if point == "archive.files_written" else ():
            driver.writer.commit_state(offsets={"topic": offset})
            driver.writer.flush()

    with Driver(store := host("a"), warm_seconds=0) as driver:
        driver.feed(block(1))
        driver.writer.flush()
        faults.arm(dawdle)
        try:
            assert driver.maintain() == [True]
        finally:
            faults.arm(None)
    assert restored(host) == state(open_store(store.path))


def test_a_growing_log_stays_in_few_pieces(host):
    with Driver(store := host("a")) as driver:
        for height in range(1, 31):
            driver.feed(block(height))
            driver.writer.flush()
    [pieces] = contents(store.bucket, newest(store.bucket, 0, store.id))[1].values()
    assert 1 < len(pieces) < 12
    assert restored(host) == state(open_store(store.path))


@pytest.mark.parametrize("rounds", [0, 20], ids=["at once", "after its number is free again"])
def test_a_paused_owner_is_fenced_and_its_stale_disk_restored(host, rounds, monkeypatch):
    monkeypatch.setattr(sweep, "GRACE_SECONDS", 0)
    monkeypatch.setattr(publisher, "SWEEP_SECONDS", 0)
    old, new = Driver(host("a")), host("b")
    old.feed(block(1), offsets={"topic": 1})
    old.writer.flush()
    old.feed(block(2, fork="lost"), offsets={"topic": 2})
    old.compact()
    for take in ("free", "silent"):
        with pytest.raises(ShardBusyError, match=r"being written by process \d+ on"):
            new.writer(0, take=take)
    monkeypatch.setattr(takeover, "SILENT_SECONDS", 0)
    with Driver(new, take="silent") as driver:
        assert driver.writer.offsets() == {"topic": 1}
        driver.feed(block(2), block(3))
        driver.compact()
        for offset in range(rounds + 1):
            driver.writer.commit_state(offsets={"topic": offset})
            driver.writer.flush()
        for attempt in (old.writer.flush, lambda: old.feed(block(9)), old.close):
            with pytest.raises(FencedError, match="Another host has taken shard 0"):
                attempt()
        assert old.writer.fenced
        wanted = state(new)
    with pytest.raises(IncompatibleStoreError, match="2 transactions that may never have"):
        old.store.writer(0)
    assert ("2lost0", 2) in names(open_store(old.store.path))
    assert restored(host, "a") == wanted


def test_an_outage_stops_only_at_the_bound_and_loses_nothing(host, caplog):
    with Driver(host("a")) as driver:
        driver.feed(block(1))
    store = host("a", unsent_bytes=40_000)
    store.bucket.down()
    with Driver(store) as driver:
        with pytest.raises(BucketUnavailableError, match=r"no more rows .* store\.unsent_mb"):  # noqa: PT012
            for height in itertools.count(2):
                driver.feed(block(height))
        assert height > 3
        assert caplog.text.count("kept on this disk") == 1
        store.bucket.up()
        driver.feed(block(height))
        store.bucket.down()
    store.bucket.up()
    Driver(store).close()
    assert restored(host) == state(open_store(store.path))
    assert heights(host("witness")) == list(range(1, height + 1))


def test_a_writer_that_began_in_an_outage_never_publishes_over_another(host):
    Driver(store := host("a")).close()
    store.bucket.down()
    with pytest.raises(BucketUnavailableError):
        store.writer(0, take="any")
    alone = Driver(store)
    alone.feed(block(1))
    with Driver(host("b")) as other:
        other.feed(block(2))
    store.bucket.up()
    with pytest.raises(FencedError):
        alone.close()
    restored(host)
    assert heights(host("witness")) == [2]


def test_a_local_store_moves_in_whole_and_its_layout_last(host, tmp_path):
    with Driver(local := open_store(tmp_path / "a", shards=2, spread=2)) as driver:
        driver.feed(*history(6))
        driver.compact()
        driver.feed(block(7), block(8))
    shutil.copytree(tmp_path / "a", tmp_path / "copy")
    store = host("a")
    store.bucket.fails = lambda _, name: name.startswith("shards/001/cold")
    with pytest.raises(BucketUnavailableError):
        store.writer(0)
    assert not host("b").exists
    store.bucket.up()
    store.writer(0).close()
    with Driver(other := host("b")):
        assert [state(other, n) for n in (0, 1)] == [state(local, n) for n in (0, 1)]
    with pytest.raises(IncompatibleStoreError, match="may never have reached"):
        host("copy").writer(0, take="any")
    open_store(tmp_path / "stranger", create=True)
    with pytest.raises(IncompatibleStoreError, match="holds another store"):
        host("stranger").writer(0)


def test_damage_on_the_disk_never_enters_the_bucket(host):
    driver = Driver(store := host("a"))
    driver.feed(block(1))
    driver.writer.flush()
    driver.feed(block(2))
    [log] = store.path.rglob("*.log")
    with log.open("r+b") as file:
        file.seek(-200, 2)
        file.write(b"\xff" * 100)
    with pytest.raises(DamageError, match=log.name):
        driver.close()
    restored(host)
    assert heights(host("witness")) == [1]


def test_the_sweep_waits_out_the_grace_and_replaces_what_is_lost(host, tmp_path, monkeypatch):
    with Driver(store := host("a")) as driver:
        driver.feed(block(1))
        driver.writer.flush()
        driver.compact()
    folder = tmp_path / "bucket/shards/000"
    [replaced], lost = folder.glob("warm/*"), next(folder.rglob("*.parquet"))
    died, coming, foreign = (folder / n for n in ("1.2-0000abcd.log", "1.99-0000abcd.log", "notes"))
    unfinished = folder / "1.2-0000abcd.log#1"
    for path in (died, unfinished, coming, foreign):
        path.write_bytes(b"x")
    lost.unlink()
    Driver(store).close()
    assert all(path.exists() for path in (replaced, died, unfinished))
    monkeypatch.setattr(sweep, "GRACE_SECONDS", 0.001)
    Driver(store).close()
    assert not any(path.exists() for path in (replaced, died, unfinished))
    assert all(path.exists() for path in (coming, foreign))
    assert restored(host) == state(open_store(store.path))


@pytest.mark.parametrize(
    ("kind", "harm"),
    [("*.parquet", "flip"), ("*.log", "empty"), ("*.table", "flip"), ("*.manifest", "flip")],
)
def test_verify_names_a_damaged_object_and_its_remedy_works(
    host, tmp_path, monkeypatch, kind, harm
):
    monkeypatch.setattr(ledger, "RECENT_BYTES", 0)
    monkeypatch.setattr(manifests, "_FETCH_BYTES", 4096)
    with Driver(store := host("a")) as driver:
        driver.feed(block(1))
        driver.compact()
        driver.feed(block(2))
    assert host("reader").verify() == []
    path = max((tmp_path / "bucket").rglob(kind))
    data = bytearray(path.read_bytes() if harm == "flip" else b"")
    data[20:21] = [byte ^ 1 for byte in data[20:21]]
    path.write_bytes(data)
    [problem] = store.verify()
    assert host("reader").verify() == [problem]
    assert problem.path.endswith(path.name)
    assert "Move the object away" in problem.remedy
    with pytest.raises(BucketDamageError, match=path.name):
        takeover.restore(store.bucket, *restoring(store, tmp_path / "b"))
    path.unlink()
    Driver(store).close()
    assert restored(host) == state(open_store(store.path))


def restoring(store, root):
    entries, files = contents(store.bucket, newest(store.bucket, 0, store.id))
    return root, None, store.disk, entries, files


def test_a_bucket_that_ignores_create_if_absent_is_refused(host, monkeypatch):
    Driver(host("a")).close()
    monkeypatch.setattr(FaultyBucket, "create", lambda self, *given: self.put(*given) or True)
    with pytest.raises(BucketError, match="ignores create-if-absent"):
        host("a").writer(0)


@pytest.mark.parametrize(
    "point", ["bucket.manifest_created", "bucket.claimed", "bucket.files_restored"]
)
def test_a_takeover_that_dies_never_writes_on_the_stale_copy(host, point):
    for name, height in (("a", 1), ("b", 2)):
        with Driver(host(name)) as driver:
            driver.feed(block(height))
            driver.compact()

    def die(passed):
        if passed == point:
            raise KeyboardInterrupt

    faults.arm(die)
    try:
        with pytest.raises(KeyboardInterrupt):
            host("a").writer(0)
    finally:
        faults.arm(None)
    (store := host("a")).bucket.down()
    with pytest.raises(BucketUnavailableError):
        store.writer(0)
    store.bucket.up()
    Driver(store).close()
    assert state(open_store(store.path)) == state(open_store(host("b").path))


def test_a_repair_fetches_damaged_files_again_and_keeps_unsent_rows(host, monkeypatch):
    monkeypatch.setattr(policy, "LARGE_ROWS", 1)
    monkeypatch.setattr(policy, "LOOSE_PARTS", 1)
    with Driver(store := host("a")) as driver:
        for height in (1, 2, 3):
            driver.feed(block(height))
            driver.compact()
        driver.feed(block(4))
        driver.writer.flush()
        driver.feed(block(5))
        store.bucket.down()
    store.bucket.up()
    wanted = state(open_store(store.path))
    assert any(name.endswith(".page") for name in wanted[1])
    for name in wanted[1]:
        with (store.path / name).open("r+b") as file:
            file.write(b"damage")
    repair_shards(shop := Workshop(store.path, store.disk), 1, None, {}, store.bucket)
    assert [found.lost for found in shop.findings] == [None] * len(wanted[1])
    assert state(open_store(store.path)) == wanted


def test_files_that_left_the_disk_outlast_a_lost_table_and_stay_in_their_bucket(
    host, tmp_path, monkeypatch
):
    monkeypatch.setattr(ledger, "RECENT_BYTES", 0)
    monkeypatch.setattr(sweep, "GRACE_SECONDS", 0)
    monkeypatch.setattr(publisher, "SWEEP_SECONDS", 0)
    with Driver(store := host("a", local_bytes=0)) as driver:
        driver.feed(block(1))
        driver.compact()
        driver.writer.flush()
        max((tmp_path / "bucket").rglob("*.table")).unlink()
        with pytest.raises(BucketDamageError):
            driver.writer.flush()
        driver.writer.flush()
    assert host("a").verify() == []
    assert heights(host("reader")) == [1]
    with pytest.raises(IncompatibleStoreError, match="only in another bucket"):
        open_store(store.path, bucket=FaultyBucket((tmp_path / "other").as_uri())).writer(0)
