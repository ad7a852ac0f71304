import threading

import pytest

from storage import Limits, QueryError
from tests.storage import rig
from tests.storage.rig import rows


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sandbox")
    (folder / "outside.csv").write_text("a\n1\n")
    store = rig.open_store(folder / "store")
    with rig.Driver(store) as driver:
        driver.feed(rig.block(1))
        driver.compact()
        driver.feed(rig.block(2))
    return store


def files(folder):
    return {p: p.read_bytes() for p in folder.rglob("*") if p.is_file() and "lock" not in p.name}


@pytest.mark.parametrize(
    "query",
    [
        "COPY transactions TO '{cold}'",
        "WITH c AS (COPY transactions TO '{cold}') SELECT 1",
        "WITH c AS (COPY transactions TO '{folder}/new.csv') SELECT 1",
        "WITH c AS (COPY transactions TO 'golem://{name}') SELECT 1",
        "WITH c AS (COPY transactions TO 'golem://new' (PARTITION_BY hash, OVERWRITE)) SELECT 1",
        "EXPLAIN ANALYZE COPY transactions TO '{folder}/new.csv'",
        "FROM read_csv('{folder}/outside.csv')",
        "FROM read_csv('golem://../outside.csv')",
        "FROM '{cold}'",
        "FROM glob('{folder}/*')",
        "ATTACH '{folder}/new.db'",
        "EXPORT DATABASE '{folder}/export'",
        "SET enable_external_access = true",
        "FROM enable_profiling(save_location = '{folder}/profile.json')",
        "DELETE FROM transactions",
        "DROP VIEW transactions",
        "SELECT 1; SELECT 2",
        "SELECT 1\0; DROP VIEW logs",
        "",
    ],
)
def test_sql_can_neither_write_nor_read_a_file(filled, query):
    folder, [cold] = filled.path.parent, filled.path.glob("cold/transactions/*/*")
    before = files(folder)
    with pytest.raises(QueryError):
        filled.sql(query.format(folder=folder, cold=cold, name=cold.name))
    assert files(folder) == before


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ('select count(*) from "TRANSACTIONS"; -- all of them', [(4,)]),
        ("PIVOT (SELECT tx_index FROM transactions) ON tx_index", [(2, 2)]),
        ("SELECT count(*) FROM (SHOW TABLES)", [(10,)]),
        ("SELECT column_name FROM (DESCRIBE rejects) LIMIT 1", [("source",)]),
        ("SELECT count(*) FROM transactions JOIN logs ON hash = tx_hash", [(4,)]),
        ("SELECT count(*) FROM transactions a, transactions b", [(16,)]),
    ],
)
def test_ordinary_sql_works(filled, query, expected):
    assert rows(filled, query) == expected


def test_a_wrong_name_lists_the_views(filled):
    with pytest.raises(QueryError, match=r"txs does not exist.*transactions, logs"):
        filled.sql("FROM txs")


VALUES = {
    f"'{2**256}'::BIGNUM": str(2**256),
    "[{'amount': 5::BIGNUM}]": [{"amount": "5"}],
    str(2**100): 2**100,
    "1.5": 1.5,
    "12345678901234567890.123": "12345678901234567890.123",
    "0.1::DOUBLE": 0.1,
    "'nan'::DOUBLE": "nan",
    "'\\xff'::BLOB": "0xff",
    "to_timestamp(60)": "1970-01-01T00:01:00Z",
    "DATE '2024-02-29'": "2024-02-29",
    "INTERVAL 90 SECONDS": "0:01:30",
    "MAP {1: true}": {"1": True},
    "NULL": None,
}


@pytest.mark.parametrize(
    "limits", [None, Limits(seconds=120, memory_bytes=2**28)], ids=["here", "apart"]
)
def test_values_are_exact_json(filled, limits):
    listed = ", ".join(f"{value} AS v" for value in VALUES)
    result = filled.sql(
        f"SELECT {listed} FROM logs WHERE tx_hash = ?", [rig.digest("1a0")], limits=limits
    )
    assert result.rows == [tuple(VALUES.values())]
    assert result.columns[:3] == ("v", "v_1", "v_2")


@pytest.mark.parametrize(
    ("limits", "count", "truncated"),
    [(Limits(rows=4), 4, False), (Limits(rows=3), 3, True), (Limits(result_bytes=150), 2, True)],
)
def test_a_long_result_is_cut_and_says_so(filled, limits, count, truncated):
    result = filled.sql("SELECT hash FROM transactions", limits=limits)
    assert (len(result.rows), result.truncated) == (count, truncated)


def test_an_endless_result_is_streamed(filled):
    assert filled.sql("FROM range(1000000000000)", limits=Limits(rows=2)).rows == [(0,), (1,)]
    assert next(filled.sql_pages("FROM range(1000000000000)")).rows[-1] == (2047,)


def test_the_time_limit_reaches_into_one_long_call(filled):
    query = "SELECT levenshtein(repeat('a', 2000000), repeat('b', 2000000))"
    with pytest.raises(QueryError, match=r"time limit of 0\.2 s"):
        filled.sql(query, limits=Limits(seconds=0.2))


@pytest.mark.parametrize(
    "query",
    ["SELECT length(repeat('a', 900000000))", "SELECT count(DISTINCT n) FROM range(99999999) t(n)"],
)
def test_the_memory_limit_holds(filled, query):
    with pytest.raises(QueryError, match="memory limit of 32 MiB"):
        filled.sql(query, limits=Limits(memory_bytes=2**25))


def test_a_query_with_limits_can_be_cancelled(store):
    cancel = threading.Event()
    threading.Timer(0.2, cancel.set).start()
    with pytest.raises(QueryError, match="cancelled"):
        store.sql(
            "SELECT sum(range) FROM range(1e15::BIGINT)", limits=Limits(seconds=60), cancel=cancel
        )
