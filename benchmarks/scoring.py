"""Triage's speed beside River's HalfSpaceTrees, each scoring and then learning every row."""

import statistics
import time

import numpy as np
from river.anomaly import HalfSpaceTrees

from benchmarks.incidents import load_corpus
from pipeline.core.config import GolemConfig
from pipeline.evm.facts import Facts
from pipeline.learning.triage.triage import Triage
from pipeline.query.backtest.peers import numeric_features

_SPAN_ROWS = 800  # about a minute of Ethereum, which is what a backfill scores at once
_PEER_ROWS = 10_000
_RUNS = 3


def triage_rate(facts: Facts) -> float:
    """All signals, fusion, rarity and the alert budget, from decoded and fingerprinted rows."""
    triage = Triage(GolemConfig(), 1)
    starts = range(0, len(facts), _SPAN_ROWS)
    spans = [facts.slice(start, min(start + _SPAN_ROWS, len(facts))) for start in starts]
    started = time.perf_counter()
    for span in spans:
        triage.alerts(span, triage.score(span, span.callee), np.zeros(len(span), np.bool_))
    return len(facts) / (time.perf_counter() - started)


def river_rate(facts: Facts) -> float:
    """Default settings, on eight features that are already scaled and in dicts."""
    features = np.log1p(numeric_features(facts)[-_PEER_ROWS:])
    rows = [dict(enumerate(row)) for row in (features / features.max(axis=0)).tolist()]
    trees = HalfSpaceTrees(seed=0)
    started = time.perf_counter()
    for row in rows:
        trees.score_one(row)
        trees.learn_one(row)
    return len(rows) / (time.perf_counter() - started)


def main() -> None:
    facts = load_corpus().facts  # scores them once, so the kernels are loaded
    ours, theirs = (
        statistics.median(rate(facts) for _ in range(_RUNS)) for rate in (triage_rate, river_rate)
    )
    print(f"triage, {len(facts):,} real transactions   {ours:9,.0f} tx/s")
    print(f"River HalfSpaceTrees, eight features {theirs:9,.0f} tx/s")
    print(f"ratio {ours / theirs:.1f}×")
