"""Each exporter's tables, joined back into the blocks that they were made from."""

import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pipeline.core.errors import InputError
from pipeline.sources.exports import join_items
from pipeline.sources.reading import Reading
from storage.types.batch import RecordKind
from tests.pipeline.sources.exporters import (
    bigquery_tables,
    chain,
    cryo_tables,
    csv_text,
    enriched_tables,
    etl_tables,
    expected,
    facts,
    json_lines,
    read,
    rejects,
    stream_items,
    write_tables,
)

RECORDS = chain()
EXPORTS = {
    "etl csv": (etl_tables(RECORDS), "csv"),
    "etl json": (etl_tables(RECORDS), "jsonl"),
    "etl stream": ({"items": stream_items(RECORDS)}, "jsonl"),
    "cryo parquet": (cryo_tables(RECORDS), "parquet"),
    "cryo hex parquet": (cryo_tables(RECORDS, binary=False), "parquet"),
    "cryo csv": (cryo_tables(RECORDS, binary=False), "csv"),
    "cryo json": (cryo_tables(RECORDS, binary=False), "json"),
    "bigquery json": (bigquery_tables(RECORDS, typed=False), "jsonl"),
    "bigquery parquet": (bigquery_tables(RECORDS, typed=True), "parquet"),
}
CREATED = ["contract_address"]  # cryo has no such column


def kinds(batch):
    return [RecordKind(kind).name for kind in batch.records["kind"].to_pylist()]


def log_counts(batch):
    return batch.transactions["log_count"].to_pylist()


def without(tables, *columns):
    return {
        name: [{key: value for key, value in row.items() if key not in columns} for row in rows]
        for name, rows in tables.items()
    }


@pytest.mark.parametrize("disorder", [False, True])
@pytest.mark.parametrize("export", EXPORTS)
def test_an_export_reads_as_its_blocks(tmp_path, export, disorder):
    tables, form = EXPORTS[export]
    if disorder:
        tables = {
            n: random.Random(1).sample(r + r[::3], len(r + r[::3])) for n, r in tables.items()
        }
    warnings = []
    batch = read(write_tables(tmp_path, tables, form), on_warning=warnings.append)
    lacks = CREATED if "cryo" in export else []
    assert facts(batch, without=lacks) == expected(RECORDS, without=lacks)
    assert (kinds(batch), warnings) == (["BLOCK"] * 4, [])


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
def test_shuffled_shards_larger_than_memory_come_out_in_block_order(tmp_path, monkeypatch, form):
    for name, value in {"_RUN_BYTES": 20_000, "_PIECE_BYTES": 4_000, "_FAN_IN": 2}.items():
        monkeypatch.setattr(f"pipeline.sources.exports.runs.{name}", value)
    monkeypatch.setattr("pipeline.sources.exports.staging._WINDOW_BYTES", 30_000)
    records = chain(20)
    tables = bigquery_tables(records, typed=True) if form == "parquet" else etl_tables(records)
    for name, rows in tables.items():
        random.Random(2).shuffle(rows)
        shards = {f"{name}-{shard}": rows[shard::5] for shard in range(5)}
        write_tables(tmp_path / name, shards, form)
    batch = read(tmp_path)
    assert facts(batch) == expected(records)
    assert kinds(batch) == ["BLOCK"] * 20


def test_ordered_parquet_needs_no_temporary_file(tmp_path, monkeypatch):
    monkeypatch.setattr("pipeline.sources.exports.runs._RUN_BYTES", 1)
    monkeypatch.setattr("pipeline.sources.exports.staging._WINDOW_BYTES", 1)
    monkeypatch.setattr("pipeline.sources.exports.parquet_rows._PIECE_ROWS", 7)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))
    for at, record in enumerate(RECORDS):
        write_tables(tmp_path / "cryo", cryo_tables([record]), "parquet", f"{{}}_{9 - at}")
    assert facts(read(tmp_path / "cryo"), without=CREATED) == expected(RECORDS, without=CREATED)
    with pytest.raises(InputError, match="set TMPDIR"):
        read(write_tables(tmp_path / "etl", etl_tables(RECORDS)))


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("envelope", [False, True])
def test_saved_replies_are_joined_wherever_they_lie(tmp_path, envelope, indent):
    def save(name, result):
        reply = {"jsonrpc": "2.0", "id": 1, "result": result} if envelope else result
        (tmp_path / name).write_text(json.dumps(reply, indent=indent))

    for at, record in enumerate(RECORDS):
        save(f"{9 - at}", record["block"])
        save(f"r{at}", record["receipts"])
    assert facts(read(tmp_path)) == expected(RECORDS)


def test_saved_errors_and_nulls_are_named(tmp_path):
    replies = [{"id": 1, "error": {"code": -32005, "message": "limit"}}, {"id": 2, "result": None}]
    (tmp_path / "a.json").write_text(json.dumps(replies))
    first, second = (reject["cause"] for reject in rejects(read(tmp_path)))
    assert "-32005" in first
    assert "null" in second


def test_a_block_saved_with_hashes_only_says_how_to_get_the_transactions(tmp_path):
    block = RECORDS[0]["block"]
    path = tmp_path / "block.json"
    path.write_text(json.dumps(block | {"transactions": [block["transactions"][0]["hash"]]}))
    with pytest.raises(InputError, match="eth_getBlockByNumber is passed true"):
        list(Reading([path], chain_id=1))


def test_an_explorers_transaction_list_keeps_its_status(tmp_path):
    row = {"blockNumber": "5", "transactionIndex": "0", "hash": "0x" + "ab" * 32}
    row |= {"from": "0x" + "11" * 20, "to": "", "isError": "1", "txreceipt_status": "0"}
    path = tmp_path / "txlist.json"
    path.write_text(json.dumps({"status": "1", "message": "OK", "result": [row]}))
    assert read(path, chain_id=1).transactions["status"].to_pylist() == [0]


def test_receipts_of_another_block_are_not_used(tmp_path):
    receipts = [r | {"blockHash": "0x" + "ab" * 32} for r in RECORDS[0]["receipts"]]
    batch = read(write_tables(tmp_path, {"b": RECORDS[0]["block"], "r": receipts}, "json"))
    assert set(log_counts(batch)) == {None}


@pytest.mark.parametrize("export", ["etl csv", "cryo parquet"])
def test_a_block_that_lacks_a_transaction_is_loose(tmp_path, export):
    tables, form = EXPORTS[export]
    batch = read(
        write_tables(tmp_path, tables | {"transactions": tables["transactions"][:-1]}, form)
    )
    assert kinds(batch) == ["BLOCK"] * 3 + ["LOOSE"]
    assert facts(batch, without=CREATED) == expected(RECORDS, without=CREATED)[:-1]


def test_a_stream_that_ran_through_a_reorg_ends_on_the_later_block(tmp_path):
    orphan = json.loads(
        json.dumps(RECORDS[2]).replace(RECORDS[2]["block"]["hash"], "0x" + "e" * 64)
    )
    orphan["receipts"] = [receipt | {"logs": []} for receipt in orphan["receipts"]]
    records = [*RECORDS[:2], orphan, *RECORDS[2:]]
    batch = read(write_tables(tmp_path, {"items": stream_items(records)}, "jsonl"))
    assert facts(batch) == expected(records)


def test_one_chains_logs_say_nothing_of_another_chain(tmp_path):
    write_tables(tmp_path, cryo_tables(RECORDS), "parquet")
    other = cryo_tables(chain(seed=5, chain_id=10))["transactions"]
    batch = read(write_tables(tmp_path, {"other": other}, "parquet"), chain_id=None)
    unknown = {(row["chain_id"], row["log_count"] is None) for row in facts(batch)}
    assert unknown == {(1, False), (10, True)}


def test_two_chains_at_the_same_heights_stay_apart(tmp_path):
    other = chain(seed=5, chain_id=10)
    write_tables(tmp_path, cryo_tables(RECORDS), "parquet", "a{}")
    write_tables(tmp_path, cryo_tables(other), "parquet", "b{}")
    batch = read(tmp_path, chain_id=None)
    assert facts(batch, without=CREATED) == expected(RECORDS + other, without=CREATED)


@pytest.mark.parametrize(
    ("name", "given", "chain_id"),
    [("base__{}__100_to_103", None, 8453), ("network_7__{}__1", None, 7), ("base__{}", 5, 5)],
)
def test_the_chain_comes_from_the_flag_or_the_file_name(tmp_path, name, given, chain_id):
    write_tables(tmp_path, without(cryo_tables(RECORDS), "chain_id"), "parquet", name)
    assert set(read(tmp_path, chain_id=given).records["chain_id"].to_pylist()) == {chain_id}


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_the_chain_is_never_guessed(tmp_path, golem, form):
    result = golem("ingest", write_tables(tmp_path / "ethereum", etl_tables(RECORDS), form))
    assert result.exit_code == 1
    assert "pass --chain" in result.stderr


def test_the_datas_chain_beats_the_flag_with_a_warning(tmp_path):
    warnings = []
    write_tables(tmp_path, cryo_tables(RECORDS), "parquet")
    assert (
        read(tmp_path, chain_id=10, on_warning=warnings.append).records["chain_id"][0].as_py() == 1
    )
    assert warnings == ["the data names chain 1, which was used in place of --chain 10"]


def test_logs_and_receipts_without_a_height_are_found_by_hash(tmp_path):
    tables = etl_tables(RECORDS)
    bare = {name: tables[name] for name in ("logs", "receipts")}
    tables |= without(bare, "block_number", "block_hash", "transaction_index")
    assert facts(read(write_tables(tmp_path, tables))) == expected(RECORDS)


def test_other_datasets_are_skipped(tmp_path):
    tables = etl_tables(RECORDS)
    first = tables["transactions"][0]
    others = {
        "token_transfers": [{"token_address": first["to_address"], "transaction_hash": "0x1"}],
        "traces": [first | {"trace_address": "0,1", "value": 5}],
    }
    warnings = []
    batch = read(write_tables(tmp_path, tables | others), on_warning=warnings.append)
    assert (facts(batch), rejects(batch)) == (expected(RECORDS), [])
    assert ["skipped" in warning for warning in warnings] == [True]


def test_cryo_of_2023_has_int32_and_no_outcome(tmp_path):
    table = pa.Table.from_pylist(cryo_tables(RECORDS)["transactions"])
    table = table.drop_columns(["gas_used", "success", "value_string"])
    table = table.set_column(0, "block_number", table["block_number"].cast(pa.int32()))
    pq.write_table(table, tmp_path / "old.parquet")
    rows = facts(read(tmp_path))
    assert [row["value"] for row in rows] == [row["value"] for row in expected(RECORDS)]
    assert {(row["status"], row["gas_used"], row["log_count"]) for row in rows} == {(None,) * 3}


def test_lossy_cryo_amounts_are_refused(tmp_path):
    rows = without(cryo_tables(RECORDS), "value_string", "value_binary")["transactions"]
    batch = read(write_tables(tmp_path, {"t": rows}, "parquet"))
    assert "column value_f64: '1e+26' has lost digits" in rejects(batch)[0]["cause"]
    exact = {row["hash"]: row["value"] for row in expected(RECORDS)}
    assert {row["value"] == exact[row["hash"]] for row in facts(batch)} == {True}
    wrapped = [row | {"value_u64": 1} for row in without({"t": rows}, "value_f64")["t"]]
    (reject,) = rejects(read(write_tables(tmp_path, {"t": wrapped}, "parquet")))
    assert "value_u64 does not hold exact wei" in reject["cause"]


class TestPartialLogs:
    """Part of a transaction's logs must never pass for all of them."""

    def read_with(self, tmp_path, logs, **others):
        """Give the hashes whose logs are unknown, having checked all the others."""
        tables = enriched_tables(RECORDS) | others
        write_tables(tmp_path, tables)
        (tmp_path / "logs.csv").write_text(logs if isinstance(logs, str) else csv_text(logs))
        truth = {row["hash"]: row for row in expected(RECORDS)}
        rows = facts(read(tmp_path))
        assert all(row == truth[row["hash"]] for row in rows if row["log_count"] is not None)
        return {row["hash"] for row in rows if row["log_count"] is None}

    logs = etl_tables(RECORDS)["logs"]
    last_of_a_block = next(at for at, log in enumerate(logs[1:]) if log["log_index"] == 0)

    @pytest.mark.parametrize("lost", range(6))
    def test_a_lost_row(self, tmp_path, lost):
        unknown = self.read_with(tmp_path, self.logs[:lost] + self.logs[lost + 1 :])
        assert self.logs[lost]["transaction_hash"] in unknown
        assert len(unknown) < len(RECORDS[0]["receipts"])

    def test_a_refused_row_at_the_end_of_a_block(self, tmp_path):
        logs, at = list(self.logs), self.last_of_a_block
        logs[at] = logs[at] | {"data": "0xzz"}
        assert self.read_with(tmp_path, logs) == {logs[at]["transaction_hash"]}

    @pytest.mark.parametrize("rest", [False, True])
    def test_a_cut_off_row_at_the_end_of_a_block(self, tmp_path, rest):
        lines, at = csv_text(self.logs).splitlines(), self.last_of_a_block
        text = "\n".join([*lines[: at + 1], lines[at + 1][:90], *lines[at + 2 :] * rest])
        assert self.logs[at]["transaction_hash"] in self.read_with(tmp_path, text)

    def test_a_file_filtered_by_event(self, tmp_path):
        transfers = [log for log in self.logs if log["topics"][0].startswith("0xddf252ad")]
        assert len(self.read_with(tmp_path, transfers)) == len(expected(RECORDS))

    def test_chosen_transactions_keep_their_logs(self, tmp_path):
        hashes = sorted({log["transaction_hash"] for log in self.logs})[::4]
        rows = [t for t in enriched_tables(RECORDS)["transactions"] if t["hash"] in hashes]
        logs = [log for log in self.logs if log["transaction_hash"] in hashes]
        assert self.read_with(tmp_path, logs, transactions=rows) == set()

    def test_logs_of_other_blocks(self, tmp_path):
        logs = [log for log in self.logs if log["block_number"] == 101]
        others = {row["hash"] for row in expected(RECORDS) if row["block_number"] != 101}
        assert self.read_with(tmp_path, logs, blocks=[]) == others


@pytest.mark.parametrize("quiet", [0, 1])
@pytest.mark.parametrize("export", ["etl", "cryo"])
def test_a_block_with_no_logs_is_told_by_its_bloom_or_the_files_range(tmp_path, export, quiet):
    records = json.loads(json.dumps(RECORDS))
    for receipt in records[quiet]["receipts"]:
        receipt["logs"] = []
    if export == "etl":
        write_tables(tmp_path, etl_tables(records))
    else:
        write_tables(tmp_path, cryo_tables(records), "parquet", "x__{}__00000100_to_00000103")
    assert log_counts(read(tmp_path)) == [row["log_count"] for row in expected(records)]


@pytest.mark.parametrize(
    ("export", "order"),
    [
        ("etl csv", ["transactions", "logs", "receipts", "blocks"]),
        ("cryo parquet", ["transactions", "blocks", "logs"]),
    ],
)
def test_files_that_come_later_complete_the_stored_rows(tmp_path, golem, export, order):
    tables, form = EXPORTS[export]
    folder = write_tables(tmp_path / "export", tables, form)
    results = [golem("ingest", folder / f"{name}.{form}", "--chain", 1) for name in order]
    assert [result.exit_code for result in results] == [0] * len(order)
    warned = ["stored with logs unknown" in result.stderr for result in results]
    assert warned == [at < order.index("logs") for at in range(len(order))]
    golem("ingest", folder, "--chain", 1, data_dir=tmp_path / "at-once")
    for query in (
        "SELECT hash, block_hash, block_time, value, gas_used, status, log_count, behaviour_id "
        "FROM transactions",
        "SELECT tx_hash, log_index, data FROM logs",
        "SELECT block_hash, miner FROM blocks",
    ):
        late, at_once = (
            golem("sql", f"{query} ORDER BY ALL", "--json", data_dir=tmp_path / name).rows
            for name in ("store", "at-once")
        )
        assert late == at_once != []


def test_items_are_joined_in_memory():
    items = [*reversed(stream_items(RECORDS)), {"type": "log"}]
    batch = join_items(json.loads(json.dumps(items)), chain_id=1, source="topics")
    assert facts(batch) == expected(RECORDS)
    assert [reject["line"] for reject in rejects(batch)] == [len(items)]


def test_records_among_items_are_read_too(tmp_path):
    (tmp_path / "mixed").write_text(json_lines([*stream_items(RECORDS[1:]), RECORDS[0]]))
    assert facts(read(tmp_path)) == expected(RECORDS)
