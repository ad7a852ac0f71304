import random
import shutil

import pytest

from storage import Gap
from storage.files import warm
from storage.types.entries import LabelEntry, UnlabelEntry
from tests.storage import rig
from tests.storage.rig import Driver, block, digest, log, loose, rows

TRANSFER = "0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"
LARGEST = 2**256 - 1


def word(number):
    return f"0x{number:064x}"


def test_views_have_the_same_types_empty_warm_and_cold(store):
    schema = store.schema()
    assert len(schema) == 10
    assert schema["transactions"]["value"] == schema["token_transfers"]["value"] == "BIGNUM"

    def described():
        columns = store.connect().sql(
            "SELECT table_name, column_name, data_type FROM duckdb_columns()"
        )
        found = columns.fetchall()
        return {
            view: {name: kind for table, name, kind in found if table == view} for view in schema
        }

    assert all(rows(store, f"FROM {view}") == [] for view in schema)
    with Driver(store) as driver:
        driver.feed(*rig.history(6))
        assert described() == schema
        driver.compact()
        assert described() == schema


def test_a_transaction_reads_as_it_was_written(store, driver, settle):
    record = block(1, ["x", "creation", "plain"], logs=0)
    call, creation, plain = record["block"]["transactions"]
    call.update(value=hex(LARGEST), nonce=hex(2**64 - 1))
    creation.update(to=None, value=hex(9))
    plain.update(input="0x", value=hex(15 * 10**17))
    driver.feed(record)
    settle()
    query = "SELECT value, nonce, selector, block_time, value_eth FROM transactions ORDER BY value"
    assert rows(store, query) == [
        ("9", 1, None, "2023-11-14T22:13:32Z", 9e-18),
        ("1500000000000000000", 1, None, "2023-11-14T22:13:32Z", 1.5),
        (str(LARGEST), 2**64 - 1, "0xa9059cbb", "2023-11-14T22:13:32Z", LARGEST / 1e18),
    ]
    total = "SELECT transaction_count, value, gas_used FROM protocol_blocks WHERE protocol = 'dex'"
    assert rows(store, total) == [(3, str(LARGEST + 9 + 15 * 10**17), 63_000)]


def test_the_largest_numbers_survive_every_view(store, driver, settle):
    top = 2**62
    far = {"timestamp": hex(253_402_300_799), "chain": top}
    assert driver.feed(block(top, ["x!"], **far), block(0, ["y"], **far)).new == 2
    settle()
    assert rows(store, "SELECT max(block_time) FROM blocks") == [("9999-12-31T23:59:59Z",)]
    assert rows(store, "SELECT chain_id, last_block FROM gaps") == [(top, top - 1)]
    assert driver.feed(rig.retract(top, top)).orphaned == 0
    assert (driver.prune(0), store.verify()) == (0, [])
    assert driver.feed(rig.retract(0, top)).orphaned == 1


def test_token_amounts_are_exact(store, driver, settle):
    chance = random.Random(5)
    amounts = [0, 1, 2**64 - 1, 2**64, 10**18, 10**36, 2**128, 2**192 - 1, LARGEST]
    amounts += [chance.getrandbits(bits) for bits in range(8, 257, 4)]
    parties = (TRANSFER, word(0xA), word(0xB))
    logs = [log(*parties, data=word(amount)) for amount in amounts]
    logs += [log(*parties, word(LARGEST - 1)), log(*parties), log(TRANSFER, data=word(1))]
    driver.feed(loose("x", 1, logs=logs))
    settle()
    found = rows(store, "SELECT standard, value, token_id FROM token_transfers")
    assert found == [*(("erc20", str(n), None) for n in amounts), ("erc721", "1", str(LARGEST - 1))]
    parties = rows(store, "SELECT DISTINCT from_address, to_address FROM token_transfers")
    assert parties == [(f"0x{0xA:040x}", f"0x{0xB:040x}")]


@pytest.mark.parametrize(
    "condition",
    [
        f"tx_hash = '{digest('3a0')}'",
        f"topic0 = '{digest('3a0 1')}'",
        "block_number BETWEEN 2 AND 3 AND tx_index <> 0",
        "block_number IN (1, 4) OR topic1 IS NOT NULL",
        "block_time > TIMESTAMP '2023-11-14 22:13:50' AND topic0 > '0x8'",
    ],
)
def test_filters_on_the_warm_tier_agree_with_the_cold(store, driver, condition):
    for height in range(1, 5):
        driver.feed(block(height, logs=2))
    query = f"FROM logs WHERE {condition} ORDER BY ALL"
    found = rows(store, query)
    driver.compact()
    assert 0 < len(found) < 16
    assert found == rows(store, query)


def test_sql_decompresses_only_what_it_needs(store, driver, monkeypatch):
    for height in range(1, 5):
        driver.feed(block(height))
    read, original = [], warm.Frame.read

    def noting(frame, table, columns):
        read.append((table, frame.header.number, "input" in columns))
        return original(frame, table, columns)

    monkeypatch.setattr(warm.Frame, "read", noting)
    assert rows(store, "SELECT count(score) FROM transactions") == [(8,)]
    assert sorted(read) == [("transactions", frame, False) for frame in range(4)]
    assert len(rows(store, "FROM transactions WHERE hash = ?", digest("3a0"))) == 1
    assert [frame for _, frame, bulky in read if bulky] == [2]


def test_signal_columns_may_come_and_go(store, driver):
    driver.feed(block(1, ["x"]))
    driver.compact()
    admission = driver.writer.admit(rig.decode([block(2, ["y"])]))
    scores = store.fetch(0, [0], ["protocol", "score", "rarity", "alert"])
    scores = scores.append_column('signal_odd "name"', [[0.5]])
    driver.writer.commit(admission, rig.fingerprints(admission.rows), scores)
    for _ in ("warm", "cold"):
        found = store.query("SELECT COLUMNS('^signal_') FROM transactions ORDER BY seq")
        assert found.to_pydict() == {"signal_order": [0, None], 'signal_odd "name"': [None, 0.5]}
        driver.compact()
    assert "signal_order" not in store.sql("FROM transactions").columns


def test_labels_are_text_and_can_be_taken_back(store):
    for label in ("o'brien\"; DROP VIEW labels; --", "wrong"):
        store.journal.append(LabelEntry(1, digest("x"), label))
    store.journal.append(UnlabelEntry(1, digest("x"), "wrong"))
    label = "o'brien\"; DROP VIEW labels; --"
    assert rows(store, "SELECT label, mute FROM labels") == [(label, False)]
    assert rows(store, "SELECT hash FROM labels WHERE label = ?", "' OR '' = '") == []


def test_gaps_show_holes_with_their_causes_until_they_are_filled(tmp_path):
    store = rig.open_store(tmp_path, spread=2)

    def gaps():
        return [(gap.first_block, gap.last_block, gap.cause) for gap in store.gaps(1)]

    with Driver(store) as driver:
        driver.feed(block(9), block(1), block(2), loose("x", 4), block(5, chain=10))
        assert gaps() == [(3, 8, "not ingested")]
        store.record_gap(Gap(chain_id=1, first_block=5, last_block=6, cause="null from the node"))
        store.record_gap(Gap(chain_id=1, first_block=11, cause="timed out"))
        store.record_gap(Gap(chain_id=1, first_block=11, cause="no receipts"))
        store.record_gap(Gap(cause="retention cut offsets 0 to 9"))
        assert gaps() == [
            (3, 4, "not ingested"),
            (5, 6, "null from the node"),
            (7, 8, "not ingested"),
            (11, 11, "no receipts"),
        ]
        driver.feed(*(block(height) for height in (3, 4, 5, 7, 8, 10, 11)))
    assert store.gaps() == [
        Gap(chain_id=1, first_block=6, last_block=6, cause="null from the node"),
        Gap(cause="retention cut offsets 0 to 9"),
    ]


def test_stock_duckdb_sees_the_cold_tier_exactly(tmp_path):
    store = rig.open_store(tmp_path / "it's [a] st*re=1", shards=2)
    with Driver(store) as driver:
        assert rig.stock_duckdb(store).sql("FROM token_transfers").fetchall() == []
        driver.feed(*(block(height) for height in range(40)), block(1, chain=10), {"junk": 1})
        driver.compact()
        driver.feed(*(block(height, [], fork="b") for height in range(0, 40, 2)))
    stock = rig.stock_duckdb(store)
    for view in ("transactions", "logs", "protocol_blocks", "rejects"):
        query = f"SELECT {view}::VARCHAR FROM {view} ORDER BY ALL"
        assert stock.sql(query).fetchall() == rows(store, query) != []
    assert stock.sql("SELECT count(*) FROM blocks").fetchall() == [(21,)]

    moved = rig.open_store(shutil.move(store.path, tmp_path / "moved"))
    assert moved.verify() == []
    stock.execute("SET VARIABLE golem_cold = ?", [str(moved.path / "cold")])
    assert stock.sql("SELECT count(*) FROM transactions").fetchall() == [(42,)]
    moved.writer(0).close()
    assert rig.stock_duckdb(moved).sql("SELECT count(*) FROM transactions").fetchall() == [(42,)]


def test_a_failed_transaction_adds_no_value_to_its_protocol(store, driver):
    record = block(1, ["x", "y!"])
    record["receipts"][1]["status"] = "0x0"
    driver.feed(record)
    assert rows(store, "SELECT value, value_eth FROM protocol_blocks") == [("1", 1e-18)]


def test_a_fee_is_exact_or_null(store, driver, settle):
    cases = [
        (1, {"effectiveGasPrice": hex(10**18 - 1)}, {}, 21_000 * (10**18 - 1)),
        (1, {"effectiveGasPrice": hex(LARGEST)}, {}, 21_000 * LARGEST),
        (10, {"effectiveGasPrice": "0x2", "l1Fee": "0x5"}, {}, 42_005),
        (10, {"effectiveGasPrice": "0x2"}, {}, None),
        (1, {"effectiveGasPrice": "0x2"}, {"type": "0x3"}, None),
        (1, {}, {}, None),
    ]
    for height, (chain, receipt, transaction, _) in enumerate(cases):
        record = loose(str(height), height, chain=chain)
        record["receipt"] |= receipt
        record["transaction"] |= transaction
        driver.feed(record)
    settle()
    found = rows(store, "SELECT fee, traced FROM transactions ORDER BY block_number")
    assert found == [(fee and str(fee), False) for *_, fee in cases]
