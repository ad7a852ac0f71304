import numpy as np
import pytest
from hypothesis import given, settings

from storage import Batch, Counts
from storage.files import keys
from tests.storage import rig
from tests.storage.rig import Driver, block, digest, loose, names, rows, scanned
from tests.storage.strategies import record_lists


def test_a_new_batch_is_admitted_whole_and_uncopied(driver):
    batch = rig.decode([block(1), block(2), loose("x", 3)])
    admission = driver.writer.admit(batch)
    assert admission.rows is batch
    assert (admission.consumed, admission.fresh.tolist()) == (3, [True] * 5)
    assert admission.counts == Counts(new=5, blocks=2)


def test_the_same_records_again_write_nothing(store, driver, settle):
    records = [block(1), block(2, []), loose("x", 3), {"junk": 1}]
    records.append({"chain_id": 1, "timestamp": 5, "signals": {"volatility": "high"}})
    driver.feed(*records)
    settle()
    before = store.status()
    assert driver.writer.admit(rig.decode(records)).rows.records.num_rows == 0
    assert driver.feed(*records) == Counts(repeated=3, rejected=1)
    assert store.status() == before
    assert rows(store, "SELECT source, line FROM rejects") == [("test", 4)]


def test_doubled_records_take_one_commit(store, driver):
    once = [*(block(height) for height in range(20)), *(loose(f"x{n}", 30) for n in range(20))]
    counts = driver.feed(*(record for record in once for _ in range(2)))
    assert (counts, driver.commits) == (Counts(new=60, repeated=60, blocks=20), 1)
    assert len(names(store)) == 60


def test_one_hash_on_two_chains_is_two_transactions(store, driver):
    assert driver.feed(loose("x", 1), loose("x", 1, chain=10)).new == 2
    assert store.find([digest("x")]).transactions["chain_id"].to_pylist() == [1, 10]
    assert store.find([digest("x")], chain_id=10).transactions["chain_id"].to_pylist() == [10]


def test_colliding_keys_lose_nothing(store, driver, settle, monkeypatch):
    monkeypatch.setattr(keys, "_LANES", np.zeros(8, np.uint64))
    assert driver.feed(block(1), block(2)).new == 4
    settle()
    assert driver.feed(block(2), block(3)) == Counts(new=2, repeated=2, blocks=1)
    assert store.find([digest("2a1")]).transactions["hash"].to_pylist() == [digest("2a1")]
    assert store.verify() == []


@pytest.mark.parametrize(("before", "after"), [(None, 2), (None, 0), (1, 3)])
def test_a_record_that_brings_logs_is_scored_again(store, driver, settle, before, after):
    driver.feed(loose("x", 1, logs=before))
    settle()
    assert driver.feed(loose("x", 1, logs=after)) == Counts(superseded=1)
    assert rows(store, "SELECT log_count, score FROM transactions") == [(after, rig.score_of(1))]
    assert rows(store, "SELECT count(*) FROM logs") == [(after,)]


def test_other_facts_are_merged_and_keep_the_scores(store, driver, settle):
    driver.feed(loose("first", 1), loose("x", 2, logs=2))
    settle()
    assert driver.feed(block(2, ["y", "x"], logs=None)) == Counts(new=1, superseded=1, blocks=1)
    found = store.find([digest("x")])
    row = found.transactions.to_pylist()[0]
    assert (row["block_hash"], row["status"], row["tx_index"]) == (rig.block_hash(2), 1, 1)
    assert (row["score"], row["signal_order"]) == (rig.score_of(1), 1)
    assert found.logs["topic0"].to_pylist() == [digest("x 0"), digest("x 1")]
    assert driver.learned == [3]


@pytest.mark.parametrize("poorer", [loose("x", 1), loose("x", 1, logs=None), loose("x", 2)])
def test_a_poorer_record_changes_nothing(store, driver, settle, poorer):
    driver.feed(block(1, ["x"], logs=2))
    settle()
    before = rig.contents(store)
    assert driver.feed(poorer) == Counts(repeated=1)
    assert rig.contents(store) == before


def test_a_richer_header_is_merged(store, driver, settle):
    driver.feed(block(1, gasLimit="0x10"))
    settle()
    assert driver.feed(block(1, parentHash=digest("parent"))) == Counts(repeated=2)
    header = rows(store, "SELECT gas_limit, parent_hash, transaction_count FROM blocks")
    assert header == [(16, digest("parent"), 2)]
    assert store.verify() == []


def test_a_loose_rival_cannot_replace_a_whole_block(store, driver):
    driver.feed(block(1))
    assert driver.feed(loose("x", 1, fork="b")) == Counts(rejected=1)
    assert names(store) == [("1a0", 1), ("1a1", 1)]
    [(cause, excerpt)] = rows(store, "SELECT cause, excerpt FROM rejects")
    assert rig.block_hash(1) in cause
    assert excerpt == digest("x")


def test_a_block_replaces_only_the_loose_rows_that_name_a_rival(store, driver):
    records = [loose("rival", 1, fork="b"), loose("unplaced", 1), block(1, ["x"])]
    driver.feed(*records)
    assert names(store) == [("unplaced", 1), ("x", 1)]
    assert driver.feed(*records) == Counts(repeated=3)


def test_a_stale_admission_is_refused(driver):
    admission = driver.writer.admit(rig.decode([block(1)]))
    driver.feed(block(1))
    with pytest.raises(ValueError, match="admit the batch again"):
        driver.commit(0, admission)


def test_missing_scores_are_refused_before_anything_is_written(store, driver):
    admission = driver.writer.admit(rig.decode([block(1)]))
    with pytest.raises(ValueError, match="need 2 rows"):
        driver.writer.commit(admission, rig.fingerprints(admission.rows), None)
    assert store.next_seq(0) == 0


def test_an_empty_batch_is_harmless(driver):
    admission = driver.writer.admit(Batch.empty())
    driver.writer.commit(admission, None, None, offsets={"file": 3})
    assert driver.writer.offsets() == {"file": 3}


@settings(max_examples=30)
@given(record_lists)
def test_the_outcome_does_not_depend_on_where_batches_end(tmp_path_factory, records):
    batch, outcomes = rig.decode(records), []
    for size in (1, len(records)):
        store = rig.open_store(tmp_path_factory.mktemp("store"))
        with Driver(store) as driver:
            cuts = range(0, len(records), size)
            counts = sum((driver.feed_batch(batch.slice(n, n + size)) for n in cuts), Counts())
            columns = ("seq", "hash", "block_hash", "log_count", "score")
            outcomes.append(
                (counts, scanned(store, *columns), store.heads(), driver.writer.outbox())
            )
    assert outcomes[0] == outcomes[1]
