import gzip
import json

import msgspec
import pytest

from pipeline import Grimoire
from pipeline.core.config import GolemConfig
from pipeline.core.errors import InputError, UsageError
from pipeline.query.backtest import ranks, replay
from pipeline.query.backtest.incidents import read_incidents
from pipeline.sources.simulated import SIMULATED_CHAIN_ID, SimulatedChain

A, B, C = ("0x" + digit * 64 for digit in "abc")


@pytest.fixture(scope="module")
def history():
    chain = SimulatedChain(seed=2, transactions_per_block=60)
    records = list(chain.blocks(50, incidents_at=[30, 40]))
    dull = records[45]["block"]["transactions"][0]["hash"]
    first, second = (incident.hash for incident in chain.incidents)
    return records, {"dull": [dull], "first": [first, B], "second": [second], "elsewhere": [A]}


@pytest.fixture(scope="module")
def stored(history, tmp_path_factory):
    grimoire = Grimoire(tmp_path_factory.mktemp("backtest") / "store", config=GolemConfig())
    grimoire.ingest_records(history[0])
    return grimoire


@pytest.fixture(scope="module")
def results(stored, history):
    return stored.backtest(history[1])


def test_hits_come_first_and_misses_and_absences_are_listed(results):
    assert [result.incident for result in results[2:]] == ["dull", "elsewhere"]
    assert [(result.rank, result.alert) for result in results[:2]] == [(1, True), (1, True)]
    assert results[2].rank > 20
    assert (results[3].rank, results[3].missing) == (None, (A,))
    assert {result.incident: result.missing for result in results}["first"] == (B,)
    assert results[0].isolation_forest_rank < results[2].isolation_forest_rank


def test_ranks_agree_with_sql_over_the_stored_rows(stored, history, results):
    listed = {tx_hash for hashes in history[1].values() for tx_hash in hashes}
    query = "SELECT hash, score, gas_used, log_count FROM transactions"
    rows = {row["hash"]: row for row in stored.store.query(query).to_pylist()}
    ordinary = [row for tx_hash, row in rows.items() if tx_hash not in listed]
    for result in results[:3]:
        own = rows[result.hash]
        expected = [
            1 + sum(row[key] >= own[key] for row in ordinary)
            for key in ("score", "gas_used", "log_count")
        ]
        assert [result.rank, result.gas_rank, result.log_count_rank] == expected
        assert (result.score, result.out_of) == (own["score"], len(ordinary) + 1)


def test_arrival_order_shards_tiers_and_teaching_change_nothing(
    history, results, tmp_path, monkeypatch
):
    monkeypatch.setattr(replay, "_WINDOW_ROWS", 700)
    monkeypatch.setattr(ranks, "_CHUNK_ROWS", 1000)
    records, incidents = history
    config = msgspec.convert({"store": {"shards": 2, "spread": 2}}, GolemConfig)
    grimoire = Grimoire(tmp_path / "store", config=config)
    grimoire.ingest_records(records[:25])
    grimoire.watch(records[45]["block"]["transactions"][0]["from"])
    grimoire.compact()
    grimoire.ingest_records(records[:24:-1])
    assert grimoire.backtest(incidents) == results


def test_an_empty_store_or_another_chain_holds_no_incident(grimoire, stored, history):
    assert [result.rank for result in grimoire.backtest({"a": A})] == [None]
    elsewhere = stored.backtest(history[1], chain_id=SIMULATED_CHAIN_ID + 1)
    assert {result.rank for result in elsewhere} == {None}
    with pytest.raises(UsageError, match="'0x12' is no hash"):
        stored.backtest({"a": ["0x12"]})


def test_the_command_prints_ranks_and_keeps_names_as_text(golem, stored, history, tmp_path):
    path = tmp_path / "incidents.csv"
    path.write_text(f"incident,hash\n[red]\x1b[2Jone,{history[1]['second'][0]}\ntwo,{A}\n")
    shown = golem("backtest", "--incidents", path, data_dir=stored.store.path)
    assert "[red]" in shown.stdout
    assert "\x1b" not in shown.stdout
    assert all(text in shown.stdout for text in ("not stored", "Isolation Forest", "1 (100%)"))
    assert "not in the store: 1" in shown.stderr


def test_without_scikit_learn_the_other_ranks_remain(golem, stored, history, tmp_path, monkeypatch):
    monkeypatch.setattr("pipeline.query.backtest.peers.IsolationForest", None)
    path = tmp_path / "incidents.txt"
    path.write_text(history[1]["first"][0])
    done = golem("backtest", "--incidents", path, "--json", data_dir=stored.store.path)
    assert [(row["rank"], row["isolation_forest_rank"]) for row in done.rows] == [(1, None)]
    assert "Install scikit-learn" in done.stderr


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"hash,incident\n{A},x\n{B},x\n{A},x\n{C},\n", {"x": [A, B], C: [C]}),
        (f"\ufeffName;Tx Hash;Loss\r\nx;{A.upper()};1,5\r\n", {"x": [A]}),
        (f"Hacks;;\nDay;Project;Exploit\n1 May;x;https://scan.example/tx/{A}\n", {"x": [A]}),
        (f'Project,Exploit\n"x\ny",{A}\nz,{B}\n', {"x y": [A], "z": [B]}),
        (f"{A}\n\n{B}\n", {A: [A], B: [B]}),
        (f"{A},x\n{B},x\n", {"x": [A, B]}),
        (f"tx\tname\nhttps://explorer.example/tx/{A}#logs\tx\n", {"x": [A]}),
        (json.dumps({"hash": A, "incident": 7}), {"7": [A]}),
        (json.dumps({"transaction": {"hash": A}, "incident": " x\xa0"}), {"x": [A]}),
    ],
)
def test_incident_files(tmp_path, text, expected):
    (tmp_path / "list").write_text(text)
    assert read_incidents(tmp_path / "list") == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("hash,incident\n\n0x12,y\n", "line 3: '0x12' is no hash"),
        ("hash,incident\n", "lists no transaction"),
        ("name,loss\nx,5\n", "needs a header row"),
        (json.dumps([{"hash": A}]), "one JSON object a line"),
        ('{"incident": "x"}', "line 1: the hash is missing"),
    ],
)
def test_a_bad_incident_file_is_refused_with_its_place(tmp_path, text, cause):
    (tmp_path / "list").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_incidents(tmp_path / "list")


@pytest.mark.parametrize(
    "text",
    [
        f"hash,name\nhttps://scan.example/address/{B[:42]},y\n{A},x\n",
        f"hash,name\n{B},y, and z\n{A},x\n",
        f'{{"hash": "{A}", "incident": "x"}}\n{{"hash',
    ],
)
def test_a_bad_row_is_named_and_left_out(tmp_path, caplog, text):
    (tmp_path / "list").write_text(text)
    assert read_incidents(tmp_path / "list") == {"x": [A]}
    assert "line 2" in caplog.text


def test_json_lines_may_be_gzipped(tmp_path):
    packed = gzip.compress(json.dumps({"hash": A, "incident": "x"}).encode())
    (tmp_path / "list").write_bytes(packed)
    assert read_incidents(tmp_path / "list") == {"x": [A]}
    (tmp_path / "list").write_bytes(packed[:-12])
    with pytest.raises(InputError, match="cannot unpack"):
        read_incidents(tmp_path / "list")
