"""Tables as people save them: the same facts, or a refusal that names line, column and cause."""

import csv
from datetime import UTC, datetime

import pytest

from tests.pipeline.sources.exporters import (
    chain,
    csv_text,
    enriched_tables,
    expected,
    facts,
    json_lines,
    read,
    rejects,
    write_tables,
)

RECORDS = chain(2, 6)
TABLES = enriched_tables(RECORDS)
ROW = TABLES["transactions"][0]


def cells(change):
    return lambda rows: csv_text([{k: change(v) for k, v in row.items()} for row in rows])


def rows_as(change):
    return lambda rows: csv_text([change(row) for row in rows])


def is_hex(value):
    return isinstance(value, str) and value.startswith("0x")


def as_sheet(rows):
    """BigQuery's "save to Sheets" puts each further topic in a row of its own."""
    spread = [
        (dict.fromkeys(row) if at else row) | {"topics": topic}
        for row in rows
        for at, topic in enumerate(row.get("topics") or [None])
    ]
    return csv_text(spread if "topics" in rows[0] else rows)


SAVED_AS = {
    "semicolons": lambda rows: csv_text(rows, delimiter=";"),
    "tabs in utf-16": lambda rows: csv_text(rows, delimiter="\t").encode("utf-16"),
    "mark and crlf": lambda rows: csv_text(rows, lineterminator="\r\n").encode("utf-8-sig"),
    "all quoted": lambda rows: csv_text(rows, quoting=csv.QUOTE_ALL),
    "title": lambda rows: f"sep=,\nBlocks of 0xabc, March\n,,\n\n{csv_text(rows)}",
    "blank rows": lambda rows: csv_text(rows, lineterminator='\n\n,,"",\n'),
    "joined by cat": lambda rows: (
        csv_text(rows[:1]) + csv_text([dict(reversed(r.items())) for r in rows[1:]])
    ),
    "trailing delimiter": lambda rows: csv_text(rows).replace("\n", ",\n").replace(",\n", "\n", 1),
    "header case": rows_as(
        lambda row: {f" {k.replace('_', ' ').title()}": v for k, v in row.items()}
    ),
    "reordered": rows_as(lambda row: dict(sorted(row.items()))),
    "extra columns": rows_as(lambda row: {"": 7, **row, "note": 'a, "b"\n\nc'}),
    "latin-1 note": lambda rows: rows_as(lambda row: row | {"note": "é"})(rows).encode("latin-1"),
    "checksummed": cells(lambda v: "0x" + v[2:].upper() if is_hex(v) else v),
    "hex numbers": cells(lambda v: hex(v) if isinstance(v, int) else v),
    "grouped": cells(lambda v: f"{v:,}" if isinstance(v, int) and v > 10**6 else v),
    "padded": cells(lambda v: v if v is None or isinstance(v, list) else f" {v}\u00a0"),
    "kept as text": cells(lambda v: f'="{v}"' if isinstance(v, int) else v),
    "null words": cells(lambda v: "NULL" if v is None else v),
    "python lists": cells(lambda v: str(v) if isinstance(v, list) else v),
    "postgres": cells(lambda v: "\\x" + v[2:] if is_hex(v) else v),
    "sheet rows": as_sheet,
}


@pytest.mark.parametrize("chunk_bytes", [1 << 20, 2_500])
@pytest.mark.parametrize("form", SAVED_AS)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, monkeypatch, form, chunk_bytes):
    monkeypatch.setattr("pipeline.sources.files.streams.CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr("pipeline.sources.exports.csv_rows._READ_BYTES", chunk_bytes)
    for name, rows in TABLES.items():
        content = SAVED_AS[form](rows)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    batch = read(tmp_path)
    assert rejects(batch) == []
    assert facts(batch) == expected(RECORDS)


def read_cell(tmp_path, column, *texts):
    rows = [ROW | {"hash": f"0x{at:064x}", column: text} for at, text in enumerate(texts)]
    return read(write_tables(tmp_path, {"transactions": rows}))


@pytest.mark.parametrize(
    ("text", "wei"),
    [
        (str(2**256 - 1), 2**256 - 1),
        (hex(2**256 - 1), 2**256 - 1),
        ("0X0A", 10),
        ("007", 7),
        ("+5", 5),
        ("'18446744073709551617", 2**64 + 1),
        ("21000.0", 21000),
        ("1.250.000", 1_250_000),
        ("1,250,000.00", 1_250_000),
        ("1 250", 1250),
        ("7400000000000000001.000000000", 7400000000000000001),
        ("4.83920E+05", 483920),
    ],
)
def test_an_amount_is_exact(tmp_path, text, wei):
    assert read_cell(tmp_path, "value", text).transactions["value"].to_pylist() == [str(wei)]


@pytest.mark.parametrize(
    "text",
    [
        "1683029999",
        "1683029999000",
        "1683029999000000",
        "1683029999.0",
        "0x6450ffef",
        "1.683029999E9",
        "2023-05-02 12:19:59",
        "2023-05-02 12:19:59 UTC",
        "2023-05-02 12:19:59.000000 UTC",
        "2023-05-02T12:19:59Z",
        "2023-05-02T14:19:59+02:00",
        "2023-05-02 07:19:59-05",
        "2023-05-02 17:49:59 +0530",
        "2023/05/02 12:19:59",
        "20230502T121959Z",
        "May-02-2023 12:19:59 PM +UTC",
        "May 2nd, 2023, 12:19:59 p.m.",
        "Tue, 02 May 2023 12:19:59 GMT",
        "Tue May 02 2023 14:19:59 GMT+0200",
        "2023-05-02 12:19:59 +0000 UTC",
        "Tue May  2 12:19:59 UTC 2023",
    ],
)
def test_the_usual_spellings_of_time(tmp_path, text):
    batch = read_cell(tmp_path, "block_timestamp", text)
    assert (rejects(batch), batch.records["timestamp"].to_pylist()) == ([], [1683029999])


def test_another_column_settles_the_thousands(tmp_path):
    batch = read(write_tables(tmp_path, {"a": [ROW | {"value": "1.000", "gas": "1.250.000"}]}))
    assert batch.transactions["value"].to_pylist() == ["1000"]


@pytest.mark.parametrize(("other", "month"), [("5/13/2023", 5), ("13/5/2023", 2)])
def test_another_date_of_the_file_settles_the_order(tmp_path, other, month):
    batch = read_cell(tmp_path, "block_timestamp", "5/2/2023 0:19:59", f"{other} 0:00:00")
    assert rejects(batch) == []
    assert datetime.fromtimestamp(batch.records["timestamp"][0].as_py(), UTC).month == month


@pytest.mark.parametrize(
    ("column", "text", "cause"),
    [
        ("value", "4.7E+18", "has lost digits"),
        ("value", "1.234567890123456789e18", "has lost digits"),
        ("value", "7400000000000000000.0", "was a floating-point number"),
        ("value", "0.25", "is not a whole number"),
        ("value", "1.000", "could be thousands or a fraction"),
        ("value", "1,234", "could be thousands or a fraction"),
        ("value", "-1", "is negative"),
        ("value", "5 ETH", "is not a number"),
        ("value", "#VALUE!", "is not a number"),
        ("value", "true", "is not a number"),
        ("value", str(2**256), "is wider than 256 bits"),
        ("gas", "21000.5", "is not a whole number"),
        ("gas", str(2**64), "is above"),
        ("receipt_status", "2", "is above 1"),
        ("block_timestamp", "5/2/2023 12:19:59", "could be day first or month first"),
        ("block_timestamp", "5/13/23 12:19:59", "has no four-digit year"),
        ("block_timestamp", "2023-05-02 12:19", "has lost its seconds"),
        ("block_timestamp", "May 2023 12:19:59", "has lost its year, month or day"),
        ("block_timestamp", "May 2 12:19:59", "has lost its year, month or day"),
        ("block_timestamp", "2023-05-02", "is not a date with a time of day"),
        ("block_timestamp", "45048.5138", "is not a date with a time of day"),
        ("block_timestamp", "2023-05-02 12:19:59 EST", "is not a date and time in UTC"),
        ("block_timestamp", "2023-02-30 12:19:59", "is no day of the calendar"),
        ("to_address", "0x1234", "is not 20 bytes long"),
        ("to_address", "1.2E+47", "is not 0x hex"),
        ("input", "0xabc", "is not whole bytes"),
    ],
)
def test_what_has_lost_information_is_refused(tmp_path, column, text, cause):
    batch = read_cell(tmp_path, column, ROW[column], text)
    (reject,) = rejects(batch)
    assert (reject["source"], reject["line"]) == (str(tmp_path / "transactions.csv"), 3)
    assert reject["cause"].startswith(f"column {column}: {text!r} {cause}")
    assert len(batch.transactions) == 1


def test_json_integers_of_any_width_are_exact_and_floats_are_refused(tmp_path):
    values = [2**256 - 1, 2**64, "5", 4.7e18, float(2**53), 10**5000]
    rows = [ROW | {"hash": f"0x{at:064x}", "value": "@"} for at in range(len(values))]
    texts = ['"5"' if v == "5" else "1" + "0" * 5000 if v == 10**5000 else str(v) for v in values]
    lines = [json_lines([row]).replace('"@"', text) for row, text in zip(rows, texts, strict=True)]
    (tmp_path / "a.json").write_text("".join(lines))
    batch = read(tmp_path)
    assert batch.transactions["value"].to_pylist() == [str(value) for value in values[:3]]
    assert [reject["line"] for reject in rejects(batch)] == [4, 5, 6]


@pytest.mark.parametrize("ragged", [False, True])
def test_a_field_of_several_megabytes(tmp_path, ragged):
    data = "0x" + "ab" * 3_000_000
    text = csv_text(
        [ROW | {"input": data}, ROW | {"hash": "0x" + "1" * 64, "transaction_index": 1}]
    )
    (tmp_path / "a.csv").write_text(text.replace("\n", "\nx,y\n", 1) if ragged else text)
    assert read(tmp_path).transactions["input"][0].as_py() == data


def test_broken_rows_are_refused_at_their_own_lines(tmp_path):
    header, *lines = csv_text(TABLES["transactions"][:6]).splitlines()
    lines[1] = lines[1].replace(",", ',"', 1)
    lines[3] += ",surplus"
    lines[5] = lines[5].rsplit(",", 4)[0][:-1]
    (tmp_path / "a.csv").write_text("\n".join(["Title", "", header, *lines]))
    batch = read(tmp_path)
    assert [reject["line"] for reject in rejects(batch)] == [5, 7, 9]
    assert batch.transactions["tx_index"].to_pylist() == [0, 2, 4]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({k: v for k, v in ROW.items() if k != "transaction_index"}, "needs: transaction_index"),
        (ROW | {"Value": 1}, "two columns are named value"),
        ({k.replace("value", "Value (ETH)"): v for k, v in ROW.items()}, "not hold exact wei"),
    ],
)
def test_a_table_with_a_wrong_header_is_refused_once(tmp_path, row, cause):
    (reject,) = rejects(read(write_tables(tmp_path, {"a": [row, row]})))
    assert cause in reject["cause"]
