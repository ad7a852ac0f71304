"""Ingest, query and upkeep, as a user types them."""

import csv
import gzip
import io
import json
import subprocess
import sys

import pytest

from pipeline.sources.simulated import SimulatedChain
from pipeline.stream.lag import Lag, write_lag
from tests.support import ROOT, read_records, write_records

COUNT = "SELECT count(*) AS n FROM transactions"


@pytest.fixture(scope="module")
def blocks():
    return list(SimulatedChain(transactions_per_block=10, block_seconds=3_600).blocks(6))


@pytest.fixture
def file(blocks, tmp_path):
    return write_records(tmp_path / "blocks.jsonl", blocks)


def size(blocks):
    return sum(len(block["receipts"]) for block in blocks)


def test_ingest_reports_new_then_repeated(golem, blocks, file):
    first = golem("ingest", file)
    assert (first.exit_code, first.stderr) == (0, "")
    assert first.stdout.startswith(f"{size(blocks)} new, 0 repeated, 0 rejected")
    (second,) = golem("ingest", file, "--json").rows
    assert (second["new"], second["repeated"]) == (0, size(blocks))


def test_bad_records_go_to_rejects_and_the_rest_is_stored(golem, blocks, tmp_path):
    lines = [json.dumps(block) for block in blocks]
    lines[1] = lines[1].replace('"value": "0x', '"value": "0xq', 1)
    lines[3] = json.dumps(blocks[3] | {"receipts": blocks[2]["receipts"]})
    lines[5] = lines[5][:900]
    path = tmp_path / "torn\x1b[2J.jsonl"
    path.write_text("\n".join(lines))
    for _ in range(2):
        result = golem("ingest", path)
        assert result.exit_code == 3
        assert "\x1b" not in result.stderr
        assert "line 6: the line is cut off" in result.stderr
    rejects = golem("sql", "SELECT source, line FROM rejects ORDER BY line", "--json").rows
    assert rejects == [{"source": str(path), "line": line} for line in (2, 4, 6)]
    assert golem("sql", COUNT, "--json").rows == [{"n": size(blocks[::2])}]


def test_a_missing_path_is_one_line_and_makes_no_store(golem, file, tmp_path):
    result = golem("ingest", file, tmp_path / "absent.jsonl")
    assert result.exit_code == 1
    assert "absent.jsonl" in result.stderr
    assert result.stderr.count("\n") == 1
    assert not (tmp_path / "store").exists()


def test_a_folder_that_cannot_be_made_is_one_line(golem, file):
    result = golem("ingest", file, data_dir=file / "store")
    assert result.exit_code == 1
    assert str(file) in result.stderr
    assert result.stderr.count("\n") == 1


def test_the_data_dir_may_follow_the_command(golem, blocks, file, tmp_path):
    golem("ingest", file, "--data-dir", tmp_path / "other")
    assert golem("sql", COUNT, "--json").rows == [{"n": 0}]
    assert golem("sql", COUNT, "--json", data_dir=tmp_path / "other").rows == [{"n": size(blocks)}]


def test_an_unexpected_failure_shows_a_traceback_only_with_debug(golem, monkeypatch):
    monkeypatch.setattr("pipeline.Grimoire.status", lambda _: 1 / 0)
    result = golem("status")
    assert result.exit_code == 1
    assert result.stderr.startswith("Error: unexpected ZeroDivisionError")
    with pytest.raises(ZeroDivisionError):
        golem("status", "--debug")
    monkeypatch.setattr("pipeline.Grimoire.status", lambda _: bytes(2**60))
    assert golem("status").stderr.startswith("Error: out of memory")


@pytest.mark.parametrize(
    "args",
    [("sql", "SELECT nope"), ("sql", "SELECT 1", "--csv", "--json"), ("prune", "--keep", "soon")],
)
def test_wrong_usage_exits_with_2(golem, args):
    result = golem(*args)
    assert (result.exit_code, result.stdout) == (2, "")


@pytest.mark.parametrize("before", [("follow",), ("follow", "--from"), ()])
def test_a_misplaced_url_is_quoted_without_its_key(golem, before):
    result = golem(*before, "http://127.0.0.1:1/v2/s3cret")
    assert result.exit_code == 2
    assert "s3cret" not in result.stderr


def test_a_chains_name_in_place_of_its_id_is_explained(golem, file):
    assert "1 for Ethereum" in golem("ingest", file, "--chain", "mainnet").stderr


def test_sql_text_stays_text(golem):
    query = "SELECT '=1+1' AS a, chr(27) || '[2J[bold]' || chr(155) AS b, -5 AS c, NULL AS d"
    assert list(csv.reader(io.StringIO(golem("sql", query, "--csv").stdout))) == [
        ["a", "b", "c", "d"],
        ["'=1+1", "\x1b[2J[bold]\x9b", "-5", ""],
    ]
    assert golem("sql", query).stdout.splitlines()[2].split() == [
        "=1+1",
        r"\x1b[2J[bold]\x9b",
        "-5",
        "NULL",
    ]
    as_json = golem("sql", query, "--json")
    assert as_json.stdout.isascii()
    assert as_json.rows == [{"a": "=1+1", "b": "\x1b[2J[bold]\x9b", "c": -5, "d": None}]


def test_no_result_is_no_json_line_and_a_bare_csv_header(golem):
    assert golem("sql", "SELECT hash FROM transactions", "--json").stdout == ""
    assert golem("sql", "SELECT hash FROM transactions", "--csv").stdout.split() == ["hash"]


def test_upkeep_keeps_the_rows_and_prune_drops_the_old(golem, blocks, file):
    golem("ingest", file)
    everything = "SELECT * FROM transactions ORDER BY hash"
    before = golem("sql", everything, "--json").rows
    for command in ("compact", "reindex", "verify"):
        assert golem(command).exit_code == 0
        assert golem("sql", everything, "--json").rows == before
    assert f"pruned: {size(blocks[:3])}." in golem("prune", "--keep", "150m").stderr
    (status,) = golem("status", "--json").rows
    assert (status["transactions"], status["tiers"]["warm_rows"]) == (size(blocks[3:]), 0)
    assert status["gaps"] == []


def test_verify_names_a_damaged_file(golem, file, tmp_path):
    golem("ingest", file)
    golem("compact")
    damaged = next((tmp_path / "store").rglob("transactions/**/*.parquet"))
    damaged.write_bytes(damaged.read_bytes()[:-9] + bytes(9))
    result = golem("verify")
    assert result.exit_code == 1
    assert damaged.name in result.stdout


def test_status_shows_gaps(golem, blocks, tmp_path):
    assert "none yet" in golem("status").stdout
    golem("ingest", write_records(tmp_path / "holed.jsonl", blocks[:2] + blocks[4:]))
    assert "gaps 1 (2 blocks)" in golem("status").stdout


def test_status_counts_the_alerts_that_stand(grimoire):
    chain = SimulatedChain(transactions_per_block=100)
    records = list(chain.blocks(40, incidents_at=[39]))
    grimoire.ingest_records(records)
    raised = grimoire.status().alerts
    grimoire.ingest_records([{"chain_id": chain.chain_id, "retract_above": 39}])
    assert grimoire.status().alerts == raised - 1
    grimoire.ingest_records(records[-1:])
    assert grimoire.status().alerts == raised


def test_status_adds_up_each_topics_lag(golem, file, tmp_path):
    golem("ingest", file)
    for topic, partition, messages in [("events", 0, 5), ("events", 1, 1200), ("shards", 0, 1)]:
        lag = Lag(topic=topic, partition=partition, messages=messages, measured_at=0)
        write_lag(tmp_path / "store", lag)
    shown = golem("status").stdout
    assert "events: 1,205 messages (1,200 in partition 1), " in shown
    assert "shards: 1 message, " in shown


def test_real_blocks_are_stored_exactly(golem, real_data):
    path = real_data / "blocks/other-chains.jsonl.gz"
    expected = {
        tx["hash"]: (str(int(tx["value"], 16)), tx["input"], len(receipt["logs"]))
        for record in read_records(path)
        for tx, receipt in zip(record["block"]["transactions"], record["receipts"], strict=True)
    }
    assert golem("ingest", path).exit_code == 0
    rows = golem("sql", "SELECT hash, value, input, log_count FROM transactions", "--json").rows
    assert {row.pop("hash"): tuple(row.values()) for row in rows} == expected


def test_a_pipe_is_ingested_and_light_commands_import_nothing_heavy(file, blocks, tmp_path):
    def imported(*args, **options):
        command = [sys.executable, "-X", "importtime", "-m", "pipeline", *args]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, check=True, **options)
        lines = done.stderr.decode().splitlines()
        return done.stdout.decode(), {line.rpartition("|")[2].strip() for line in lines}

    store = ("--data-dir", str(tmp_path / "store"))
    told, modules = imported("ingest", "-", *store, input=gzip.compress(file.read_bytes()))
    assert told.startswith(f"{size(blocks)} new")
    assert "numba" in modules
    assert not imported("--help")[1] & {"pyarrow", "numpy", "rich", "msgspec"}
    assert not imported("top", *store)[1] & {"numba", "usearch", "faust"}


def test_a_prune_that_fails_is_reported_once_and_does_not_stop_ingest(golem, blocks, tmp_path):
    golem("ingest", write_records(tmp_path / "early.jsonl", blocks[:5]))
    golem("compact")
    (cold,) = (tmp_path / "store/cold/transactions").rglob("*.parquet")
    sound = cold.read_bytes()
    cold.write_bytes(sound[:100] + bytes(500) + sound[600:])
    pruned = golem("prune", "--keep", "1m")
    assert pruned.exit_code == 1
    assert f"could not prune shard 0: {cold} is damaged" in pruned.stderr
    cold.write_bytes(sound)
    assert golem("ingest", write_records(tmp_path / "late.jsonl", blocks[5:])).exit_code == 0
    assert golem("sql", COUNT, "--json").rows == [{"n": size(blocks)}]


def test_a_time_in_the_future_is_stored_with_one_warning(golem, tmp_path):
    chain = SimulatedChain(transactions_per_block=2, first_timestamp=32_503_680_000)
    first = golem("ingest", write_records(tmp_path / "first.jsonl", list(chain.blocks(3))))
    assert first.exit_code == 0
    assert first.stderr.count(f"block 1 of chain {chain.chain_id} is dated 3000-01-01") == 1
    later = golem("ingest", write_records(tmp_path / "later.jsonl", list(chain.blocks(3))))
    assert (later.exit_code, later.stderr) == (0, "")


def test_receipts_complete_the_blocks_of_the_same_run(golem, blocks, tmp_path):
    bare = [{"chain_id": block["chain_id"], "block": block["block"]} for block in blocks]
    files = (
        write_records(tmp_path / "blocks.jsonl", bare),
        write_records(tmp_path / "receipts.jsonl", [block["receipts"] for block in blocks]),
    )
    result = golem("ingest", *files, "--chain", blocks[0]["chain_id"])
    assert (result.exit_code, result.stderr) == (0, "")
    assert golem("sql", f"{COUNT} WHERE status NOTNULL", "--json").rows == [{"n": size(blocks)}]


def test_what_an_extension_prints_stays_out_of_the_results(golem, blocks, file, tmp_path):
    (tmp_path / "chatty.py").write_text(
        "from pipeline.core import Extension\n"
        "print('hello')\n"
        "class Chatty(Extension):\n"
        "    name = 'chatty'\n"
        "    def on_session(self, reason, ctx): print('hello')\n"
    )
    (tmp_path / "golem.toml").write_text("[extensions]\nfiles = ['chatty.py']")
    for command in (("ingest", file), ("route", blocks[0]["block"]["transactions"][0]["hash"])):
        result = golem("--config", tmp_path / "golem.toml", *command, "--json")
        assert (len(result.rows), set(result.stderr.split())) == (1, {"hello"})
