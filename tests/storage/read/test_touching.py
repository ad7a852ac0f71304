import random

import numpy as np
import pyarrow as pa
import pytest

from storage.files import cold, terms
from tests.storage.rig import START, Driver, block, digest, open_store, traced

ADDRESSES = [digest(n)[:42] for n in range(30)]


def busy_block(height, chain=1, fork="a"):
    """Each address turns up now and then, in any of its places."""
    pick = random.Random(f"{height} {chain} {fork}").choice
    record = block(height, [f"{chain} {height}{fork}{n}" for n in range(3)], chain=chain, fork=fork)
    for mined, receipt in zip(record["block"]["transactions"], record["receipts"], strict=True):
        mined["from"], mined["to"] = pick(ADDRESSES), pick([*ADDRESSES, *[None] * 9])
        receipt["contractAddress"] = None if mined["to"] else pick(ADDRESSES)
        topics = [digest("event"), *("0x" + pick(ADDRESSES)[2:].zfill(64) for _ in range(3))]
        receipt["logs"] = [
            {"address": pick(ADDRESSES), "topics": topics[: pick(range(5))], "data": "0x"}
        ]
    if height % 2:
        record = traced(record, 1)
        for root in record["traces"]:
            root["calls"] = [{"type": "CALL", "from": pick(ADDRESSES), "to": pick(ADDRESSES)}]
    return record


def fill(driver):
    for height in [*range(20, 40), *range(1, 20)]:  # history arrives late
        driver.feed(busy_block(height), busy_block(height, chain=10))
        if height == 30:
            driver.compact()
    driver.feed(busy_block(25, fork="b"))
    driver.maintain()


def by_sql(store, address, where="true", order=""):
    topics = ", ".join(f"'0x' || right(topic{n}, 40)" for n in (1, 2, 3))
    query = f"""SELECT hash FROM transactions WHERE {where} AND (
        $1 IN (from_address, to_address, contract_address)
        OR hash IN (SELECT tx_hash FROM logs WHERE $1 IN (address, {topics}))
        OR hash IN (SELECT tx_hash FROM calls WHERE $1 IN (from_address, to_address)))
        ORDER BY chain_id, block_number {order}, tx_index {order}"""
    return [row[0] for row in store.sql(query, [address]).rows]


def hashes(store, *addresses, **options):
    return store.touching(addresses, columns=["hash"], **options).transactions["hash"].to_pylist()


@pytest.mark.parametrize("indexed", [True, False])
def test_touching_agrees_with_sql(tmp_path, monkeypatch, indexed):
    if not indexed:
        monkeypatch.setattr(cold, "INDEXES", {})
    store = open_store(tmp_path, shards=2, spread=2)
    with Driver(store) as driver:
        fill(driver)
        if not indexed:
            driver.writer.compactor.rebuild_keys()
            driver.writers[1].compactor.rebuild_keys()
    if not indexed:
        monkeypatch.setattr(terms, "NAME", "one that no frame has")
    for address in ADDRESSES[:3]:
        every = by_sql(store, address)
        assert 20 < len(every) < 100
        assert hashes(store, address.upper().replace("X", "x")) == every
        assert hashes(store, address, limit=4) == every[:4]
        newest = by_sql(store, address, "chain_id = 10 AND block_number < 29", "DESC")[:5]
        options = {"chain_id": 10, "newest_first": True, "limit": 5}
        assert hashes(store, address, blocks=(0, 28), **options) == newest
        assert hashes(store, address, times=(0, START + 12 * 28), **options) == newest
    assert len(hashes(store, *ADDRESSES)) == 2 * 39 * 3
    assert hashes(store, digest("nobody")[:42], "no address") == []


def test_rows_come_whole_in_the_order_asked(store, driver, settle):
    driver.feed(*map(busy_block, range(1, 9)))
    settle()
    found = store.touching(ADDRESSES[:2], newest_first=True, limit=6)
    same = store.find(hashes(store, *ADDRESSES[:2], newest_first=True)[:6])
    assert len(found.transactions) == 6
    assert [found.transactions, *found.children] == [same.transactions, *same.children]


def test_a_missing_store_has_no_rows(store):
    assert hashes(store, ADDRESSES[0]) == []


@pytest.mark.parametrize("asked", [1, 8, 500])
def test_an_index_of_many_runs_and_fences(monkeypatch, asked):
    monkeypatch.setattr(terms, "_RUN_POSTINGS", 4000)
    senders = [digest(n % 2500)[:42] for n in range(9000)]
    seqs = np.arange(9000) * 2**20  # further apart than a posting can count
    rows, builder = (
        pa.table({"from_address": senders, "seq": seqs}),
        terms.TermIndexBuilder("calls"),
    )
    for start in range(0, 9000, 3000):
        builder.offer(rows[start : start + 3000])
    data = memoryview(builder.encode())
    keys = np.unique(terms.address_keys(senders[:asked], ["calls"]))
    _, found = terms.joined(terms.search(terms.in_memory(data), 0, len(data), keys))
    assert sorted(found) == seqs[np.arange(9000) % 2500 < asked].tolist()
