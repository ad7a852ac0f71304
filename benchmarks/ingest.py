"""The whole ingest beside its peers, the store's size, and how soon commands answer."""

import gzip
import json
import os
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from unittest.mock import patch

from benchmarks.commands import PYTHON, disk_bytes, golem, run
from benchmarks.timing import best_seconds
from tests.support import REAL_DATA

BLOCKS = REAL_DATA / "blocks/mainnet.jsonl.gz"
TRACED = REAL_DATA / "traced/mainnet.jsonl.gz"
FEW = REAL_DATA / "blocks/other-chains.jsonl.gz"
LAPS = 10

# The fields that Golem stores, as text, with no check, score or index.
_COPY = """import duckdb, sys
def struct(names, more=""):
    return "STRUCT(" + ", ".join(f'"{name}" VARCHAR' for name in names.split()) + more + ")"
tx = struct("hash from to nonce value input gas gasPrice type transactionIndex")
log = struct("logIndex address data", ", topics VARCHAR[]")
receipt = struct("gasUsed status contractAddress effectiveGasPrice", f", logs {log}[]")
block = struct("number hash timestamp", f", transactions {tx}[]")
duckdb.sql(f'''COPY (
  SELECT block.number, block.hash AS block_hash, block.timestamp,
    unnest(block.transactions, recursive := true), unnest(receipts, recursive := true)
  FROM read_ndjson('{sys.argv[1]}', columns = {{block: '{block}', receipts: '{receipt}[]'}})
) TO '{sys.argv[2]}/copy.parquet' (COMPRESSION zstd)''')"""


def write_laps(path: Path, laps: int = LAPS, blocks: Path = BLOCKS) -> int:
    """Write the real blocks `laps` times as one chain, 12 s apart. Return the transactions.

    Each lap has hashes of its own, but the same behaviours, which is kind to the index.
    """
    with gzip.open(blocks) as lines:
        records = [json.loads(line) for line in lines]
    with path.open("w") as out:
        for height, record in enumerate(records * laps, 1):
            block, stamp = record["block"], f"0x{height:08x}"
            block.update(number=hex(height), timestamp=hex(1_700_000_000 + 12 * height))
            block.update(parentHash=f"0x{height - 1:064x}", hash=f"0x{height:064x}")
            for transaction, receipt in zip(block["transactions"], record["receipts"], strict=True):
                transaction["hash"] = transaction["hash"][:-8] + stamp[2:]
                for part in (transaction, receipt, *receipt["logs"]):
                    part.update(blockNumber=block["number"], blockHash=block["hash"])
                for part in (receipt, *receipt["logs"]):
                    part["transactionHash"] = transaction["hash"]
            out.write(json.dumps(record, separators=(",", ":")) + "\n")
    return laps * sum(len(record["receipts"]) for record in records)


def _parse(path: Path) -> None:
    with path.open("rb") as lines:
        for line in lines:
            json.loads(line)


def _copy(path: Path) -> None:
    run([PYTHON, "-c", _COPY, str(path), str(path.parent)])


def speed(path: Path, blocks: Path, peers: Mapping[str, Callable[[Path], None]]) -> None:
    count, store = write_laps(path, blocks=blocks), path.with_suffix("")
    ratios: dict[str, list[float]] = {name: [] for name in peers}
    rates = []
    for _ in range(3):
        shutil.rmtree(store, ignore_errors=True)
        taken = best_seconds({name: partial(job, path) for name, job in peers.items()}, rounds=1)
        ingest = golem(store, "ingest", path, "--json")
        if json.loads(ingest.stdout)["new"] != count:
            sys.exit(f"ingest did not store all {count:,} transactions: {ingest.stdout}")
        rates.append(count / ingest.seconds)
        for name, seconds in taken.items():
            ratios[name].append(seconds / ingest.seconds)
    beside = ", ".join(f"{statistics.median(each):.2f}× {name}" for name, each in ratios.items())
    print(
        f"ingest of {count:,} {path.stem} transactions, start-up included, median of 3: "
        f"{statistics.median(rates):,.0f} tx/s, {beside}"
    )
    path.unlink()


def first_run(work: Path) -> None:
    with patch.dict(os.environ, NUMBA_CACHE_DIR=str(work / "kernels")):
        first, second = (golem(work / name, "ingest", FEW).seconds for name in ("first", "second"))
    print(f"the first ingest: {first:.1f} s, {first / second:.1f}× the second, of {second:.2f} s")


def size(store: Path) -> None:
    count = json.loads(golem(store, "ingest", BLOCKS, "--json").stdout)["new"]
    golem(store, "compact")
    tiers = json.loads(golem(store, "status", "--json").stdout)["tiers"]
    parts = ", ".join(f"{t} {tiers[f'{t}_bytes'] / count:.0f}" for t in ("hot", "cold", "index"))
    print(f"store of the real blocks: {disk_bytes(store) / count:.0f} B a transaction ({parts})")


def start_up(store: Path) -> None:
    best = best_seconds(
        {
            "import": lambda: run([PYTHON, "-c", "import duckdb, pyarrow"]),
            "--help": lambda: golem(store, "--help"),
            "top": lambda: golem(store, "top"),
        },
        rounds=9,
    )
    for name in ("--help", "top"):
        ratio = best[name] / best["import"]
        print(f"golem {name}: {best[name]:.2f} s, {ratio:.2f}× the time to import duckdb, pyarrow")


def main() -> None:
    if not BLOCKS.exists():
        print("skipped: the real chain data is not in ../shared/data")
        return
    with tempfile.TemporaryDirectory() as folder:
        size(Path(folder) / "real")
        start_up(Path(folder) / "real")
        first_run(Path(folder))
        speed(Path(folder) / "plain.jsonl", BLOCKS, {"json.loads": _parse, "DuckDB": _copy})
        speed(Path(folder) / "traced.jsonl", TRACED, {"json.loads": _parse})
