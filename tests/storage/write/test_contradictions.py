"""A record may say more or less than the stored row, but not something else."""

import random

import pytest

from storage import Counts
from tests.storage import rig
from tests.storage.rig import Driver, block, digest, loose, retract, scanned, stored

LIES = {
    "from_address": ("transaction", "from", digest("other")[:42]),
    "to_address": ("transaction", "to", digest("other")[:42]),
    "value": ("transaction", "value", hex(5000 * 10**18)),
    "nonce": ("transaction", "nonce", "0x9"),
    "input": ("transaction", "input", "0x"),
    "status": ("receipt", "status", "0x0"),
    "gas_used": ("receipt", "gasUsed", "0x1"),
    "logs": ("receipt", "logs", [rig.log(digest("other"))] * 3),
}


def lie(name, about, **options):
    """It is richer too, so that it would be stored if it were believed."""
    record, (part, key, value) = loose(name, 1, logs=3, **options), LIES[about]
    record[part][key] = value
    record["transaction"]["gas"] = "0x7"
    return record


@pytest.mark.parametrize("about", LIES)
def test_a_contradiction_is_rejected_by_name(store, driver, settle, about):
    driver.feed(block(1, ["x"], logs=2))
    settle()
    columns = ("seq", "value", "gas", "log_count")
    before = scanned(store, *columns)
    assert driver.feed(lie("x", about)) == Counts(rejected=1)
    [(cause, excerpt)] = stored(store, "rejects", "cause", "excerpt")
    assert (f"its {about} " in cause, excerpt) == (True, digest("x"))
    assert scanned(store, *columns) == before


def test_a_contradiction_that_brings_nothing_new_is_rejected_too(driver):
    other = loose("x", 1)
    other["receipt"]["logs"][0]["data"] = "0x01"
    assert driver.feed(loose("x", 1), other, loose("y", 1)) == Counts(new=2, rejected=1)


def test_a_block_keeps_its_other_transactions_even_in_a_reorg(store, driver):
    driver.feed(block(1, ["x"]), block(2, ["gone"]))
    rival = block(2, ["x", "y"], fork="b")
    rival["block"]["transactions"][0]["value"] = "0x5"
    assert driver.feed(rival) == Counts(new=1, orphaned=1, blocks=1, rejected=1)
    assert rig.names(store) == [("x", 1), ("y", 2)]
    assert stored(store, "blocks", "block_number", "transaction_count") == [(1, 1), (2, 2)]


def test_a_reorg_may_change_an_outcome(store, driver):
    driver.feed(block(1, ["x"]), failed(block(1, ["x"], fork="b", logs=0)))
    assert (scanned(store, "status"), stored(store, "rejects", "cause")) == ([(0,)], [])


@pytest.mark.parametrize("order", [1, -1])
def test_the_price_paid_outranks_the_cap(store, driver, order):
    capped, paid = rig.traced(loose("x", 1, logs=None)), loose("x", 1)
    capped["transaction"]["gasPrice"], paid["receipt"]["effectiveGasPrice"] = "0x9", "0x4"
    assert driver.feed(*[capped, paid][::order]).rejected == 0
    assert scanned(store, "gas_price", "call_count") == [("4", 3)]


def failed(record):
    record["receipts"][0]["status"] = "0x0"
    return record


@pytest.mark.parametrize("spread", [1, 2])
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("again", [failed(block(2, ["x"], logs=0)), block(2, ["x"], logs=None)])
def test_one_hash_in_two_blocks_keeps_its_logs(tmp_path, caplog, spread, order, again):
    store = rig.open_store(tmp_path, shards=spread, spread=spread)
    with Driver(store) as driver:
        for record in [block(1, ["x"]), again][::order]:
            driver.feed(record)
        assert stored(store, "logs", "block_number") == scanned(store, "block_number") == [(1,)]
        assert f"{digest('x')} is in blocks 1 and 2; it is shown once, in block 1" in caplog.text
        driver.feed(block(1, [], fork="b"))
        assert scanned(store, "block_number") == [(2,)]
        driver.feed(retract(0))
    assert (scanned(store, "hash"), store.verify()) == ([], [])


@pytest.mark.parametrize("seed", range(12))
def test_no_order_of_rich_poor_and_contradicting_records_corrupts_a_row(tmp_path, seed):
    """Each lie comes after some record that knows better: the first word on a fact stands."""
    chance = random.Random(seed)
    honest = [block(1, ["x", "y"], logs=2), block(1, ["x", "y"], logs=None)]
    for name in "xy":
        honest += [loose(name, 1, logs=logs) for logs in (None, 1, 2)]
        honest += [rig.traced(loose(name, 1, fork="a", logs=None))]
    for record in honest[-4:]:
        record["transaction"]["transactionIndex"] = "0x1"
    records = chance.sample(honest, len(honest))
    for name, about in [(name, about) for name in "xy" for about in LIES]:
        known = (
            rig.receipt(name, 1)["logs"][0]["topics"][0]
            if LIES[about][0] == "receipt"
            else digest(name)
        )
        first = next(n for n, each in enumerate(records) if each in honest and known in str(each))
        records.insert(chance.randint(first + 1, len(records)), lie(name, about))

    def outcome(folder, records, size):
        store, batch = rig.open_store(tmp_path / folder), rig.decode(records)
        with Driver(store) as driver:
            for start in range(0, len(records), size):
                driver.feed_batch(batch.slice(start, start + size))
        columns = batch.transactions.schema.names
        rows = scanned(store, "hash", *columns), stored(store, "logs", "tx_hash", "topic0")
        return rows, len(stored(store, "rejects", "cause"))

    truth, _ = outcome("honest", honest, 1)
    assert outcome("mixed", records, chance.choice([1, 3, 99])) == (truth, 2 * len(LIES))


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize(
    ("key", "name"),
    [("timestamp", "timestamp"), ("parentHash", "parent_hash"), ("gasUsed", "gas_used")],
)
def test_a_contradicting_header_is_rejected_and_adds_nothing(store, driver, together, key, name):
    facts = {"parentHash": digest("parent"), "gasUsed": "0x5"}
    other = {key: digest("other") if key == "parentHash" else "0x7", "gasLimit": "0x9"}
    records = [block(1, **facts), block(1, **facts | other), block(1, **facts), block(2)]
    for group in [records] if together else zip(records):
        driver.feed(*group)
    [(cause, excerpt)] = stored(store, "rejects", "cause", "excerpt")
    assert (f"its {name} is" in cause, excerpt) == (True, rig.block_hash(1))
    headers = stored(store, "blocks", "block_number", "gas_used", "gas_limit")
    assert headers == [(1, 5, None), (2, None, None)]
    assert (len(scanned(store, "hash")), store.verify()) == (4, [])
