"""Readers in one process while another writes."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import duckdb

from storage.files import cold
from storage.files.checked import CheckedFile, CheckedReader, write_checked
from storage.files.disk import Disk
from storage.read.shard import Shard
from tests.storage import forks as jobs
from tests.storage import rig

# Whatever the moment, each block is whole, with two logs a transaction and its own header.
CONSISTENCY = """
    SELECT count(*), count(DISTINCT hash), 5 * count(DISTINCT block_number),
        (SELECT count(*) // 2 FROM logs), (SELECT 5 * count(*) FROM blocks),
        count(*) FILTER (block_hash IN (SELECT block_hash FROM blocks)), max(block_number)
    FROM transactions"""


def test_a_reader_never_fails_and_never_sees_a_row_twice(forks, tmp_path):
    store, pace = rig.open_store(tmp_path / "store"), tmp_path / "store.queries"
    pace.touch()
    forks.start(jobs.churn, store.path)
    ended, heights, stock_reads = [], set(), 0
    waiter = threading.Thread(target=lambda: ended.append(forks.finish()[0]))
    waiter.start()
    try:
        while not ended:
            pace.write_bytes(bytes(pace.stat().st_size + 1))
            [(*counts, height)] = rig.rows(store, CONSISTENCY)
            assert len(set(counts)) == 1, counts
            heights.add(height)
            stock_reads += reads_once_with_stock_duckdb(store)
    finally:
        pace.write_bytes(bytes(1000))
        waiter.join()
    assert ended == [0]
    assert len(heights) > 10
    assert stock_reads > 5


def reads_once_with_stock_duckdb(store):
    """Stock DuckDB may lose a file to a merge, but it never meets half of one or a row twice."""
    if not (store.path / "cold/views.sql").exists():
        return False
    try:
        connection = rig.stock_duckdb(store)
        [(total, distinct)] = connection.sql(
            "SELECT count(*), count(DISTINCT hash) FROM transactions"
        ).fetchall()
        connection.execute(
            "SELECT max(hash) FROM read_parquet(?)", [f"{store.path}/cold/transactions/*/*.parquet"]
        )
    except duckdb.IOException as error:
        if "No files found" in str(error) or "No such file" in str(error):
            return False
        raise
    assert total == distinct
    return True


def test_a_read_in_progress_outlives_its_files(store, driver):
    driver.feed(*(rig.block(height) for height in range(1, 4)))
    driver.compact()
    driver.feed(rig.block(4))
    connection, scan = store.connect(), store.scan(0, ["hash"])
    driver.feed(rig.block(100))
    assert driver.prune(0) == 8
    assert connection.sql("SELECT count(hash) FROM transactions").fetchall() == [(8,)]
    assert sum(table.num_rows for table in scan) == 8


def test_a_reader_that_loses_a_file_tries_the_new_manifest(store, driver, monkeypatch):
    driver.feed(rig.block(1))
    reader, original = rig.open_store(store.path), Shard.open

    def after_a_compaction(shard, *arguments):
        monkeypatch.setattr(Shard, "open", original)
        driver.compact()
        return original(shard, *arguments)

    monkeypatch.setattr(Shard, "open", after_a_compaction)
    assert rig.names(reader) == [("1a0", 1), ("1a1", 1)]
    assert store.status().shards[0].cold_rows == 2


def test_threads_that_share_a_file_object_keep_their_own_places(tmp_path):
    checksum = write_checked(Disk(), tmp_path / "file", [b"0123456789"])
    reader = CheckedReader(CheckedFile(tmp_path / "file", checksum))
    reader.seek(2)
    with ThreadPoolExecutor(1) as other:
        assert other.submit(lambda: (reader.seek(7), reader.read(2))).result() == (7, b"78")
    assert reader.read(3) == b"234"


def test_many_duckdb_threads_read_one_file_rightly(store, driver, monkeypatch):
    monkeypatch.setitem(cold.GROUP_ROWS, "transactions", 8)
    driver.feed(rig.block(1, [f"t{n}" for n in range(800)], logs=0))
    query = "SELECT hash, input, score FROM transactions ORDER BY hash"
    expected = rig.rows(store, query)
    driver.compact()
    seek = CheckedReader.seek

    def seek_and_yield(reader, *arguments):
        position = seek(reader, *arguments)
        time.sleep(0.0002)
        return position

    monkeypatch.setattr(CheckedReader, "seek", seek_and_yield)
    connection = store.connect()
    connection.execute("SET threads = 8")
    assert connection.sql(query).fetchall() == expected
