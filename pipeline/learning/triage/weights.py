"""What each signal is worth, and how points become a score.

A signal is a strength in [0, 1]. A transaction's evidence is the weighted sum of its signals, in
points; one point multiplies the odds of an incident by about e.
"""

from collections.abc import Mapping
from typing import Any, Final, TypeVar

import numpy as np
from numpy.typing import NDArray

from pipeline.core.config import GolemConfig

# Printed by `python -m benchmarks triage`.
FITTED: Final = {
    "heuristic": 1.7,
    "surprise": 0.9,
    "prediction": 1.0,
    "novelty": 0.9,
    "size": 2.3,
    "gain": 2.8,
    "drain": 2.0,
    "reserves": 3.0,
    "mint": 2.6,
    "loan": 2.0,
    "cycles": 2.7,
    "newcomer": 2.0,
    "fresh": 4.1,
    "own_contract": 3.8,
    "admin": 2.0,
    "burst": 0.8,
    "unexplained": 3.4,
    "outflow": 2.6,
    "sold": 3.0,
    "takeover": 3.3,
    "reentry": 2.7,
}

WATCH_POINTS: Final = 16.0
EXTENSION_POINTS: Final = 5.0
MAX_WATCHES: Final = 16_384

# Episodes and watches come from the reader, so no public data can fit them. A Safe's foreign code
# is too rare to fit, and shows nothing else, so it must reach the top alone.
WEIGHTS: Final = {
    **FITTED,
    "foreign_code": 12.0,
    "episode": 4.0,
    "copycat": 10.0,
    "watch": WATCH_POINTS,
}
COPYCAT: Final = "copycat"
ASKED_FOR: Final = ("watch", COPYCAT)
"""Verdicts leave these weights alone."""

FIRST_WEIGHTS: Final = {
    "heuristic": 1.7,
    "surprise": 0.8,
    "prediction": 1.0,
    "novelty": 1.0,
    "size": 2.9,
    "gain": 2.9,
    "drain": 2.5,
    "reserves": 3.5,
    "mint": 0.7,
    "loan": 1.8,
    "cycles": 2.7,
    "newcomer": 2.6,
    "fresh": 3.9,
    "own_contract": 5.0,
    "admin": 1.8,
    "burst": 0.7,
    "episode": 4.0,
    "watch": 16.0,
}
"""The weights of rows that were scored before there were kinds. Stored rows depend on them."""

CONSEQUENCE: Final = ("size", "gain", "drain", "reserves", "mint", "loan")
"""The signals that measure value moved."""

SIGNAL_PREFIX: Final = "signal_"
DETAIL_PREFIX: Final = "detail_"
EXTENSION_PREFIX: Final = "ext_"
WEIGHT_PREFIX: Final = "detail_weight_"
"""A row carries such a column for each signal whose weight was not the shipped one."""
CASE_COLUMNS: Final = ("detail_copycat_first", "detail_copycat_next")
"""The first three bytes of the hash of a copycat's case, and the next three."""

_HALF_SCORE_POINTS: Final = 10.0

_Number = TypeVar("_Number", float, NDArray[np.float64])


def shipped_weight(signal: str) -> float:
    return WEIGHTS.get(signal, EXTENSION_POINTS)


def weight_in(row: Mapping[str, Any], signal: str) -> float:
    """The weight that a stored row was scored with.

    >>> weight_in({"signal_mint": 1.0}, "mint"), weight_in({"detail_weight_mint": 4.0}, "mint")
    (0.7, 4.0)
    """
    if (own := row.get(WEIGHT_PREFIX + signal)) is not None:
        return float(own)
    if row.get(SIGNAL_PREFIX + "unexplained") is None and signal in FIRST_WEIGHTS:
        return FIRST_WEIGHTS[signal]
    return shipped_weight(signal)


def watch_points_of(config: GolemConfig) -> float:
    return config.triage.weights.get("watch", WATCH_POINTS)


def score_of(evidence: _Number) -> _Number:
    """Map points to [0, 1). Unlike a logistic curve, this never rounds two large sums to one score.

    >>> score_of(10.0), score_of(30.0)
    (0.5, 0.75)
    """
    return evidence / (evidence + _HALF_SCORE_POINTS)


def evidence_of(score: _Number) -> _Number:
    """The inverse of `score_of`."""
    return _HALF_SCORE_POINTS * score / (1 - score)
