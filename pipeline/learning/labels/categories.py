"""Labels as categories, learned anew from the journal, so an undone label leaves nothing behind."""

from collections.abc import Iterable

import numpy as np

import hdc
from hdc.memory.prototypes import Categories, Disposition
from pipeline.evm.facts.features import KIND_SHIFT, FeatureType
from pipeline.learning.labels.lessons import VERDICTS, Lesson
from pipeline.learning.labels.results import Classification

_CANDIDATES = 3
_OUTCOME_WEIGHT = 2.0
_ASPECTS = (
    (FeatureType.CALL, FeatureType.SELECTOR),
    (FeatureType.GAS, FeatureType.VALUE, FeatureType.LOGS, FeatureType.FAILED),
    (FeatureType.MOVE,),
    (FeatureType.EVENT,),
    (FeatureType.PAIR,),
)


def encode(lesson: Lesson) -> hdc.Vector:
    """Bundle a case so that each aspect has the same say, however many features it has."""
    features = np.array(lesson.features, np.uint64)
    # With its upper neighbour added, a bucket half matches the next one.
    buckets = features[np.isin(features >> KIND_SHIFT, (FeatureType.GAS, FeatureType.LOGS))]
    features = np.concatenate([features, buckets + 1])
    codebook = hdc.Codebook()
    groups = [(features[np.isin(features >> KIND_SHIFT, kinds)], 1.0) for kinds in _ASPECTS]
    groups.append((np.array(lesson.contracts, np.uint64), 1.0))
    groups.append((np.array([codebook.key(w) for w in lesson.outcome], np.uint64), _OUTCOME_WEIGHT))
    weights = [weight / len(keys) ** 0.5 for keys, weight in groups for _ in keys]
    return hdc.bundle(hdc.items(np.concatenate([keys for keys, _ in groups])), weights)


class Classifier:
    """`everyday` is a sample of the traffic, which keeps a loose category from claiming it all."""

    def __init__(self, lessons: Iterable[Lesson], everyday: Iterable[Lesson] = ()) -> None:
        self._categories = Categories()
        self._told: dict[tuple[int, str], str] = {}
        self.quarantined: set[tuple[int, str, str]] = set()
        for lesson in lessons:
            if lesson.label in VERDICTS:
                continue
            self._told[lesson.chain_id, lesson.hash] = lesson.label
            if self._categories.learn(lesson.label, encode(lesson)) is Disposition.QUARANTINE:
                self.quarantined.add(lesson.key)
        if self._told:
            self._categories.calibrate([encode(case) for case in everyday])

    def classify(self, case: Lesson) -> Classification:
        """Classify a case; one that was labelled keeps its latest label."""
        label, cosines = self._categories.classify(encode(case))
        candidates = {name: round(cosines[name], 3) for name in list(cosines)[:_CANDIDATES]}
        return Classification(
            hash=case.hash,
            chain_id=case.chain_id,
            label=self._told.get((case.chain_id, case.hash), label),
            similarity=max(candidates.values(), default=0.0),
            candidates=candidates,
        )
