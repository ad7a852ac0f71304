"""The share of the ingest rate that is left with 1,000 monitors, on the real blocks.

Each monitor has one address, `control`, and a dollar limit over an hour. The addresses are drawn
from the senders and callees in the blocks, so every one is active in every lap; or they are
made up, and so idle. Reading the settings counts.
"""

import gzip
import json
import random
import resource
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.ingest import BLOCKS, write_laps
from pipeline import Grimoire
from pipeline.core.config import load_config

MONITORS, LAPS, ROUNDS = 1000, 3, 3


def settings(addresses: list[str]) -> str:
    return "".join(
        f'[[monitors]]\nname = "{number}"\naddresses = ["{address}"]\ncontrol = true\n'
        'outflow_usd = 1000000\nwindow = "1h"\n'
        for number, address in enumerate(addresses)
    )


def ingest(path: Path, addresses: list[str]) -> tuple[float, float, int]:
    """Give the wall seconds, the CPU seconds and the monitors' alerts."""
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "golem.toml")).write_text(settings(addresses))
        started, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_SELF)[:2])
        grimoire = Grimoire(Path(folder, "store"), config=load_config(file))
        grimoire.ingest(path)
        wall = time.perf_counter() - started
        cpu = sum(resource.getrusage(resource.RUSAGE_SELF)[:2]) - used
        return wall, cpu, sum(bool(alert.monitor) for alert in grimoire.store.alerts())


def main() -> None:
    if not BLOCKS.exists():
        print("skipped: the real chain data is not in ../shared/data")
        return
    with gzip.open(BLOCKS) as lines:
        rows = [row for line in lines for row in json.loads(line)["block"]["transactions"]]
    seen = sorted({row[key].lower() for row in rows for key in ("from", "to") if row.get(key)})
    draws = random.Random(0)
    cases = {
        "none": [],
        "active": draws.sample(seen, MONITORS),
        "idle": [f"0x{draws.getrandbits(160):040x}" for _ in range(MONITORS)],
    }
    with tempfile.TemporaryDirectory() as folder:
        count = write_laps(path := Path(folder, "laps.jsonl"), LAPS)
        ingest(BLOCKS, cases["active"])  # loads the kernels
        rounds = [{name: ingest(path, each) for name, each in cases.items()} for _ in range(ROUNDS)]
    for name in ("active", "idle"):
        wall, cpu = (
            statistics.median(each["none"][at] / each[name][at] for each in rounds) for at in (0, 1)
        )
        print(
            f"{MONITORS:,} monitors on {name} addresses, {count:,} transactions, "
            f"{rounds[0][name][2]:,} alerts, median of {ROUNDS}: {wall:.0%} of the rate with none "
            f"({cpu:.0%} by CPU time)"
        )
