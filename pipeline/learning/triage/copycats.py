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
from pipeline.learning.triage.ragged import Floats, Keys, marked, owners
from pipeline.learning.triage.weights import (
    CASE_COLUMNS,
    COPYCAT,
    FITTED,
    SIGNAL_PREFIX,
    WEIGHTS,
)
from storage.types.entries import Case

Column = NDArray[np.float32]

_POINTS: Final = {SIGNAL_PREFIX + name: WEIGHTS[name] for name in (*FITTED, "foreign_code")}
_WEIGHTS: Final = np.array(list(_POINTS.values()))
# Shared points count in full from here. A quiet trick may have little but a rare step to show.
_FULL_POINTS, _RARE_STEP_POINTS = 12.0, 5.0
_RECALLED: Final = 0.6
_NO_STRENGTH, _FULL_STRENGTH = 0.5, 0.9
_STEPS: Final = 64

CLOSE: Final = 0.5
"""From this strength a repeat alerts whatever its score."""


class Copycats:
    """Stateless, so a row's result depends only on that row and the cases."""

    def __init__(self, cases: list[Case]) -> None:
        """Of cases that fit alike, the first in `cases` is named."""
        self._signals = np.array([[c.signals.get(name, 0.0) for name in _POINTS] for c in cases])
        self._hashes = np.array([list(bytes.fromhex(case.hash[2:14])) for case in cases])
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
        rows = np.flatnonzero(points >= _RECALLED * _FULL_POINTS)
        signals = np.stack([measured[name][rows] for name in _POINTS], axis=1)
        found = np.zeros((3, len(facts)), np.float32)
        for row, own in zip(rows.tolist(), signals, strict=True):
            first, last = facts.feature_offsets[row : row + 2]
            likeness = self._likeness(facts.features[first:last], own)
            case = int(np.minimum(likeness, _FULL_STRENGTH).argmax())
            if likeness[case] >= _RECALLED:
                strength = np.interp(likeness[case], (_NO_STRENGTH, _FULL_STRENGTH), (0, _STEPS))
                halves = self._hashes[case].reshape(2, 3) @ (1 << 16, 1 << 8, 1)
                found[:, row] = round(strength) / _STEPS, *halves
        return dict(zip((SIGNAL_PREFIX + COPYCAT, *CASE_COLUMNS), found, strict=True))

    def _likeness(self, features: Keys, signals: Column) -> Floats:
        """For each case: the cosine of the features, times how far the shared points reach."""
        first, last = (
            np.searchsorted(self._features, features, side) for side in ("left", "right")
        )
        held = np.concatenate([np.arange(*ends) for ends in zip(first, last, strict=True)])
        owner, cases, worths = self._owner[held], len(self._totals), worth_of(features)
        total = worths.sum() - self._any_function * worths[_is_selector(features)].sum()
        lengths = np.sqrt(np.maximum(total * self._totals, 1e-9))
        cosine = np.bincount(owner, self._worths[held], cases) / lengths
        points = (np.minimum(self._signals, signals) * _WEIGHTS).sum(axis=1)
        points += _RARE_STEP_POINTS * marked(owner[self._rare[held]], cases)
        return np.asarray(cosine * np.minimum(points / _FULL_POINTS, 1))


def _is_selector(features: Keys) -> NDArray[np.bool_]:
    return np.asarray(features >> KIND_SHIFT == FeatureType.SELECTOR)
