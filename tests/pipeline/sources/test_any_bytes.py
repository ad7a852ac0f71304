"""Any bytes give rows or a named rejection."""

import gzip
import io
import json
import tarfile
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.core.errors import InputError
from pipeline.evm.facts import Facts
from storage.types.batch import LOG_SCHEMA, RECORD_SCHEMA, TRANSACTION_SCHEMA
from tests.pipeline.sources.exporters import (
    chain,
    cryo_tables,
    csv_text,
    enriched_tables,
    json_lines,
    read,
    rejects,
    stream_items,
)

RECORDS = chain(2, 3)
TABLES = enriched_tables(RECORDS)


def parquet(table):
    file = io.BytesIO()
    pq.write_table(table, file, compression="none")
    return file.getvalue()


def archived(kind, content):
    file = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(zipfile.ZipInfo("a"), content, zipfile.ZIP_DEFLATED)
    else:
        member = tarfile.TarInfo("a")
        member.size = len(content)
        with tarfile.open(fileobj=file, mode="w") as archive:
            archive.addfile(member, io.BytesIO(content))
    return file.getvalue()


CSV = (csv_text(TABLES["transactions"]) + csv_text(TABLES["logs"])).encode()
SEEDS = {
    "records": json_lines(RECORDS).encode(),
    "items": json_lines(stream_items(RECORDS)).encode(),
    "replies": json.dumps(
        [{"result": RECORDS[0][k]} for k in ("block", "receipts")], indent=1
    ).encode(),
    "csv": CSV,
    "utf-16": CSV.decode().encode("utf-16"),
    "parquet": parquet(pa.Table.from_pylist(cryo_tables(RECORDS)["transactions"])),
    "gzip": gzip.compress(CSV, mtime=0),
    "zstd": zstandard.compress(CSV),
    "zip": archived("zip", CSV),
    "tar": archived("tar", CSV),
}
SYNTAX = st.sampled_from(
    [b'"', b",", b"\n", b"\r", b"{", b"}", b"[", b"]", b"\\", b"\0", b"9" * 30]
)
EDITS = st.tuples(
    st.floats(0, 1), st.sampled_from([0, 1, 1, 40, 10**6]), SYNTAX | st.binary(max_size=4)
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | st.just("0x1"),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=2)
    ),
    max_leaves=4,
)


def check(folder, content):
    (folder / "input").write_bytes(content)
    try:
        batch, refusal = read(folder / "input"), None
    except InputError as error:
        batch, refusal = None, str(error)
    if batch is None:
        assert "are missing" in refusal
        return
    tables = (batch.records, batch.transactions, batch.logs)
    assert [table.schema for table in tables] == [RECORD_SCHEMA, TRANSACTION_SCHEMA, LOG_SCHEMA]
    assert (batch.tx_offsets[-1], batch.log_offsets[-1]) == tuple(map(len, tables[1:]))
    assert all(reject["cause"] and reject["source"] for reject in rejects(batch))
    for name in ("chain_id", "block_number", "tx_index", "hash", "from_address"):
        assert batch.transactions[name].null_count == 0
    assert batch.logs["address"].null_count == 0
    assert len(Facts.of(batch).behaviour_id) == len(batch.transactions)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("any")


@settings(max_examples=60)
@given(
    st.sampled_from([b"", b"{", b"[", b"PAR1", b"\x1f\x8b", b"\xff\xfe", b"PK\3\4"]), st.binary()
)
def test_random_bytes(folder, start, rest):
    check(folder, start + rest)


@pytest.mark.parametrize("seed", SEEDS)
@settings(max_examples=40)
@given(edits=st.lists(EDITS, min_size=1, max_size=3))
def test_damaged_files(folder, seed, edits):
    content = SEEDS[seed]
    for share, dropped, inserted in edits:
        at = int(share * len(content))
        content = content[:at] + inserted + content[at + dropped :]
    check(folder, content)


@settings(max_examples=80)
@given(st.data(), JSON)
def test_any_json_in_any_field(folder, data, value):
    replies = [RECORDS[0]["block"], *RECORDS[0]["receipts"]]
    items = json.loads(json.dumps([*replies, *stream_items(RECORDS[1:])]))
    nested = [part for item in items for part in item.get("transactions", item.get("logs", []))]
    item = data.draw(st.sampled_from(items + nested))
    item[data.draw(st.sampled_from([*item, "chainId", "v", "result", "error"]))] = value
    check(folder, json_lines(items).encode())


ODD_COLUMNS = [
    pa.array([-1]),
    pa.array([2**64 - 1], pa.uint64()),
    pa.array([float("inf")]),
    pa.array([1.5], pa.float32()),
    pa.array([True]),
    pa.array([b"\xff" * 33]),
    pa.array([b"\xff" * 32], pa.binary(32)),
    pa.array(["0x1"]).dictionary_encode(),
    pa.array([[None, b"\1"]]),
    pa.array([{"a": 1}]),
    pa.array([-(2**62)], pa.timestamp("ms")),
    pa.array([2**30], pa.date32()),
    pa.array([5], pa.duration("s")),
    pa.array([1], pa.decimal128(38, 9)),
    pa.nulls(1),
]


@pytest.mark.parametrize("column", ODD_COLUMNS, ids=lambda column: str(column.type))
def test_any_parquet_type_in_any_kind_of_column(folder, column):
    rows = cryo_tables(RECORDS)["transactions"][:1]
    for name in ("block_number", "value_string", "input", "to_address", "success", "timestamp"):
        table = pa.Table.from_pylist([{k: v for k, v in rows[0].items() if k != name}])
        check(folder, parquet(table.append_column(name, column)))
    log = {k: v for k, v in TABLES["logs"][0].items() if k != "topics"}
    check(folder, parquet(pa.Table.from_pylist([log]).append_column("topics", column)))
