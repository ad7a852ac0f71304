"""How ingest and the commands fare as a store grows tenfold, on the simulated chain.

It needs about ten minutes and 15 GB of temporary disk. `python -m benchmarks.scale 100000`
starts from a smaller store.
"""

import json
import sys
import tempfile
from pathlib import Path

import msgspec

from benchmarks.commands import disk_bytes, golem
from benchmarks.timing import best_seconds
from pipeline.sources.simulated import SimulatedChain

GROWTH = 10
_PER_BLOCK = 150


def simulate(work: Path, transactions: int) -> list[Path]:
    """Write the chain as `GROWTH` files of about `transactions` each, and then one more block."""
    chain, blocks = SimulatedChain(transactions_per_block=_PER_BLOCK), transactions // _PER_BLOCK
    paths = [work / f"part{number:02}.jsonl" for number in range(GROWTH + 1)]
    for path, count in zip(paths, [blocks] * GROWTH + [1], strict=True):
        with path.open("wb") as out:
            for record in chain.blocks(count, incidents_at=[blocks // 2]):
                out.write(msgspec.json.encode(record) + b"\n")
    return paths


def rows(store: Path, query: str) -> list[dict]:
    return list(map(json.loads, golem(store, "sql", query, "--json").stdout.splitlines()))


def load(store: Path, paths: list[Path]) -> dict[str, float]:
    ingest = golem(store, "ingest", *paths, "--json", watch_memory=True)
    count = json.loads(ingest.stdout)["new"]
    (distinct,) = rows(store, "SELECT count(DISTINCT behaviour_id) AS n FROM transactions")
    return {
        "transactions": count,
        "distinct behaviours": distinct["n"],
        "ingest, tx/s": count / ingest.seconds,
        "peak anonymous memory, MB": ingest.peak_anonymous_bytes / 1e6,
        "disk, B a transaction": disk_bytes(store) / count,
    }


def questions(store: Path, last_block: Path) -> dict[str, list[object]]:
    """Ask about a transaction with logs, in the middle of the store."""
    middle = "(SELECT max(block_number) // 2 FROM blocks)"
    (row,) = rows(
        store,
        f"SELECT hash FROM transactions WHERE block_number = {middle} AND log_count > 3 "
        "ORDER BY tx_index LIMIT 1",
    )
    return {
        "top": ["top"],
        "explain": ["explain", row["hash"]],
        "similar": ["similar", row["hash"]],
        "look-up by hash in SQL": [
            "sql",
            f"SELECT * FROM transactions WHERE hash = '{row['hash']}'",
        ],
        "restart (ingest one block)": ["ingest", last_block],
    }


def main(transactions: int = 500_000) -> None:
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        *paths, last_block = simulate(work, transactions)
        golem(work / "warm-up", "ingest", last_block)
        stores = [work / "small", work / "large"]
        small, large = load(stores[0], paths[:1]), load(stores[1], paths)
        asked = [questions(store, last_block) for store in stores]
        for name in asked[0]:
            jobs = {
                store.name: lambda store=store, args=own[name]: golem(store, *args)
                for store, own in zip(stores, asked, strict=True)
            }
            best = best_seconds(jobs)
            small[f"{name}, ms"], large[f"{name}, ms"] = best["small"] * 1e3, best["large"] * 1e3
    for name, before in small.items():
        print(f"{name:32} {before:12,.0f} {large[name]:12,.0f} {large[name] / before:7.2f}×")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
