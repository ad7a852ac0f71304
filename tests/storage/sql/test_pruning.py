"""SQL opens only the files that its filters allow, and gives the rows that it would otherwise."""

import pytest

from storage import QueryError
from storage.files import policy
from storage.sql import session, views
from tests.storage import rig
from tests.storage.read.test_catalog import watched
from tests.storage.rig import block, digest

A, B = digest("7a1"), digest("11a0")
RARE, OTHER = digest("rare")[:42], digest("other")[:42]
TIME = "TIMESTAMP '2023-11-14 22:14:44'"  # of block 7
JOIN = "logs l JOIN transactions t ON t.hash = l.tx_hash"


def padded(address):
    return "0x" + address[2:].zfill(64)


def with_rare_parties(record):
    record["block"]["transactions"][0] |= {"from": RARE, "to": OTHER}
    topics = [views._TRANSFER, padded(RARE), padded(OTHER)]
    record["receipts"][0]["logs"] = [{"address": RARE, "topics": topics, "data": padded("0x5")}]
    return record


# Each with its parameters, and the most Parquet files that it may read.
QUERIES = [
    ("FROM transactions WHERE hash = ?", [A], 1),
    ("FROM transactions WHERE hash = $h AND chain_id = 1", {"h": A}, 1),
    (f"FROM transactions WHERE hash IN ('{A}', '{B}', 'junk')", [], 2),
    (f"FROM transactions WHERE hash = '{A}' OR hash = '{digest('20a0')}';", [], 1),
    ("FROM logs WHERE tx_hash IN ?", [[A, B]], 2),
    (f"FROM {JOIN} WHERE t.hash = ?", [A], 2),
    (f"FROM {JOIN} AND t.block_number = l.block_number WHERE t.block_number = 7", [], 2),
    (f"FROM {JOIN} WHERE t.hash IN (?, ?)", [A, B], 4),
    (f"FROM {JOIN} WHERE t.block_number = 7", [], 2),
    ("FROM logs WHERE tx_hash IN (SELECT hash FROM transactions WHERE block_number = 7)", [], 13),
    ("FROM transactions t LEFT JOIN logs l ON hash = tx_hash WHERE t.block_number = 7", [], 2),
    ("FROM logs LEFT JOIN transactions t ON hash = tx_hash AND t.block_number = 7", [], 13),
    ("FROM transactions t RIGHT JOIN logs ON hash = tx_hash AND t.block_number = 7", [], 13),
    ("FROM logs ANTI JOIN transactions t ON hash = tx_hash AND t.block_number = 7", [], 13),
    ("FROM transactions WHERE from_address = ?", [RARE], 1),
    ("SELECT count(*) FROM transactions WHERE to_address IN (?, ?)", [OTHER, RARE], 2),
    ("FROM transactions WHERE from_address = $1 OR to_address = $1", [RARE], 1),
    (f"FROM transactions WHERE from_address = '{RARE}' OR nonce = 1", [], 12),
    (f"FROM transactions WHERE from_address <> '{RARE}'", [], 12),
    (f"FROM transactions WHERE from_address >= '{RARE}'", [], 12),
    ("FROM logs WHERE address = ?", [RARE], 1),
    ("FROM logs WHERE topic2 = ?", [padded(OTHER)], 1),
    (f"FROM {JOIN} WHERE t.from_address = ?", [RARE], 2),
    ("FROM token_transfers WHERE to_address = ? AND value > 0::BIGNUM", [OTHER], 2),
    (
        "SELECT (SELECT count(*) FROM logs), * FROM token_transfers WHERE to_address = ?",
        [OTHER],
        13,
    ),
    ("FROM logs WHERE block_number BETWEEN 3 AND 4", [], 2),
    ("FROM blocks WHERE block_number IN (5, 6)", [], 2),
    ("FROM protocol_blocks WHERE block_number = 5", [], 1),
    (f"FROM transactions WHERE block_time = {TIME}", [], 1),
    (f"FROM logs WHERE block_time > {TIME} - INTERVAL 500 MILLISECOND", [], 5),
    ("FROM logs WHERE block_number < 1 OR block_number > 10", [], 12),
    (f"FROM transactions WHERE hash <> '{A}' AND block_number NOT IN (3, 5)", [], 12),
    (f"FROM transactions WHERE hash > '{A}'", [], 12),
    (f"FROM transactions WHERE hash = '{A}' OR block_number = 2", [], 12),
    (f"FROM transactions WHERE hash = '{A}' OR hash LIKE '0x1%'", [], 12),
    ("FROM transactions WHERE block_number + 1 = 3 OR block_number % 5 = 0", [], 12),
    (f"SELECT (SELECT count(*) FROM logs), * FROM logs WHERE tx_hash = '{A}'", [], 12),
    (f"FROM logs WHERE tx_hash = '{A}' UNION FROM logs WHERE block_number = 2", [], 2),
    (f"FROM (SELECT topic0 AS tx_hash FROM logs) WHERE tx_hash = '{digest('7a1 0')}'", [], 12),
]


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    store = rig.open_store(tmp_path_factory.mktemp("many"))
    with pytest.MonkeyPatch.context() as patch, rig.Driver(store, warm_seconds=0) as driver:
        patch.setattr(policy, "parts_to_merge", lambda *_, **__: [])
        for height in range(12):
            driver.feed(with_rare_parties(block(height)) if height == 1 else block(height))
            driver.maintain()
        driver.feed(block(20), block(4, fork="b"), *(block(n) for n in range(21, 23)))
        for height in range(23, 28):
            driver.feed(with_rare_parties(block(height)) if height == 25 else block(height))
    return store


@pytest.mark.parametrize(("query", "params", "most"), QUERIES)
def test_pruning_changes_only_what_is_read(many, monkeypatch, query, params, most):
    reader, names = watched(many)
    rows = reader.sql(query, params).rows
    assert sum(name.suffix == ".parquet" for name in names) <= most
    monkeypatch.setattr(session, "FEW_FILES", 1000)
    assert rows
    assert sorted(rows, key=str) == sorted(many.sql(query, params).rows, key=str)


def test_a_wrong_query_keeps_its_own_message(many):
    with pytest.raises(QueryError, match="nonesuch") as refusal:
        many.sql("SELECT nonesuch FROM transactions")
    assert "EXPLAIN" not in str(refusal.value)
    assert many.sql("FROM transactions WHERE hash = 'junk'").rows == []
    assert many.query("SELECT seq FROM logs WHERE tx_hash = ?", [A])["seq"].to_pylist() == [15]
