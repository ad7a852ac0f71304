"""Reads of the same rows in 120 and in 12,000 files, and as live commits against compacted.

Times are processor seconds on a newly opened store, without start-up. It takes several minutes.
"""

import shutil
import sys
import tempfile
from itertools import pairwise
from pathlib import Path

from benchmarks.queries import compare, opened, reads_of
from pipeline.core.config import GolemConfig
from pipeline.runtime.engine.shard import ShardEngine
from pipeline.sources.records import decode_objects
from pipeline.sources.simulated import SimulatedChain
from storage.files.cold import part_name, write_part
from storage.files.disk import Disk
from storage.types.schema import numbers
from storage.types.selection import EVERYTHING

_TABLES = ("transactions", "logs", "blocks")


class _Unsynced(Disk):
    def sync(self, path: Path) -> None:
        pass


def _split(path: Path, files: int) -> None:
    """Cut a compacted store's files into so many, by height, as if nothing were ever merged."""
    store = opened(path).store
    with store.writer(0) as writer:
        manifest, snapshot, parts = writer._manifest, store.snapshots()[0], []
        for table in _TABLES:
            rows = snapshot.collect(table, snapshot.columns(table), EVERYTHING).combine_chunks()
            heights, chain = numbers(rows["block_number"]), rows["chain_id"][0].as_py()
            count = files // len(_TABLES)
            cuts = heights.searchsorted([1 + heights[-1] * n // count for n in range(count + 1)])
            for start, stop in pairwise(cuts):
                number = manifest.new_number()
                target = path / "cold" / part_name(0, table, chain, number)
                place = {"number": number, "table": table, "chain_id": chain}
                parts.append(
                    write_part(_Unsynced(), target, [rows[start:stop]], **place, most_rows=0)
                )
        with manifest.edit() as edit:
            edit.catalog.loose = list(filter(None, parts))
        writer.compactor.add_bounds()
        writer.compactor.rebuild_keys()  # which then tell each address's files, as archiving does


def _compare(stores: dict[str, Path]) -> None:
    compare(stores, reads_of(next(iter(stores.values()))))


def many_files(work: Path) -> None:
    few, many = work / "few", work / "many"
    opened(few).ingest_records(SimulatedChain(transactions_per_block=5).blocks(4000))
    opened(few).compact()
    shutil.copytree(few, many)
    _split(few, 120)
    _split(many, 12_000)
    _compare({f"{opened(p).store.status().shards[0].cold_files:,} files": p for p in (few, many)})


def live(work: Path, per_block: int = 5, commits: int = 480) -> None:
    warm, cold = work / f"live{per_block}", work / f"compacted{per_block}"
    config = GolemConfig()
    with ShardEngine(opened(warm).store, 0, config, None) as engine:
        # A block a second, so that every commit stays in the warm window.
        chain = SimulatedChain(transactions_per_block=per_block, block_seconds=1)
        for record in chain.blocks(commits):
            engine.process(decode_objects([record], source="live"))
    shutil.copytree(warm, cold)
    opened(cold).compact()
    _compare({"Compacted": cold, f"{commits} commits of {per_block} rows": warm})


def main(*cases: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for case in cases or ("live", "many_files"):
            {"live": live, "many_files": many_files}[case](Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
