"""The `copycat` signal: a row repeats a case that a person marked important, on any chain.

It must have the case's steps and also what made the case stand out. Steps alone would recall every
token transfer once one theft is marked, and signals alone would liken any exploit to any other.
"""

from collections.abc import Mapping
from typing import Final

import numpy as np
from numpy.typing import NDArray

from pipeline.evm.facts.columns import Facts
from pipeline.evm.facts.features import KIND_SHIFT, FeatureType, worth_of
from pipeline.learning.triage.ragged import Floats, Integers, Keys, marked, owners
from pipeline.learning.triage.weights import (
    CASE_COLUMNS,
    COPYCAT,
    FITTED,
    SIGNAL_PREFIX,
    WEIGHTS,
)
from storage.types.batch import children_of, offsets_of
from storage.types.entries import Case

Column = NDArray[np.float32]

_POINTS: Final = {SIGNAL_PREFIX + name: WEIGHTS[name] for name in (*FITTED, "foreign_code")}
_WEIGHTS: Final = np.array(list(_POINTS.values()))
# Shared points count in full from here. A quiet trick may have little but a rare step to show.
_FULL_POINTS, _RARE_STEP_POINTS = 12.0, 5.0
_RECALLED: Final = 0.6
_NO_STRENGTH, _FULL_STRENGTH = 0.5, 0.9
_STEPS: Final = 64
_ROWS_AT_ONCE: Final = 512

CLOSE: Final = 0.5
"""From this strength a repeat alerts whatever its score."""


class Copycats:
    """Stateless, so a row's result depends only on that row and the cases."""

    def __init__(self, cases: list[Case]) -> None:
        """Of cases that fit alike, the first in `cases` is named."""
        self._signals = np.array([[c.signals.get(name, 0.0) for name in _POINTS] for c in cases])
        self._hashes = np.array([[int(c.hash[2:8], 16), int(c.hash[8:14], 16)] for c in cases])
        # Whoever writes the contract that they call names its function as they please.
        self._any_function = np.array(
            [case.signals.get(SIGNAL_PREFIX + "own_contract", 0) > 0 for case in cases]
        )
        features = np.array([feature for case in cases for feature in case.features], np.uint64)
        owner = np.repeat(np.arange(len(cases)), [len(case.features) for case in cases])
        rare = np.array([f in case.rare for case in cases for f in case.features], np.bool_)
        kept = np.flatnonzero(~(_is_selector(features) & self._any_function[owner]))
        kept = kept[np.argsort(features[kept])]
        self._features, self._owner, self._rare = features[kept], owner[kept], rare[kept]
        self._worths = worth_of(self._features)
        self._totals = np.bincount(self._owner, self._worths, len(cases))

    def columns(self, facts: Facts, measured: Mapping[str, Column]) -> dict[str, Column]:
        """Give the strength, and the start of the case's hash, which a float cannot hold whole."""
        points = sum(np.float64(weight) * measured[name] for name, weight in _POINTS.items())
        rare = np.isin(facts.features, self._features[self._rare])
        points += _RARE_STEP_POINTS * marked(owners(facts.feature_offsets)[rare], len(facts))
        hopeful = np.flatnonzero(points >= _RECALLED * _FULL_POINTS)
        found = np.zeros((3, len(facts)), np.float32)
        for start in range(0, len(hopeful), _ROWS_AT_ONCE):
            rows = hopeful[start : start + _ROWS_AT_ONCE]
            signals = np.stack([measured[name][rows] for name in _POINTS], axis=1)
            likeness = np.minimum(self._likeness(facts, rows, signals), _FULL_STRENGTH)
            best, case = likeness.max(axis=1), likeness.argmax(axis=1)
            steps = np.interp(best, (_NO_STRENGTH, _FULL_STRENGTH), (0, _STEPS)).round()
            found[:, rows] = np.vstack([steps / _STEPS, self._hashes[case].T]) * (best >= _RECALLED)
        return dict(zip((SIGNAL_PREFIX + COPYCAT, *CASE_COLUMNS), found, strict=True))

    def _likeness(self, facts: Facts, rows: Integers, signals: Column) -> Floats:
        """By row and case: the cosine of the features, times how far the shared points reach."""
        features = facts.features[children_of(facts.feature_offsets, rows)]
        row = np.repeat(np.arange(len(rows)), np.diff(facts.feature_offsets)[rows])
        worths, shape = worth_of(features), (len(rows), len(self._totals))
        total, selector = (np.bincount(row, w) for w in (worths, worths * _is_selector(features)))
        lengths = (total[:, None] - selector[:, None] * self._any_function) * self._totals

        first = np.searchsorted(self._features, features)
        counts = np.searchsorted(self._features, features, "right") - first
        bounds = offsets_of(counts)
        held = np.repeat(first - bounds[:-1], counts) + np.arange(bounds[-1])
        pairs = np.repeat(row, counts) * shape[1] + self._owner[held]
        shared = np.bincount(pairs, self._worths[held], lengths.size).reshape(shape)
        cosine = shared / np.sqrt(np.maximum(lengths, 1e-9))

        near, case = np.nonzero(cosine >= _RECALLED)
        points = (np.minimum(self._signals[case], signals[near]) * _WEIGHTS).sum(axis=1)
        rare = marked(pairs[self._rare[held]], lengths.size).reshape(shape)[near, case]
        likeness = np.zeros(shape)
        reach = np.minimum((points + _RARE_STEP_POINTS * rare) / _FULL_POINTS, 1)
        likeness[near, case] = cosine[near, case] * reach
        return likeness


def _is_selector(features: Keys) -> NDArray[np.bool_]:
    return np.asarray(features >> KIND_SHIFT == FeatureType.SELECTOR)
