"""Labels as categories, learned anew from the journal, so an undone label leaves nothing behind."""

from collections.abc import Iterable

import numpy as np

import hdc
from hdc.memory.prototypes import Categories, Disposition
from pipeline.evm.facts.features import KIND_SHIFT, FeatureType
from pipeline.learning.labels import quarantine
from pipeline.learning.labels.results import Classification, Label
from storage.files.folds import Labels
from storage.types.entries import VERDICTS, LabelEntry

_CANDIDATES = 3
_OUTCOME_WEIGHT = 2.0
_ASPECTS = (
    (FeatureType.CALL, FeatureType.SELECTOR),
    (FeatureType.GAS, FeatureType.VALUE, FeatureType.LOGS, FeatureType.FAILED),
    (FeatureType.MOVE,),
    (FeatureType.EVENT,),
    (FeatureType.PAIR,),
)


def encode(entry: LabelEntry) -> hdc.Vector:
    """Bundle a transaction so that each aspect has the same say, however many features it has."""
    features = np.array(entry.features, np.uint64)
    # With its upper neighbour added, a bucket half matches the next one.
    buckets = features[np.isin(features >> KIND_SHIFT, (FeatureType.GAS, FeatureType.LOGS))]
    features = np.concatenate([features, buckets + 1])
    codebook = hdc.Codebook()
    groups = [(features[np.isin(features >> KIND_SHIFT, types)], 1.0) for types in _ASPECTS]
    groups.append((np.array(entry.contracts, np.uint64), 1.0))
    groups.append((np.array([codebook.key(w) for w in entry.outcome], np.uint64), _OUTCOME_WEIGHT))
    weights = [weight / len(keys) ** 0.5 for keys, weight in groups for _ in keys]
    return hdc.bundle(hdc.items(np.concatenate([keys for keys, _ in groups])), weights)


class Classifier:
    """`everyday` is a sample of the traffic, which keeps a loose category from claiming it all."""

    def __init__(self, labels: Iterable[LabelEntry], everyday: Iterable[LabelEntry] = ()) -> None:
        self._categories = Categories()
        self._told: dict[tuple[int, str], str] = {}
        self.quarantined: set[tuple[int, str, str]] = set()
        for entry in labels:
            if entry.label in VERDICTS:
                continue
            self._told[entry.chain_id, entry.hash] = entry.label
            if self._categories.learn(entry.label, encode(entry)) is Disposition.QUARANTINE:
                self.quarantined.add(entry.key)
        if self._told:
            self._categories.calibrate([encode(entry) for entry in everyday])

    def classify(self, entry: LabelEntry) -> Classification:
        """Classify a transaction; one that was labelled keeps its latest label."""
        label, cosines = self._categories.classify(encode(entry))
        candidates = {name: round(cosines[name], 3) for name in list(cosines)[:_CANDIDATES]}
        return Classification(
            hash=entry.hash,
            chain_id=entry.chain_id,
            label=self._told.get((entry.chain_id, entry.hash), label),
            similarity=max(candidates.values(), default=0.0),
            candidates=candidates,
        )


def describe_labels(labels: Labels, chosen: list[LabelEntry], *, save: bool = False) -> list[Label]:
    """Whoever has just written to the journal should `save` what is learned, for the readers."""
    asked = [entry.key for entry in chosen if entry.label not in VERDICTS]
    quarantined = quarantine.quarantined(labels, asked, encode, save)
    return [
        Label(
            hash=entry.hash,
            chain_id=entry.chain_id,
            label=entry.label,
            note=entry.note,
            mute=entry.mute,
            author=entry.author,
            time=labels.times[entry.key],
            quarantined=entry.key in quarantined,
        )
        for entry in chosen
    ]
