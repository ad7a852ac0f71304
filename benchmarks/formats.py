"""The same blocks in each format: how fast they are read, and memory at ten times the input."""

import json
import random
import sys
import tempfile
from collections import deque
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.commands import PYTHON, golem, run
from benchmarks.timing import best_seconds
from pipeline.sources.reading import Reading
from pipeline.sources.simulated import SimulatedChain
from tests.pipeline.sources.exporters import cryo_tables, csv_text, etl_tables

_PARTS = 10
_BLOCKS_A_PART = 150
_TRANSACTIONS_A_BLOCK = 200
_BLOCK_SECONDS = 12
_TIMED_PARTS = 3
_FORMATS = ("JSON records", "cryo Parquet", "ethereum-etl CSV, shuffled")
_READ = """import sys, pipeline.sources.reading
for _ in pipeline.sources.reading.Reading(sys.argv[1:], chain_id=1): pass"""


def _write_parts(work: Path) -> int:
    """Write one chain in every format, and give the transactions in a part.

    Each part is the first again, at later heights and with new hashes.
    """
    chain = SimulatedChain(
        seed=1,
        chain_id=1,
        block_seconds=_BLOCK_SECONDS,
        transactions_per_block=_TRANSACTIONS_A_BLOCK,
    )
    records = list(chain.blocks(_BLOCKS_A_PART))
    cryo = {name: pa.Table.from_pylist(rows) for name, rows in cryo_tables(records).items()}
    etl = {name: _shuffled_text(rows) for name, rows in etl_tables(records).items()}
    for part in range(_PARTS):
        as_json, as_parquet, as_csv = folders = [work / name / str(part) for name in _FORMATS]
        for folder in folders:
            folder.mkdir(parents=True)
        _move_records(records, part)
        (as_json / "blocks.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(records))
        for name, table in cryo.items():
            pq.write_table(_moved(table, part), as_parquet / name, compression="lz4")
        for name, table in etl.items():
            pyarrow.csv.write_csv(_moved(table, part), as_csv / name)
    return sum(len(record["receipts"]) for record in records)


def _shuffled_text(rows: list[dict[str, Any]]) -> pa.Table:
    random.Random(1).shuffle(rows)
    text = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(rows[0], pa.string()))
    return pyarrow.csv.read_csv(pa.BufferReader(csv_text(rows).encode()), convert_options=text)


def _moved(table: pa.Table, part: int) -> pa.Table:
    columns = dict(zip(table.column_names, table.columns, strict=True))
    for name, column in columns.items():
        if name.endswith(("number", "timestamp")):
            step = _BLOCKS_A_PART * (1 if name.endswith("number") else _BLOCK_SECONDS)
            columns[name] = pc.add(column.cast(pa.int64()), part * step)
        elif name.endswith("hash"):
            start = f"0x{part:02x}".encode() if column.type == pa.string() else bytes([part])
            columns[name] = pc.binary_replace_slice(column, 0, len(start), start)
    return pa.table(columns)


def _move_records(records: list[dict[str, Any]], part: int) -> None:
    step = _BLOCKS_A_PART if part else 0
    for record in records:
        block, receipts = record["block"], record["receipts"]
        block["number"] = hex(int(block["number"], 16) + step)
        block["timestamp"] = hex(int(block["timestamp"], 16) + step * _BLOCK_SECONDS)
        logs = [log for receipt in receipts for log in receipt["logs"]]
        for item in (block, *block["transactions"], *receipts, *logs):
            for key in item.keys() & {"hash", "parentHash", "blockHash", "transactionHash"}:
                item[key] = f"0x{part:02x}{item[key][4:]}"
            if "blockNumber" in item:
                item["blockNumber"] = block["number"]


def _parts(work: Path, name: str, count: int) -> list[Path]:
    return [work / name / str(part) for part in range(count)]


def _print_speeds(work: Path, count: int) -> None:
    def read(name: str) -> None:
        deque(Reading(_parts(work, name, _TIMED_PARTS), chain_id=1), maxlen=0)

    def ingest(name: str) -> None:
        with tempfile.TemporaryDirectory(dir=work) as store:
            paths = _parts(work, name, _TIMED_PARTS)
            done = golem(Path(store), "ingest", *paths, "--chain", 1, "--json")
        if json.loads(done.stdout)["new"] != count:
            sys.exit(f"{name}: {done.stdout}")

    for title, job in (("reading alone", read), ("golem ingest, with start-up", ingest)):
        seconds = best_seconds({name: lambda n=name, j=job: j(n) for name in _FORMATS}, rounds=3)
        print(f"{title}, {count:,} simulated transactions")
        for name, taken in seconds.items():
            ratio = seconds[_FORMATS[0]] / taken
            print(f"  {name:28}{count / taken:9,.0f} tx/s  {ratio:.2f} x JSON")


def _print_memory(work: Path) -> None:
    def read(paths: list[Path]) -> int:
        return run([PYTHON, "-c", _READ, *map(str, paths)], watch_memory=True).peak_anonymous_bytes

    def ingest(paths: list[Path]) -> int:
        with tempfile.TemporaryDirectory(dir=work) as store:
            done = golem(Path(store), "ingest", *paths, "--chain", 1, watch_memory=True)
        return done.peak_anonymous_bytes

    for title, job in (("reading alone", read), ("golem ingest", ingest)):
        print(f"peak anonymous memory, {title}: one part, then {_PARTS}")
        for name in _FORMATS:
            small, large = (job(_parts(work, name, count)) for count in (1, _PARTS))
            print(f"  {name:28}{small >> 20:5} MiB {large >> 20:5} MiB  {large / small:.2f} x")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        count = _TIMED_PARTS * _write_parts(Path(folder))
        _print_speeds(Path(folder), count)
        _print_memory(Path(folder))
