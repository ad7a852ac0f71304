from contextlib import suppress

import pytest

from storage import Alert, Counts
from storage.files import alerts, faults
from storage.types.entries import LabelEntry
from storage.write import orphans
from tests.storage import rig
from tests.storage.rig import Driver, block, digest, loose, names, retract, rows


def sent(driver):
    return [(alert.hash, alert.withdrawn, alert.revision) for _, alert in driver.writer.outbox()]


@pytest.mark.parametrize("rival_tier", ["warm", "cold"])
def test_a_block_that_returns_is_as_it_was(store, driver, settle, rival_tier):
    first = block(2, ["x!", "both"])
    driver.feed(block(1), first, block(3))
    store.journal.append(LabelEntry(1, digest("x!"), "exploit"))
    settle()
    before = rig.contents(store)

    assert driver.feed(block(2, ["both", "y"], fork="b")) == Counts(new=2, orphaned=2, blocks=1)
    assert [name for name, height in names(store) if height == 2] == ["both", "y"]
    assert rows(store, "SELECT count(*) FROM logs WHERE block_number = 2") == [(2,)]
    assert store.block_hashes(1, 2, 2) == {2: rig.block_hash(2, "b")}
    assert rows(store, "SELECT hash, withdrawn FROM alerts") == [(digest("x!"), True)]
    assert store.find([digest("x!")]).transactions.num_rows == 0
    if rival_tier == "cold":
        driver.compact()

    driver.feed(first)
    assert rig.contents(store) == before
    assert driver.learned == [7]
    x = digest("x!")
    assert sent(driver) == [(x, False, 0), (x, True, 1), (x, False, 2)]
    assert rows(store, "SELECT label FROM labels JOIN transactions USING (hash)") == [("exploit",)]
    driver.compact()
    assert rig.contents(store) == before
    assert store.verify() == []


def test_a_reorg_to_a_shorter_chain_and_back(store, driver, settle):
    chain = [block(height) for height in (1, 2, 3)]
    driver.feed(*chain, loose("x", 4), block(3, chain=10))
    settle()
    before = rig.contents(store)
    assert driver.feed(retract(1)) == Counts(orphaned=5)
    assert names(store) == [("1a0", 1), ("1a1", 1), ("3a0", 3), ("3a1", 3)]
    head = store.heads()[1]
    assert (head.block_number, head.timestamp, head.blocks) == (1, rig.START + 12, 1)
    assert store.gaps() == []
    driver.feed(*chain, loose("x", 4))
    assert rig.contents(store) == before


def test_a_reorg_during_archiving_or_merging_is_not_undone(store, driver):
    driver.feed(block(1), block(2), block(3))
    driver.save()
    rivals = {
        "archive.files_written": block(1, fork="b"),
        "merge.files_written": block(2, fork="b"),
    }
    faults.arm(lambda point: point in rivals and driver.feed(rivals.pop(point)))
    try:
        driver.writer.compact()
    finally:
        faults.arm(None)
    assert not rivals
    assert [name for name, _ in names(store)] == ["1b0", "1b1", "2b0", "2b1", "3a0", "3a1"]
    assert store.verify() == []


def test_only_the_latest_orphans_keep_their_scores(driver, monkeypatch):
    monkeypatch.setattr(orphans, "MOST_ORPHANS", 2)
    driver.feed(block(1), block(2), retract(1), retract(0))
    assert driver.writer.admit(rig.decode([block(1), block(2)])).fresh.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("spread", [1, 2])
@pytest.mark.parametrize("heights", [(1, 2), (2, 1)])
def test_a_transaction_mined_again_shows_once(tmp_path, spread, heights):
    store, (old, new) = rig.open_store(tmp_path, spread=spread), heights
    with Driver(store) as driver:
        driver.feed(block(old, ["x"]))
        driver.feed(block(new, ["x"]))
        for _ in ("warm", "cold"):
            assert names(store) == [("x", new)]
            assert rows(store, "SELECT block_number FROM logs") == [(new,)]
            assert store.find([digest("x")]).transactions["block_number"].to_pylist() == [new]
            assert (store.heads()[1].transactions, store.best(5).num_rows) == (1, 1)
            assert store.verify() == []
            driver.compact()
        assert rig.stock_duckdb(store).sql("SELECT block_number FROM transactions").fetchall() == [
            (new,)
        ]
        driver.feed(block(new, [], fork="b"))
        assert names(store) == [("x", old)]


@pytest.mark.parametrize("crash", [False, True])
def test_two_shards_that_race_for_one_transaction_show_it_once(tmp_path, crash):
    store, rivals = rig.open_store(tmp_path, spread=2), [block(2, ["x"])]

    def interfere(point):
        if point == "commit.log_synced" and rivals:
            faults.arm(None)
            driver.feed(rivals.pop())
            faults.arm(interfere)
        if point == "commit.committed" and crash:
            raise InterruptedError

    with Driver(store) as driver, suppress(InterruptedError):
        faults.arm(interfere)
        try:
            driver.feed(block(1, ["x"]))
        finally:
            faults.arm(None)
    if crash:
        Driver(store).close()
    assert (store.heads()[1].blocks, len(names(store))) == (2, 1)


def test_an_alert_follows_its_transaction_to_another_block(store, driver):
    driver.feed(block(2, ["x!"]), block(1, ["x!"]), block(2, [], fork="b"))
    assert rows(store, "SELECT block_number, withdrawn FROM alerts") == [(1, False)]
    assert sent(driver) == [(digest("x!"), False, 0)]


@pytest.mark.parametrize("orphaned_first", [False, True])
def test_an_alert_mined_again_in_another_shard_ends_up_standing(tmp_path, orphaned_first):
    store, steps = rig.open_store(tmp_path, spread=2), [block(1, ["x!"]), block(2, [], fork="b")]
    with Driver(store) as driver:
        for record in [block(2, ["x!"]), *(reversed(steps) if orphaned_first else steps)]:
            driver.feed(record)
        sent = [(a.revision, a.withdrawn) for each in driver.writers for _, a in each.outbox()]
    assert sorted(sent) == [(0, False), (1, True), (2, False)][: 3 if orphaned_first else 1]
    assert rows(store, "SELECT block_number, withdrawn FROM alerts") == [(1, False)]


def test_the_outbox_is_bounded_and_outlives_the_writer(store, monkeypatch):
    monkeypatch.setattr(alerts, "OUTBOX_LIMIT", 3)
    drifts = [Alert(chain_id=1, kind="drift", block_number=n, reasons=("moved",)) for n in range(5)]
    with store.writer(0) as writer:
        assert writer.commit_state(alerts=drifts).alerts == tuple(drifts)
        assert writer.commit_state(alerts=drifts).alerts == ()
        writer.acknowledge(3)
    with store.writer(0) as writer:
        assert writer.outbox() == [(4, drifts[3]), (5, drifts[4])]
        assert writer.outbox(1) == [(4, drifts[3])]
        assert writer.outbox(after=4) == [(5, drifts[4])]
    [shard] = store.status().shards
    assert (shard.alerts, shard.outbox, shard.outbox_dropped) == (5, 2, 2)
    assert rows(store, "SELECT DISTINCT kind, hash, reasons FROM alerts") == [
        ("drift", None, ["moved"])
    ]
