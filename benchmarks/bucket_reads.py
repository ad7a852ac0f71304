"""What a reader with an empty cache asks of a bucket, at one and at ten times the store.

It counts requests and bytes, which are the same on any service, so a folder is the bucket.
`python -m benchmarks.bucket_reads 20000 DIR` starts smaller, and keeps the stores in that folder.
"""

import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks.queries import Reads, built
from pipeline import Grimoire
from pipeline.core.config import GolemConfig
from pipeline.core.config.store import StoreConfig
from pipeline.runtime.engine.shard import ShardEngine
from pipeline.sources.records import decode_objects
from pipeline.sources.simulated import SimulatedChain
from storage.bucket.objects import Bucket


@contextmanager
def _counted() -> Iterator[Counter[str]]:
    counts: Counter[str] = Counter()

    def counting(request: Callable[..., Any]) -> Callable[..., Any]:
        def counted(*args: Any) -> Any:
            counts["requests"] += 1
            answer = request(*args)
            counts["bytes"] += 0 if isinstance(answer, dict) else len(answer)
            return answer

        return counted

    with ExitStack() as patches:
        for name in ("get", "read", "sizes"):
            patches.enter_context(patch.object(Bucket, name, counting(getattr(Bucket, name))))
        yield counts


def _opened(folder: Path | str, store: Path) -> Grimoire:
    bucket = store.with_suffix(".bucket").resolve().as_uri()
    return Grimoire(folder, config=GolemConfig(store=StoreConfig(bucket=bucket)))


def _live(path: Path) -> Path:
    """An hour of blocks, a commit each, all still in the warm log."""
    if not path.exists():
        golem = _opened(path, path)
        with ShardEngine(golem.store, 0, golem.config, None) as engine:
            for record in SimulatedChain(transactions_per_block=150).blocks(299):
                engine.process(decode_objects([record], source="live"))
                engine.writer.flush()
    return path


def main(rows: str = "100000", keep: str | None = None) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        stores = [built(Path(keep or temporary), int(rows) * times) for times in (1, 10)]
        for store in stores:
            _opened(store, store).store.writer(0).close()  # which moves it into the bucket
        stores.append(_live(Path(keep or temporary, "live")))
        wanted = _opened(stores[0], stores[0]).store.fetch(0, [10_000], ["hash"])["hash"][0].as_py()
        reads: Reads = {
            "`top`": lambda golem: golem.top(),
            "A row by its hash, with its logs": lambda golem: golem.store.find(wanted),
            "SQL by hash": lambda golem: golem.sql("FROM transactions WHERE hash = ?", [wanted]),
            "`explain`": lambda golem: golem.explain(wanted),
            "`similar`": lambda golem: golem.similar(wanted),
        }
        print(f"| Requests, MB | {int(rows):,} rows | Ten times | An hour, live | Ratios |")
        print("|---|---|---|---|---|")
        for name, read in reads.items():
            found = []
            for store in stores:
                with tempfile.TemporaryDirectory() as empty, _counted() as counts:
                    read(_opened(empty, store))
                found.append((counts["requests"], counts["bytes"] / 1e6))
            cells = [f"{requests}, {size:.1f}" for requests, size in found]
            ratios = ", ".join(f"{found[1][n] / found[0][n]:.1f}" for n in range(2))
            print(f"| {name} | {' | '.join(cells)} | {ratios} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
