"""What each signal is worth, and how points become a score.

A signal is a strength in [0, 1]. A transaction's evidence is the weighted sum of its signals, in
points; one point multiplies the odds of an incident by about e.
"""

from typing import Final, TypeVar

import numpy as np
from numpy.typing import NDArray

from pipeline.core.config import GolemConfig

# Printed by `python -m benchmarks triage`.
FITTED: Final = {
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
}

WATCH_POINTS: Final = 16.0
EXTENSION_POINTS: Final = 5.0
MAX_WATCHES: Final = 16_384

# Episodes and watches come from the reader, so no public data can fit them.
WEIGHTS: Final = {**FITTED, "episode": 4.0, "watch": WATCH_POINTS}

CONSEQUENCE: Final = ("size", "gain", "drain", "reserves", "mint", "loan")
"""The signals that measure value moved."""

SIGNAL_PREFIX: Final = "signal_"
DETAIL_PREFIX: Final = "detail_"
EXTENSION_PREFIX: Final = "ext_"
WEIGHT_PREFIX: Final = "detail_weight_"
"""A row carries such a column for each signal whose weight was not the shipped one."""

_HALF_SCORE_POINTS: Final = 10.0

_Number = TypeVar("_Number", float, NDArray[np.float64])


def shipped_weight(signal: str) -> float:
    return WEIGHTS.get(signal, EXTENSION_POINTS)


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
