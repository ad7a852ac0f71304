"""The memories on real blocks: drift, `find`, ancestors, and what they cost an ingest."""

import gzip
import json
import random
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import count, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.timing import best_seconds
from hdc.memory.measures import cosine
from pipeline import Grimoire
from pipeline.core.config import GolemConfig
from pipeline.core.config.memories import MemoriesConfig
from pipeline.evm.facts import Facts
from pipeline.evm.names import Names
from pipeline.learning.learner import Tick
from pipeline.learning.memories.episodes import vector_of
from pipeline.learning.memories.results import Drift
from pipeline.learning.memories.traffic import Traffic, TrafficState
from pipeline.learning.protocols.protocols import Protocols
from pipeline.query.memories.familiarity import familiarity, sightings
from pipeline.query.memories.legacy.imported import ancestors_of
from pipeline.sources.records import decode_lines
from pipeline.sources.simulated import SimulatedChain
from tests.support import REAL_DATA

BLOCKS, EXPLOITS = REAL_DATA / "blocks/mainnet.jsonl.gz", REAL_DATA / "labelled/exploits.jsonl.gz"

# Knows nothing of the events that `find` goes by: a token goes from a lender to a borrower, and
# the same amount, with a fee of up to 1.1%, comes back. Some sources do not number their logs.
LENT_AND_REPAID = """
    SELECT DISTINCT tx_hash
    FROM token_transfers lent JOIN token_transfers repaid USING (tx_hash, token_address)
    WHERE repaid.to_address = lent.from_address AND repaid.from_address = lent.to_address
      AND lent.from_address <> lent.to_address AND lent.value::DOUBLE > 0
      AND repaid.value::DOUBLE BETWEEN lent.value::DOUBLE AND 1.011 * lent.value::DOUBLE
      AND coalesce(repaid.log_index > lent.log_index, true)"""


def blocks_by_year() -> dict[int, list[Facts]]:
    with gzip.open(BLOCKS) as lines:
        batch = decode_lines(lines.read().splitlines(), source=BLOCKS.name, first_line=1)
    facts, years = Facts.of(batch), defaultdict[int, list[Facts]](list)
    for start, stop in pairwise(np.unique(batch.tx_offsets).tolist()):
        year = datetime.fromtimestamp(facts.timestamp[start], UTC).year
        years[year].append(facts.slice(start, stop))
    return years


def drift_in(blocks: list[Facts]) -> Iterator[Drift]:
    """Play blocks in the given order, with a Delta tick as soon as its rows have passed."""
    config, rows = GolemConfig(), 0
    protocols, settings = Protocols(config, 1), config.memories
    traffic = Traffic(
        TrafficState(), [], settings=settings, names=Names(), chain_id=1, emit=lambda _: None
    )
    for block in blocks:
        if rows >= config.clock.delta_min_rows:
            protocols.tick(Tick(0, 0, delta=True))
            yield from traffic.close(0)
            rows = 0
        assigned = protocols.assign(block)
        traffic.sample.add(block, assigned)
        rows += len(block)


def critical_in_shuffles(blocks: list[Facts], shuffles: int) -> dict[str, list[bool]]:
    chance = random.Random(0)
    critical: dict[str, list[bool]] = {"chain": [], "protocol": []}
    for _ in range(shuffles):
        for drift in drift_in(chance.sample(blocks, len(blocks))):
            critical["protocol" if drift.protocol else "chain"].append(drift.severity == "critical")
    return critical


def first_alarm(blocks: list[Facts]) -> Drift | None:
    return next((d for d in drift_in(blocks) if d.severity == "critical" and not d.protocol), None)


def flash_loan_precision(grimoire: Grimoire) -> tuple[int, int]:
    found = {row.hash for row in grimoire.find("flash_loan", n=10**6)}
    confirmed = {tx_hash for (tx_hash,) in grimoire.store.sql(LENT_AND_REPAID).rows}
    return len(found & confirmed), len(found)


def _drift() -> None:
    years, chance = blocks_by_year(), random.Random(0)
    for year in (2022, 2023):
        for scope, flags in critical_in_shuffles(years[year], 100).items():
            print(f"drift, {year} shuffled, {scope}: {sum(flags)} of {len(flags)} windows critical")
    eras = years[2021], years[2023]
    alarm = first_alarm([*eras[0], *eras[1]])
    print("drift, 2021 then 2023:", alarm and "; ".join(map(str, alarm.moved)))
    orders = ([b for era in eras for b in chance.sample(era, len(era))] for _ in range(40))
    print(f"  each year shuffled: fires in {sum(map(bool, map(first_alarm, orders)))} of 40 orders")


def _search_and_ancestors(folder: Path) -> None:
    with gzip.open(EXPLOITS) as lines:
        incidents = {r["transaction"]["hash"]: r["incident"] for r in map(json.loads, lines)}
    parent, heir = (Grimoire(folder / name, config=GolemConfig()) for name in ("parent", "heir"))
    parent.ingest(BLOCKS, EXPLOITS)
    print("find flash_loan: {} of {} confirmed by SQL".format(*flash_loan_precision(parent)))

    rows = parent.store.query(
        "SELECT hash, chain_id, log_count, features FROM transactions"
    ).to_pylist()
    taught = {r["hash"] for r in rows if r["hash"] in incidents and r["log_count"] > 3}
    _likeness(parent, [row for row in rows if row["hash"] in taught], incidents)
    labels = folder / "labels.csv"
    labels.write_text("hash,label\n" + "".join(f"{tx},exploit\n" for tx in sorted(taught)))
    parent.label_file(labels)
    legacy = heir.import_legacy(parent.export_legacy(folder / "legacy").path)
    ancestors, hits = ancestors_of(heir.store), Counter[str]()
    for row in rows:
        kind = "taught" if row["hash"] in taught else "ordinary"
        if kind == "taught" or (row["hash"] not in incidents and row["hash"].endswith("0")):
            wanted = row["hash"] if kind == "taught" else "exploit"
            seen = sightings(ancestors, vector_of(row["features"]))
            hits.update({kind: 1, f"{kind} seen": any(wanted in s.lesson for s in seen)})
    print(f"legacy of {legacy.lessons} lessons: {legacy.size_bytes:,} bytes")
    print(f"  labelled exploits recalled by the heir: {hits['taught seen']} of {hits['taught']}")
    print(f"  ordinary rows likened to one: {hits['ordinary seen']} of {hits['ordinary']}")


def _likeness(
    grimoire: Grimoire, exploits: list[dict[str, Any]], incidents: dict[str, str]
) -> None:
    """What the bars of `recall` and `explain` are set by."""
    vectors = np.array([vector_of(row["features"]) for row in exploits])
    cases = np.array([incidents[row["hash"]] for row in exploits])
    cosines = np.array([cosine(vectors, vector) for vector in vectors])[cases[:, None] != cases]
    print(
        "cosine of two incidents: median {:.2f}, 99% {:.2f}".format(
            *np.quantile(cosines, [0.5, 0.99])
        )
    )
    ordinary = "SELECT hash FROM transactions WHERE block_number BETWEEN 17686110 AND 17686132"
    samples = {
        "ordinary": [
            tx for (tx,) in grimoire.store.sql(f"{ordinary} ORDER BY hash LIMIT 100").rows
        ],
        "exploits": sorted(r["hash"] for r in exploits if r["chain_id"] == 1)[:100],
    }
    for name, hashes in samples.items():
        rows = grimoire.store.find(
            hashes, columns=["chain_id", "features"]
        ).transactions.to_pylist()
        verdicts = Counter(familiarity(grimoire.store, Names(), row).verdict for row in rows)
        print(f"familiarity of {len(rows)} {name}: {dict(verdicts.most_common())}")


def _ingest_rate(folder: Path) -> None:
    path, stores = folder / "chain.jsonl", count()
    path.write_text("".join(json.dumps(r) + "\n" for r in SimulatedChain().blocks(600)))
    for name, source in (("simulated chain", path), ("real blocks", BLOCKS)):

        def ingest(enabled: bool, source: Path = source) -> None:
            config = GolemConfig(memories=MemoriesConfig(enabled=enabled))
            Grimoire(folder / f"store{next(stores)}", config=config).ingest(source)

        seconds = best_seconds({"on": lambda: ingest(True), "off": lambda: ingest(False)}, 3)
        print(f"ingest, {name}: {seconds['off'] / seconds['on']:.2f} of the rate without memories")


def main() -> None:
    if not REAL_DATA.is_dir():
        sys.exit("the real chain data is not in ../shared/data")
    _drift()
    with tempfile.TemporaryDirectory() as folder:
        _search_and_ancestors(Path(folder))
        _ingest_rate(Path(folder))
