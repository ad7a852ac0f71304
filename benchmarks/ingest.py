"""The whole ingest beside `json.loads`, the store's size, and how soon commands answer."""

import gzip
import json
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.commands import PYTHON, disk_bytes, golem, run
from benchmarks.timing import best_seconds
from tests.support import REAL_DATA

BLOCKS = REAL_DATA / "blocks/mainnet.jsonl.gz"
LAPS = 10


def write_laps(path: Path, laps: int = LAPS) -> int:
    """Write the real blocks `laps` times as one chain, 12 s apart. Return the transactions.

    Each lap has hashes of its own, but the same behaviours, which is kind to the index.
    """
    with gzip.open(BLOCKS) as lines:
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


def speed(work: Path) -> None:
    path, store = work / "laps.jsonl", work / "laps"
    count, ratios, rates = write_laps(path), [], []
    for _ in range(3):
        shutil.rmtree(store, ignore_errors=True)
        started = time.perf_counter()
        with path.open("rb") as lines:
            for line in lines:
                json.loads(line)
        parsing = time.perf_counter() - started
        ingest = golem(store, "ingest", path, "--json")
        if json.loads(ingest.stdout)["new"] != count:
            sys.exit(f"ingest did not store all {count:,} transactions: {ingest.stdout}")
        ratios.append(parsing / ingest.seconds)
        rates.append(count / ingest.seconds)
    print(
        f"ingest of {count:,} transactions, start-up included, median of 3: "
        f"{statistics.median(rates):,.0f} tx/s, {statistics.median(ratios):.2f}× json.loads"
    )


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
        speed(Path(folder))
