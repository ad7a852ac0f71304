"""The reading commands at ten times the rows, with many labels and watches, and on a huge row.

Times are processor seconds on a newly opened store, without start-up, the least of three.
It needs about an hour and 10 GB of temporary disk. `python -m benchmarks.queries 100000 DIR`
starts from a smaller store, and keeps the stores in that folder for the next run.
"""

import contextlib
import random
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

import msgspec

from pipeline import Grimoire
from pipeline.core.config import GolemConfig
from pipeline.evm.names import Names
from pipeline.evm.transaction import unpack
from pipeline.learning.labels.teacher import label_entry
from pipeline.sources.simulated import SimulatedChain
from storage.types.entries import WatchEntry

Reads = dict[str, Callable[[Grimoire], object]]

_PER_BLOCK = 150
_LABELS, _WATCHES, _CATEGORIES, _MUTED_ONE_IN = 10_000, 5000, 8, 20
_HUGE_LOGS = 200_000


def opened(path: Path) -> Grimoire:
    return Grimoire(path, config=GolemConfig())


def compare(stores: dict[str, Path], reads: Reads) -> None:
    print(f"\n| | {' | '.join(stores)} | Ratio |\n|---|---|---|---|")
    for name, read in reads.items():
        best = dict.fromkeys(stores, float("inf"))
        for label, path in list(stores.items()) * 3:
            golem, started = opened(path), time.process_time()
            read(golem)
            best[label] = min(best[label], time.process_time() - started)
        first, second = best.values()
        print(f"| {name} | {first:.3f} | {second:.3f} | {second / first:.1f} |", flush=True)


def reads_of(path: Path) -> Reads:
    """Ask about a row of high score, the sender of the best row, and the busiest contract."""
    golem = opened(path)
    best = golem.store.best(50, ["hash", "from_address"]).to_pylist()
    wanted, rare = best[-1]["hash"], best[0]["from_address"]
    [(busy,)] = golem.store.sql("SELECT mode(to_address) FROM transactions").rows
    return {
        "`top`": lambda golem: golem.top(),
        "`--touching` a rare address": lambda golem: golem.top(touching=rare),
        "`--touching` the busiest": lambda golem: golem.top(touching=busy),
        "`--kind swap`": lambda golem: golem.top(kind="swap"),
        "`find swap`": lambda golem: golem.find("swap"),
        "`find flash_loan`": lambda golem: golem.find("flash_loan"),
        "`find` a rare address": lambda golem: golem.find(rare),
        "`similar`": lambda golem: golem.similar(wanted),
        "`explain`": lambda golem: golem.explain(wanted),
        "SQL by hash": lambda golem: golem.sql("FROM transactions WHERE hash = ?", [wanted]),
        "SQL by sender": lambda g: g.sql("FROM transactions WHERE from_address = ?", [rare]),
        "SQL `transfers` by party": lambda g: g.sql("FROM transfers WHERE to_address = ?", [rare]),
    }


def built(work: Path, rows: int) -> Path:
    """A smaller store is the beginning of a larger one."""
    if not (path := work / str(rows)).exists():
        chain = SimulatedChain(transactions_per_block=_PER_BLOCK)
        opened(path).ingest_records(chain.blocks(rows // _PER_BLOCK, incidents_at=[300]))
        opened(path).compact()
    return path


def growth(work: Path, rows: int) -> None:
    stores = {f"{size:,} rows": built(work, size) for size in (rows, 10 * rows)}
    compare(stores, reads_of(built(work, rows)))


def _teach(path: Path, rows: int) -> None:
    """Label rows by their function, and watch senders. Some of the labels mute."""
    golem, names, pick = opened(path), Names(GolemConfig()), random.Random(1)
    chosen = unpack(golem.store.fetch_rows(0, pick.sample(range(rows - _PER_BLOCK), _LABELS)))
    for place, stored in enumerate(chosen):
        name = f"category {int(stored.row['selector'] or '0', 16) % _CATEGORIES}"
        entry = label_entry(stored, names, name)
        golem.store.journal.append(msgspec.structs.replace(entry, mute=not place % _MUTED_ONE_IN))
    senders = sorted({stored.row["from_address"] for stored in chosen})
    for address in [*senders, *(f"0x{n:040x}" for n in range(2**150, 2**150 + _WATCHES))][
        :_WATCHES
    ]:
        golem.store.journal.append(WatchEntry(None, address))
    golem.label(chosen[0].row["hash"], "category 0")


def taught(work: Path, rows: int) -> None:
    plain, busy = work / "untaught", work / "taught"
    shutil.rmtree(plain, ignore_errors=True)
    shutil.copytree(built(work, rows), plain)
    if not busy.exists():
        _teach(shutil.copytree(plain, busy), rows)
    wanted, notes = opened(plain).store.best(50, ["hash"])["hash"][-1].as_py(), count()
    reads: Reads = {
        "`top`": lambda golem: golem.top(),
        "`label`": lambda golem: golem.label(wanted, "category 1", note=str(next(notes))),
        "`explain`": lambda golem: golem.explain(wanted),
    }
    compare({"None": plain, f"{_LABELS:,} labels, {_WATCHES:,} watches": busy}, reads)


def _airdrop(logs: int) -> Iterator[dict]:
    [record] = SimulatedChain(transactions_per_block=_PER_BLOCK).blocks(1)
    receipt = next(r for r in record["receipts"] if r["logs"] and len(r["logs"][0]["topics"]) == 3)
    model = receipt["logs"][0]
    receipt["logs"] = [
        model | {"topics": [*model["topics"][:2], f"0x{2**159 + n:064x}"], "logIndex": hex(n)}
        for n in range(logs)
    ]
    yield record


def huge(work: Path, _: int) -> None:
    stores = {f"{logs:,} logs": work / f"logs{logs}" for logs in (_HUGE_LOGS // 20, _HUGE_LOGS)}
    for logs, path in zip((_HUGE_LOGS // 20, _HUGE_LOGS), stores.values(), strict=True):
        if not path.exists():
            opened(path).ingest_records(_airdrop(logs))
    [(wanted,)] = opened(path).store.sql("SELECT arg_max(hash, log_count) FROM transactions").rows
    reads: Reads = {
        "`top`": lambda golem: golem.top(_PER_BLOCK, fold=False),
        "`explain`": lambda golem: golem.explain(wanted),
    }
    compare(stores, reads)


def main(rows: str = "1000000", folder: str | None = None, *cases: str) -> None:
    with contextlib.nullcontext(folder) if folder else tempfile.TemporaryDirectory() as work:
        for case in (growth, taught, huge):
            if not cases or case.__name__ in cases:
                case(Path(work), int(rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
