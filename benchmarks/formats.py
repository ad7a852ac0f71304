"""The same blocks in each format: how fast they are read, and memory at ten times the input."""

import json
import random
import sys
import tempfile
from collections import deque
from pathlib import Path

from benchmarks.commands import golem, run
from benchmarks.timing import best_seconds
from pipeline.sources import read_paths
from pipeline.sources.simulated import SimulatedChain
from tests.pipeline.sources.exporters import cryo_tables, etl_tables, json_lines, write_tables

_PARTS = 10
_BLOCKS_A_PART = 150
_TRANSACTIONS_A_BLOCK = 200
_TIMED_PARTS = 3
_FORMATS = ("JSON records", "cryo Parquet", "ethereum-etl CSV, shuffled")
_READ = """import sys, pipeline.sources
for _ in pipeline.sources.read_paths(sys.argv[1:], chain_id=1): pass"""


def _write_parts(work: Path) -> int:
    """Write each part of one chain in every format. Give the transactions in a part."""
    chain = SimulatedChain(seed=1, chain_id=1, transactions_per_block=_TRANSACTIONS_A_BLOCK)
    count = 0
    for part in range(_PARTS):
        records = list(chain.blocks(_BLOCKS_A_PART))
        count += sum(len(record["receipts"]) for record in records) * (part < _TIMED_PARTS)
        as_json, as_parquet, as_csv = (work / name / str(part) for name in _FORMATS)
        as_json.mkdir(parents=True)
        (as_json / "blocks.jsonl").write_text(json_lines(records))
        write_tables(as_parquet, cryo_tables(records), "parquet")
        tables = etl_tables(records)
        for rows in tables.values():
            random.Random(part).shuffle(rows)
        write_tables(as_csv, tables)
    return count


def _parts(work: Path, name: str, count: int) -> list[Path]:
    return [work / name / str(part) for part in range(count)]


def _print_speeds(work: Path, count: int) -> None:
    def read(name: str) -> None:
        deque(read_paths(_parts(work, name, _TIMED_PARTS), chain_id=1), maxlen=0)

    def ingest(name: str) -> None:
        with tempfile.TemporaryDirectory(dir=work) as store:
            paths = _parts(work, name, _TIMED_PARTS)
            done = golem(Path(store), "ingest", *paths, "--chain", 1, "--json")
        if json.loads(done.stdout)["new"] != count:
            sys.exit(f"{name}: {done.stdout}")

    for title, job in (("reading alone", read), ("golem ingest, with start-up", ingest)):
        seconds = best_seconds({name: lambda n=name, j=job: j(n) for name in _FORMATS}, rounds=2)
        print(f"{title}, {count:,} simulated transactions")
        for name, taken in seconds.items():
            ratio = seconds[_FORMATS[0]] / taken
            print(f"  {name:28}{count / taken:9,.0f} tx/s  {ratio:.2f} x JSON")


def _print_memory(work: Path) -> None:
    def read(paths: list[Path]) -> int:
        return run([sys.executable, "-c", _READ, *paths], watch_memory=True).peak_anonymous_bytes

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
        count = _write_parts(Path(folder))
        _print_speeds(Path(folder), count)
        _print_memory(Path(folder))
