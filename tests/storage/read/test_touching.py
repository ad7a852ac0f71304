import random
from itertools import product

import numpy as np
import pyarrow as pa
import pytest

from pipeline.query.sieve import Wanted
from storage.files import cold, copies, policy, terms
from storage.read import touching
from tests.storage.rig import START, Driver, block, decode, digest, open_store, stored, traced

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


class OneIn(Wanted):
    """Stands in for a kind, which both a row and its file's index tell."""

    def __init__(self, step, groups):
        super().__init__((), None, groups)
        self.step = step

    def in_file(self, file, selection):
        seqs = file.collect("transactions", [], selection)["seq"].to_numpy()
        return seqs[seqs % self.step == 0]

    def passes(self, rows):
        return rows["seq"].to_numpy() % self.step == 0


def test_a_ranking_by_address_agrees_with_a_scan(tmp_path, monkeypatch):
    for name, value in {"LARGE_ROWS": 0, "LOOSE_PARTS": 1, "PAGE_PARTS": 3}.items():
        monkeypatch.setattr(policy, name, value)
    sizes = {"_WHOLE_ONE_IN": 4, "_FURTHER_ONE_IN": 2, "_FEWEST_ROWS": 2, "_FEWEST_FURTHER": 7}
    for name, value in (sizes | {"_MOST_ROWS": 5}).items():
        monkeypatch.setattr(copies, name, value)
    with Driver(store := open_store(tmp_path, shards=2, spread=2)) as driver:
        for height in range(1, 48):
            driver.feed(busy_block(height), busy_block(height, chain=10))
            if height % 5 == 0:
                driver.compact()
        driver.feed(busy_block(7, fork="b"))
    assert all(each.catalog.pages and each.head.segments for each in store.snapshots())
    columns = ["score", "hash", "chain_id", "block_number", *terms.ADDRESS_COLUMNS["transactions"]]
    rows = sorted(
        stored(store, "transactions", *columns, "shard", "seq"), key=lambda r: (-r[0], r[-2:])
    )
    logs = (
        t
        for s in store.snapshots()
        for t in s.read("logs", ["tx_hash", *terms.ADDRESS_COLUMNS["logs"]])
    )
    named = {row[1]: set(row[4:7]) for row in rows}
    for tx_hash, *texts in (row.values() for rows in logs for row in rows.to_pylist()):
        named[tx_hash] |= {"0x" + text[-40:] for text in texts if text}
    a, b, c = ADDRESSES[:3]
    asked = (1, [[a]]), (2, [[b, c]]), (1, [[a, b], [c]]), (3, [])
    recent = {"chain_id": 10, "since": {10: START + 12 * 22}}
    for few_spans, (step, groups), options in product((0, 99), asked, ({}, recent)):
        monkeypatch.setattr(touching, "_FEW_SPANS", few_spans)
        expected = [
            row[1]
            for row in rows
            if row[-1] % step == 0
            and all(named[row[1]].intersection(group) for group in groups)
            and (not options or (row[2] == 10 and row[3] >= 22))
        ]
        assert expected
        for count in (1, 6, 999):
            best = store.best(count, ["hash"], sieves=[OneIn(step, groups)], **options)
            assert best["hash"].to_pylist() == expected[:count]


def test_an_index_made_ahead_of_the_scores_has_the_same_postings(tmp_path, monkeypatch):
    keys, found = np.append(terms.address_keys(ADDRESSES), terms.kind_keys(["swap"])), []
    for rows in (1, 10_000):
        monkeypatch.setattr("storage.write.writer._PACK_AHEAD_ROWS", rows)
        store = open_store(tmp_path / str(rows))
        with Driver(store) as driver:
            for height in (1, 2):
                admission = driver.writer.admit(decode([busy_block(height)]))
                kinds = pa.table({"kind": ["swap", None, "swap"]})
                driver.commit(0, admission, attached={"transactions": kinds})
        [shard] = store.open_shards()
        found.append(sorted(zip(*touching.postings(shard.snapshot(), keys), strict=True)))
    ahead, at_once = found
    assert ahead == at_once
    assert [seq for key, seq in ahead if key == keys[-1]] == [0, 2, 3, 5]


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
