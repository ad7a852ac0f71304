"""What teaching achieves on real transactions: muting, and classifying from a few examples."""

import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pipeline import Grimoire
from pipeline.core.config import GolemConfig
from pipeline.evm.names import Names
from pipeline.evm.transaction import find_each
from pipeline.learning.labels.teacher import label_entry
from storage.types.entries import UnlabelEntry
from tests.support import REAL_DATA, read_records

Record = dict[str, Any]

# Three ways to say what "the same behaviour" is. Muting itself uses none of them.
GROUPINGS = {
    "fingerprint": ("behaviour_id",),
    "contract and function": ("to_address", "selector"),
    "function alone": ("selector",),
}
# A smaller part of this sample holds hardly any behaviour more than five times.
QUEUE_SHARE = 0.1
BEHAVIOURS, EXAMPLES = 10, 5


def ingest_history(grimoire: Grimoire, data: Path) -> dict[str, str]:
    """Ingest mainnet's blocks, samples and exploits in chain order. Returns incidents by hash."""
    exploits = [r for r in read_records(data / "labelled/exploits.jsonl.gz") if r["chain_id"] == 1]
    records = read_records(data / "blocks/mainnet.jsonl.gz")
    records += read_records(data / "labelled/sampled.jsonl.gz") + exploits
    grimoire.ingest_records(sorted(records, key=_height))
    return {record["transaction"]["hash"]: record["incident"] for record in exploits}


def _height(record: Record) -> int:
    if "block" in record:
        return int(record["block"]["number"], 16)
    return int(record["receipt"].get("blockNumber") or record["transaction"]["blockNumber"], 16)


@dataclass(frozen=True)
class Muting:
    later: int
    later_muted: int
    incidents: int
    incidents_lost: int


class MutingTrial:
    """Mutes examples from the queue, sees what leaves it, and takes the mutes back."""

    def __init__(self, grimoire: Grimoire, incidents: dict[str, str], scratch: Path) -> None:
        self._grimoire, self._incidents, self._file = grimoire, incidents, scratch / "mutes.csv"
        size = int(QUEUE_SHARE * grimoire.status().transactions)
        self._queue = grimoire.sql(
            "SELECT hash, behaviour_id, to_address, selector, block_number, tx_index, score "
            f"FROM transactions ORDER BY score DESC LIMIT {size}"
        )
        self._ordinary = [row for row in self._queue if row["hash"] not in incidents]

    def most_frequent(self, grouping: str) -> Muting:
        groups = defaultdict(list)
        for row in sorted(self._ordinary, key=lambda row: (row["block_number"], row["tx_index"])):
            key = tuple(row[column] for column in GROUPINGS[grouping])
            if None not in key:
                groups[key].append(row["hash"])
        frequent = sorted(groups.values(), key=len, reverse=True)[:BEHAVIOURS]
        examples = [tx_hash for group in frequent for tx_hash in group[:EXAMPLES]]
        return self._run(examples, [tx_hash for group in frequent for tx_hash in group[EXAMPLES:]])

    def highest(self, count: int) -> Muting:
        """Mute the ordinary rows that look most like incidents."""
        return self._run([row["hash"] for row in self._ordinary[:count]], [])

    def _run(self, examples: list[str], later: list[str]) -> Muting:
        grimoire = self._grimoire
        self._file.write_text("".join(f"{tx_hash},noise\n" for tx_hash in examples))
        grimoire.label_file(self._file, mute=True)
        stays = {row.hash for row in grimoire.top(len(self._queue), fold=False)}
        _forget(grimoire)
        before = {row["hash"] for row in self._queue} & set(self._incidents)
        found, kept = ({self._incidents[h] for h in hashes} for hashes in (before, before & stays))
        return Muting(len(later), len(set(later) - stays), len(found), len(found - kept))


def classify_arbitrage(grimoire: Grimoire, data: Path, draws: int = 20) -> tuple[float, float]:
    """Teach ten examples a class, and classify the other eighty: the shares right and unknown."""
    cases = [r for r in read_records(data / "labelled/arbitrage.jsonl.gz") if r["chain_id"] == 56]
    grimoire.ingest_records(cases)
    hashes = np.array([case["transaction"]["hash"] for case in cases])
    truth = np.array([case["label"] for case in cases])
    shares = []
    for taught in _draws(truth, draws):
        rest = np.setdiff1d(np.arange(len(cases)), taught)
        answers = _classified(
            grimoire, dict(zip(hashes[taught], truth[taught], strict=True)), hashes[rest]
        )
        shares.append([np.mean(answers == truth[rest]), np.mean(answers == "")])
    right, unknown = np.mean(shares, axis=0).tolist()
    return right, unknown


def classify_exploits(
    grimoire: Grimoire, incidents: dict[str, str], draws: int = 10
) -> tuple[float, float]:
    """Teach five exploits and nothing else: the shares of other exploits, and the rest, named."""
    rows = grimoire.sql("SELECT hash FROM transactions ORDER BY hash LIMIT 200")
    ordinary = [row["hash"] for row in rows if row["hash"] not in incidents]
    shares = []
    for seed in range(draws):
        taught = np.random.default_rng(seed).choice(sorted(incidents), 5, replace=False)
        known = {incidents[tx_hash] for tx_hash in taught}
        others = [tx_hash for tx_hash in incidents if incidents[tx_hash] not in known]
        named = _classified(grimoire, dict.fromkeys(taught, "exploit"), others + ordinary) != ""
        shares.append([named[: len(others)].mean(), named[len(others) :].mean()])
    found, false = np.mean(shares, axis=0).tolist()
    return found, false


def _classified(grimoire: Grimoire, taught: dict[str, str], hashes: Iterable[str]) -> Any:
    """Label, classify and unlabel, without waking the engine each time: it learns no category."""
    names, journal = Names(), grimoire.store.journal
    for stored in find_each(grimoire.store, taught, None):
        journal.append(label_entry(stored, names, str(taught[stored.row["hash"]])))
    answers = np.array([answer.label or "" for answer in grimoire.classify(hashes)])
    _forget(grimoire)
    return answers


def _forget(grimoire: Grimoire) -> None:
    for label in grimoire.store.labels():
        grimoire.store.journal.append(UnlabelEntry(label["chain_id"], label["hash"]))


def _draws(truth: Any, count: int) -> Iterator[list[int]]:
    for seed in range(count):
        rng = np.random.default_rng(seed)
        classes = (np.flatnonzero(truth == name) for name in np.unique(truth))
        yield rng.permutation([r for rows in classes for r in rng.choice(rows, 10, False)]).tolist()


def main() -> None:
    if not REAL_DATA.is_dir():
        sys.exit("the real chain data is not in ../shared/data")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        right, unknown = classify_arbitrage(
            Grimoire(scratch / "bsc", config=GolemConfig()), REAL_DATA
        )
        print(f"classify arbitrage: {right:.3f} right, {unknown:.3f} unknown")
        grimoire = Grimoire(scratch / "mainnet", config=GolemConfig())
        incidents = ingest_history(grimoire, REAL_DATA)
        found, false = classify_exploits(grimoire, incidents)
        print(f"five exploits name {found:.2f} of other incidents' rows, {false:.2f} of the rest")
        trial = MutingTrial(grimoire, incidents, scratch)
        for grouping in GROUPINGS:
            muting = trial.most_frequent(grouping)
            print(
                f"mute, same {grouping}: {muting.later_muted} of {muting.later} later ones left "
                f"({muting.later_muted / muting.later:.0%}); "
                f"{muting.incidents_lost} of {muting.incidents} incidents lost"
            )
        muting = trial.highest(500)
        print(f"mute the 500 best ordinary rows: {muting.incidents_lost} incidents lost")
