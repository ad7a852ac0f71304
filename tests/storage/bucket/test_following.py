import shutil
import threading

import duckdb
import pytest

from storage import Limits
from storage.bucket import cache, following, ledger
from storage.bucket.objects import Bucket
from storage.bucket.publisher import Pace
from storage.files import policy
from storage.index import IndexReader, ShardIndex
from storage.types.errors import BucketUnavailableError, DamageError, IncompatibleStoreError
from tests.storage.rig import (
    Driver,
    block,
    contents,
    digest,
    history,
    names,
    open_store,
    rows,
    scanned,
    stock_duckdb,
)


@pytest.fixture(autouse=True)
def small_and_prompt(monkeypatch):
    """Hot entries go to tables, and files span blocks, as in a large store."""
    monkeypatch.setattr(ledger, "RECENT_BYTES", 500)
    monkeypatch.setattr(cache, "BLOCK_BYTES", 4096)


def flush(driver):
    for writer in driver.writers:
        writer.flush()


def caught_up(store):
    for shard in store.open_shards():
        shard.refresh()
    return store


def later(store, seconds=11):
    """Age what the store knows of the bucket."""
    for watch in store.shards_in.watches:
        if asking := watch._asking:
            asking.join()
        watch.confirmed_at -= seconds
        watch._asked_at -= seconds
        watch._answered_at -= seconds
    return store


def everything(store):
    found = store.find([digest("5a1!"), digest("late4")])
    return (
        contents(store),
        (found.transactions.to_pylist(), found.logs.to_pylist()),
        store.best(5, ["hash"]).to_pylist(),
        store.touching([digest("token")[:42]], columns=["hash"]).transactions.to_pylist(),
        (store.alerts(), store.heads(), store.tokens(1), store.block_hashes(1, 0, 99)),
        [store.checkpoint(shard) for shard in range(store.shards)],
        [sum(map(len, IndexReader(store, shard).runs)) for shard in range(store.shards)],
    )


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def test_an_empty_folder_reads_what_the_owner_does_within_its_cache(host, tmp_path):
    owner, reader = host("a", shards=2, spread=2), host("reader", cache_bytes=60_000)
    records = history()
    with Driver(owner) as driver:
        driver.feed(*records[:20])
        driver.compact()
        ShardIndex(owner, 0).merge()
        for record in records[20:]:
            driver.feed(record)
            flush(driver)
        reader._ask_again_at = 0
        assert everything(reader) == everything(owner)
        assert ShardIndex(reader, 0).status() == ShardIndex(owner, 0).status()
        assert IndexReader(reader, 0).vectors.merged == IndexReader(owner, 0).vectors.merged > 0
        assert reader.status().shards[0].cold_bytes == owner.status().shards[0].cold_bytes
        driver.feed(block(20))
        flush(driver)
        assert scanned(later(reader), "hash") == scanned(owner, "hash")
        counted = reader.sql("SELECT count(*) FROM transactions", limits=Limits(seconds=60)).rows
        assert counted == rows(owner, "SELECT count(*) FROM transactions")
    blocks = [path for path in (reader.path / "cache").iterdir() if path.suffix != ".whole"]
    assert 0 < sum(path.stat().st_size for path in blocks) <= 60_000 < size_of(tmp_path / "bucket")
    for path in blocks:
        path.write_bytes(path.read_bytes()[:-1])
    assert everything(host("reader")) == everything(owner)


def test_a_reader_looping_through_merges_and_pruning_sees_each_row_once(host, monkeypatch):
    monkeypatch.setattr(following, "_ASK_AFTER_SECONDS", 0)
    done, seen, failures = threading.Event(), set(), []

    def read(store):
        try:
            while not done.is_set():
                for found in (rows(store, "SELECT tx_hash FROM logs"), scanned(store, "hash")):
                    assert len(found) == len(set(found)) > 0
                assert store.find(digest("1a0!")).transactions.num_rows == 1
                assert len(store.alerts()) == 1
                seen.add(max(scanned(store, "block_number")))
        except BaseException as error:
            failures.append(error)

    with Driver(host("a"), warm_seconds=0) as driver:
        driver.feed(block(1, ["1a0!", "1a1"]))
        flush(driver)
        (reader := threading.Thread(target=read, args=[host("reader", cache_bytes=50_000)])).start()
        try:
            for height in range(2, 16):
                driver.feed(block(height))
                driver.prune(60) if height % 7 == 0 else driver.maintain()
                flush(driver)
        finally:
            done.set()
            reader.join()
    assert not failures
    assert len(seen) > 1


def test_a_read_that_outlasts_the_grace_period_goes_on_in_the_successors(host, tmp_path):
    with Driver(host("a"), warm_seconds=0) as driver:
        for height in (1, 2):
            driver.feed(block(height))
            driver.maintain()
            flush(driver)
        [snapshot] = host("reader").snapshots()
        before = list((tmp_path / "bucket/shards/000/cold").rglob("*.parquet"))
        driver.feed(block(3))
        driver.compact()
        flush(driver)
    assert before
    for path in before:
        path.unlink()
    assert sum(map(len, snapshot.read("transactions", ["hash"]))) == 4


def test_in_an_outage_a_reader_fails_but_an_owner_reads_its_own_copy(host, caplog):
    with Driver(host("a")) as driver:
        driver.feed(block(1))
    owner, reader = host("a"), host("reader")
    assert names(reader) == names(owner)
    for store in (owner, reader):
        store.bucket.down()
    assert len(names(later(owner))) == 2
    assert "may be behind" in caplog.text
    with pytest.raises(BucketUnavailableError, match="it is down"):
        names(later(reader))
    reader.bucket.up()
    assert len(names(later(reader))) == 2


def test_a_former_owner_reads_its_successors_rows(host):
    with Driver(former := host("a")) as driver:
        driver.feed(block(1))
    with Driver(host("b")) as driver:
        driver.feed(block(2))
    assert len(names(later(former))) == 4


@pytest.mark.parametrize("harm", ["flip", "delete"])
def test_a_damaged_object_is_named(host, tmp_path, harm):
    with Driver(host("a")) as driver:
        driver.feed(block(1))
        driver.compact()
    [path] = (tmp_path / "bucket").rglob("cold/transactions/*/*.parquet")
    path.write_bytes(b"x" + path.read_bytes()[1:]) if harm == "flip" else path.unlink()
    with pytest.raises(DamageError, match=r"^file:///.*/bucket/.*transactions.*golem verify"):
        scanned(host("reader"), "hash")


class OneShard(Driver):
    def __init__(self, store, shard):
        self.store, self.writer, self.commits = store, store.writer(shard), 0
        self.writers, self.learned = {shard: self.writer}, {shard: 0}
        self.close = self.writer.close


@pytest.mark.parametrize("outage", [False, True])
def test_a_transaction_in_two_hosts_shards_is_shown_once(host, outage):
    a, b = host("a", shards=2, spread=2), host("b", shards=2, spread=2)
    low, high = (int(a.shard_of(1, height)[0]) for height in (1, 2))
    with OneShard(a, low) as first, OneShard(b, high) as second:
        first.feed(block(1, ["twin", "one!"]))
        first.writer.flush()
        caught_up(b)
        if outage:
            b.bucket.down()
            later(b)
        second.feed(block(2, ["twin", "two!"]))
        second.writer.maintain()
        assert len(second.writer.outbox()) == 1
        if outage:
            (asker := host("b")).bucket.down()
            assert later(asker).bucket_status().uncounted == (low,)
            assert asker.own_copy().status().chains[1].transactions == 2
            b.bucket.up()
        second.writer.flush()
        for driver in (first, second):  # both find the pair before either hears the other
            caught_up(driver.store)
            driver.writer.maintain()
        for driver in (first, second):
            driver.writer.flush()
        assert names(host("reader")) == [("one!", 1), ("twin", 2), ("two!", 2)]
        second.feed(block(2, ["other"], fork="b"))
        second.writer.flush()
        assert names(host("reader")) == [("one!", 1), ("other", 2), ("twin", 1)]


def test_old_files_leave_the_disk_and_are_read_merged_and_taken_over_from_the_bucket(
    host, tmp_path
):
    def lean(name):
        bucket = Bucket((tmp_path / "bucket").as_uri())
        return open_store(tmp_path / name, bucket=bucket, pace=Pace(3600, local_bytes=0))

    plain, records = open_store(tmp_path / "plain"), history()
    for name, part in (("a", records[:10]), ("a", records[10:20]), ("b", records[20:])):
        for store in (plain, lean(name)):
            with Driver(store) as driver:
                driver.feed(*part)
                driver.compact()
        assert max(path.stat().st_size for path in store.path.rglob("cold/**/*.parquet")) < 200
        assert contents(store) == contents(plain)
    assert store.verify() == []
    with pytest.raises(duckdb.Error, match=r"Use file:///.*/bucket/views.sql"):
        stock_duckdb(store)
    with pytest.raises(IncompatibleStoreError, match="only in a bucket"):
        open_store(store.path)


def test_stock_duckdb_reads_every_shard_by_the_buckets_views(host, tmp_path):
    with Driver(store := host("a", shards=2, spread=2)) as driver:
        driver.feed(*history())
        driver.compact()
        flush(driver)
        driver.feed(block(3, fork="d"), block(20, ["1a0"]))
        driver.compact()
    query = "SELECT hash, block_number, count(*) FROM transactions GROUP BY ALL ORDER BY ALL"
    expected = rows(store, query)
    shutil.rmtree(store.path)
    with duckdb.connect() as stock:
        stock.execute((tmp_path / "bucket" / "views.sql").read_text())
        assert stock.execute(query).fetchall() == expected


def test_a_look_up_fetches_little_of_a_long_warm_log(host, monkeypatch):
    monkeypatch.setattr(policy, "JOIN_FRAMES", 8)
    with Driver(owner := host("a")) as driver:
        for height in range(1, 35):
            driver.feed(block(height))
            driver.writer.maintain()
        driver.writer.flush()
        reader, sizes = host("reader"), []
        read = reader.bucket.read
        reader.bucket.read = lambda *at: (
            sizes.append((at[2] - at[1]) * (".log" in at[0])) or read(*at)
        )
        wanted = [digest(name) for name in ("3a0", "20a1", "34a0")]
        assert reader.find(wanted).logs == owner.find(wanted).logs
        assert 0 < sum(sizes) < owner.status().shards[0].warm_bytes / 4
        assert everything(reader) == everything(owner)


def test_a_failing_server_that_lists_nothing_is_no_empty_store(host, monkeypatch):
    with Driver(host("a")) as driver:
        driver.feed(block(1))
    reader = host("reader")
    assert len(names(reader)) == 2
    later(reader).bucket.down()
    monkeypatch.setattr(Bucket, "sizes", lambda *_: {})
    with pytest.raises(BucketUnavailableError):
        names(reader)
