"""Real incidents among ordinary mainnet traffic, scored in one pass in chain order."""

import gzip
import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.core.config import GolemConfig
from pipeline.evm.facts import Facts
from pipeline.learning.chain_model import ChainModel, score_table
from pipeline.sources.records import decode_objects
from tests.support import REAL_DATA

TOPS = (1e-4, 1e-3, 1e-2)
_BLOCKS = ("blocks/mainnet.jsonl.gz", "traced/replayed.jsonl.gz")
_SAMPLED, _EXPLOITS = "labelled/sampled.jsonl.gz", "labelled/exploits.jsonl.gz"
_TRACES = [f"traced/{name}.jsonl.gz" for name in ("mainnet", "replayed", "sampled", "exploits")]

Record = dict[str, Any]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Corpus:
    facts: Facts
    scored: pa.Table
    incident: NDArray[np.int64]  # a number for each incident; -1 for an ordinary row
    sampled: Flags  # ordinary, and without the rest of its block, as the incidents are
    foreign: Flags  # an incident of another chain; these come last, and no fit sees them

    def incidents(self, *, foreign: bool = False) -> NDArray[np.int64]:
        return np.unique(self.incident[(self.incident >= 0) & (self.foreign == foreign)])

    def found(self, scores: Floats, incidents: NDArray[np.int64]) -> Flags:
        """Whether each incident has a row in each of `TOPS`, shaped (incidents, tops).

        It must be so among all ordinary rows and among the sampled ones, so that being alone in
        a block earns nothing.
        """
        crowds = [np.sort(scores[crowd])[::-1] for crowd in (self.incident < 0, self.sampled)]
        bars = [max(crowd[int(len(crowd) * top)] for crowd in crowds) for top in TOPS]
        best = np.array([scores[self.incident == incident].max() for incident in incidents])
        return best[:, None] > np.array(bars)


def mainnet_records(*, traced: bool) -> list[Record]:
    """Every mainnet transaction in chain order; nearly all of them have a trace to give."""
    if not REAL_DATA.is_dir():
        sys.exit("the real chain data is not in ../shared/data")
    files = (*_BLOCKS, _SAMPLED, _EXPLOITS)
    mainnet = {_hash(r): r for name in files for r in _loose(name) if r["chain_id"] == 1}
    return _with_traces(sorted(mainnet.values(), key=_place), _TRACES if traced else [])


def _with_traces(records: list[Record], files: list[str]) -> list[Record]:
    traces = {_hash(r): r.get("trace") for name in files for r in _loose(name)}
    return [record | {"trace": traces.get(_hash(record))} for record in records]


def load_corpus(*, traced: bool = False) -> Corpus:
    """The same transactions either way."""
    records, sampled = mainnet_records(traced=traced), set(map(_hash, _loose(_SAMPLED)))
    # An incident that also struck mainnet is no independent test.
    fitted_on = {record.get("incident") for record in records}
    foreign = [record for record in _loose(_EXPLOITS) if record["incident"] not in fitted_on]
    records += _with_traces(foreign, _TRACES[-1:] if traced else [])

    facts = Facts.of(decode_objects(records, source="corpus"))
    if len(facts) != len(records):
        sys.exit(f"only {len(facts)} of {len(records)} transactions could be read")
    model = ChainModel(GolemConfig(), 1, 1, lambda _: None)
    facts = model.price(facts)
    scored = score_table(model.score(facts, {}))
    cases = [record.get("incident") for record in records]
    numbers = {case: number for number, case in enumerate(sorted(set(cases) - {None}))}
    incident = np.array([numbers.get(case, -1) for case in cases])
    drawn = np.array([_hash(record) in sampled for record in records])
    return Corpus(facts, scored, incident, drawn & (incident < 0), facts.chain_id != 1)


def _loose(name: str) -> Iterator[Record]:
    with gzip.open(REAL_DATA / name) as lines:
        for record in map(json.loads, lines):
            if "block" not in record:
                yield record
                continue
            block = record["block"]
            shared = {"chain_id": record["chain_id"], "timestamp": int(block["timestamp"], 16)}
            traces = record.get("traces") or [None] * len(record["receipts"])
            for parts in zip(block["transactions"], record["receipts"], traces, strict=True):
                yield shared | dict(zip(("transaction", "receipt", "trace"), parts, strict=True))


def _hash(record: Record) -> str:
    return str(record["transaction"]["hash"])


def _place(record: Record) -> list[int]:
    keys = ("blockNumber", "transactionIndex")
    return [int(record["receipt"].get(key) or record["transaction"][key], 16) for key in keys]
