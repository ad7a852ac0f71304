import pytest

from pipeline.evm.transaction import unpack
from tests.storage import rig
from tests.storage.rig import Driver, block, calls_of, digest, token, traced

TIERS = pytest.mark.parametrize("settle", [Driver.save, Driver.compact], ids=["warm", "cold"])


def stored(store, table, *columns):
    tables = (rows for each in store.snapshots() for rows in each.read(table, columns))
    return sorted(tuple(row.values()) for rows in tables for row in rows.to_pylist())


@TIERS
def test_a_later_trace_completes_the_row_and_a_poorer_repeat_loses_nothing(tmp_path, settle):
    store = rig.open_store(tmp_path)
    with Driver(store) as driver:
        driver.feed(block(1), traced(block(2), 2))
        scores = rig.scanned(store, "hash", "score")
        settle(driver)
        assert driver.feed(traced(block(1, logs=None))).superseded == 2
        settle(driver)
        assert driver.feed(block(1), traced(block(1))).repeated == 4
        driver.feed(block(3))
    found = unpack(store.find([digest(name) for name in ("2a1", "3a0", "1a0")]))
    assert [each.calls for each in found] == [
        calls_of(digest("2a1"), 2),
        [],
        calls_of(digest("1a0"), 3),
    ]
    assert [len(each.logs) for each in found] == [1, 1, 1]
    assert set(scores) < set(rig.scanned(store, "hash", "score"))
    assert store.verify() == []


@TIERS
def test_the_latest_word_on_a_token_wins(tmp_path, settle):
    store = rig.open_store(tmp_path, shards=2, spread=2)
    with Driver(store) as driver:
        driver.feed(token("a", "A"), token("b", "B"), token("a", "other", chain=10))
        for symbols in (["A2"], ["A3", "A"]):
            settle(driver)
            driver.feed(*(token("a", symbol) for symbol in symbols))
        commits = [each.head.next_frame for each in store.snapshots()]
        driver.feed(token("a", "A"))
        assert commits == [each.head.next_frame for each in store.snapshots()]
        settle(driver)
    assert stored(store, "tokens", "chain_id", "symbol") == [(1, "A"), (1, "B"), (10, "other")]
    assert sorted(each.symbol for each in store.tokens(1).values()) == ["A", "B"]
    asked = [digest("a")[:42].upper(), digest("unknown")[:42]]
    assert [each.symbol for each in store.tokens(10, asked).values()] == ["other"]
    assert store.verify() == []
