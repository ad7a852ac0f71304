import pyarrow as pa
import pytest

from pipeline.evm.transaction import unpack
from storage import Token
from storage.files.tokens import put_token
from tests.storage import rig
from tests.storage.rig import Driver, block, digest, stored, token, traced

TIERS = pytest.mark.parametrize("settle", [Driver.save, Driver.compact], ids=["warm", "cold"])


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
    callee, first, last = (digest(name)[:42] for name in ("callee", "2a1", "1a0"))
    assert [[(call["depth"], call["to_address"]) for call in each.calls] for each in found] == [
        [(0, callee), (1, first)],
        [],
        [(0, callee), (1, last), (2, last)],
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


@TIERS
def test_calls_go_with_their_transactions_and_tokens_stay(tmp_path, settle):
    store = rig.open_store(tmp_path, shards=2, spread=2)
    with Driver(store) as driver:
        driver.feed(token("a", "A"), traced(block(1, ["old", "alerted!"]), 1))
        driver.feed(traced(block(50, ["orphan"])), traced(block(51, ["moved"])))
        settle(driver)
        driver.feed(block(50, [], fork="b"), traced(block(52, ["moved"]), 2))
        driver.prune(60)
    expected = [(digest("alerted!"), 1), *[(digest("moved"), 52)] * 2]
    assert stored(store, "calls", "tx_hash", "block_number") == sorted(expected)
    assert stored(store, "tokens", "symbol") == [("A",)]
    assert store.verify() == []


def test_a_store_without_traces_has_no_files_of_calls(store, driver):
    driver.feed(block(1))
    [snapshot] = store.snapshots()
    assert "calls" not in snapshot.frames(snapshot.head.segments[0])[0].header.sections
    driver.compact()
    assert not list(store.path.rglob("calls"))


def test_verify_finds_a_token_that_differs_from_its_row(store, driver):
    driver.feed(token("a", "A"))
    with driver.writer._manifest.edit() as edit:
        put_token(edit.entries, 1, 0, Token(digest("a")[:42], "B", 18))
    [problem] = store.verify()
    assert f"token {digest('a')[:42]} differs" in problem.problem


@TIERS
def test_columns_are_attached_to_rows_and_logs_at_the_commit(store, driver, settle):
    admission = driver.writer.admit(rig.decode([block(1)]))
    with pytest.raises(ValueError, match="need 2 rows"):
        driver.commit(0, admission, attached={"logs": pa.table({"log_index": [7]})})
    attached = {"transactions": {"mint": ["5", None]}, "logs": {"log_index": [7, 8]}}
    driver.commit(0, admission, attached={name: pa.table(each) for name, each in attached.items()})
    [logged] = driver.writer.since_checkpoint()
    assert logged.logs["log_index"].to_pylist() == [7, 8]
    settle(driver)
    found = unpack(store.find([digest("1a0"), digest("1a1")]))
    assert [(one.row["mint"], one.logs[0]["log_index"]) for one in found] == [("5", 7), (None, 8)]
    assert stored(store, "logs", "topic0") == sorted((digest(f"1a{n} 0"),) for n in (0, 1))
