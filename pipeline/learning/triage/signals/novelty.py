"""A behaviour not seen before: 0 for a repeat, up to 0.5 for known parts newly combined, 1 for
unknown parts.

With c the share of its features seen before and m its best cosine to a recent behaviour, by an
exact scan, novelty is (1 - c) + c (1 - m) / 2.
"""

import numpy as np

from hdc import DIMENSIONS, WORDS, Vector
from hdc.compiling import kernel
from hdc.kernels import distance
from pipeline.learning.triage.baselines import Baselines
from pipeline.learning.triage.context import Arrays, SignalContext
from pipeline.learning.triage.ragged import Floats, Integers
from pipeline.learning.triage.signals.base import Reading, Signal
from storage.types.batch import children_of

_RECENT_BEHAVIOURS = 64


class Novelty(Signal):
    name = "novelty"

    def __init__(self) -> None:
        self._behaviours = Baselines(bits=17)
        self._features = Baselines(bits=16)
        self._recent = np.zeros((_RECENT_BEHAVIOURS, WORDS), np.uint64)
        self._added = np.zeros(1, np.int64)

    def arrays(self) -> Arrays:
        return {
            "behaviours": self._behaviours.cells,
            "features": self._features.cells,
            "recent": self._recent,
            "added": self._added,
        }

    def measure(self, context: SignalContext) -> Reading:
        facts, strength = context.facts, np.zeros(len(context))
        new = np.flatnonzero(self._behaviours.count(facts.behaviour_id, context.rows) == 0)
        if len(new):
            sizes = facts.feature_offsets[new + 1] - facts.feature_offsets[new]
            features = facts.features[children_of(facts.feature_offsets, new)]
            owner = np.repeat(new, sizes)
            known = np.bincount(owner, self._features.count(features, owner) > 0)[new] / sizes
            nearest = _scan_and_add(self._recent, self._added, facts.vectors[facts.vector_row[new]])
            strength[new] = 1 - known + known * (1 - nearest) / 2
        return Reading(strength * context.maturity)


@kernel
def _scan_and_add(recent: Vector, added: Integers, vectors: Vector) -> Floats:
    """Each vector's best cosine to those before it in the ring, where it replaces the oldest."""
    nearest = np.zeros(len(vectors))
    for row in range(len(vectors)):
        for held in range(min(added[0], len(recent))):
            cosine = 1 - 2 * distance(vectors[row], recent[held]) / DIMENSIONS
            nearest[row] = max(nearest[row], cosine)
        for word in range(WORDS):
            recent[added[0] % len(recent), word] = vectors[row, word]
        added[0] += 1
    return nearest
