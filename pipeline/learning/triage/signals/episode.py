"""Likeness to past episodes: those the reader marked important, and those the memories kept."""

from collections.abc import Iterable

import numpy as np

from hdc import DIMENSIONS, WORDS, Vector, encode, top_k
from pipeline.evm.facts.columns import Facts
from pipeline.learning.triage.context import Arrays, SignalContext
from pipeline.learning.triage.ragged import Floats, ramp
from pipeline.learning.triage.signals.base import Reading, Signal
from storage.types.entries import IMPORTANT, Entry, FeedbackEntry, UnlabelEntry

# Nobody vouched for what the memories kept, and at full strength alerts would breed alerts.
REMEMBERED_STRENGTH = 0.25

_CACHED_BEHAVIOURS = 2**14


class _Newest:
    """The newest distinct vectors, oldest first, each followed by a word that names its source."""

    def __init__(self, capacity: int) -> None:
        self.entries = np.zeros((capacity, WORDS + 1), np.uint64)

    def vectors(self) -> Vector:
        return np.ascontiguousarray(self._held()[:, :WORDS])

    def put(self, vector: Vector, source: int = 0) -> None:
        self.drop(vector)
        self._keep(np.vstack([self._held(), np.append(vector, np.uint64(source))]))

    def drop(self, vector: Vector) -> None:
        held = self._held()
        self._keep(held[(held[:, :WORDS] != vector).any(axis=1)])

    def drop_from(self, source: int) -> None:
        held = self._held()
        self._keep(held[held[:, WORDS] != source])

    def _held(self) -> Vector:
        held: Vector = self.entries[self.entries.any(axis=1)]
        return held

    def _keep(self, entries: Vector) -> None:
        entries = entries[-len(self.entries) :]
        self.entries[: len(entries)], self.entries[len(entries) :] = entries, 0


class Episode(Signal):
    name = "episode"

    def __init__(self) -> None:
        self._marked, self._remembered = _Newest(128), _Newest(32)
        self._forget_results()

    def arrays(self) -> Arrays:
        return {"marked": self._marked.entries, "remembered": self._remembered.entries}

    def restored(self) -> None:
        self._forget_results()

    def apply(self, entry: Entry) -> None:
        if isinstance(entry, FeedbackEntry) and entry.features:
            features = np.array(entry.features, np.uint64)
            vector = encode(features, np.array([0, len(features)]))[0]
            self._marked.drop(vector)
            self._remembered.drop(vector)
            if entry.important:
                self._marked.put(vector, int(entry.hash[2:18], 16))
        elif isinstance(entry, UnlabelEntry) and entry.label in (None, IMPORTANT):
            self._marked.drop_from(int(entry.hash[2:18], 16))
        else:
            return
        self._forget_results()

    def remember(self, vectors: Iterable[Vector]) -> None:
        before = self._remembered.entries.copy()
        for vector in vectors:
            self._remembered.put(vector)
        if not np.array_equal(before, self._remembered.entries):
            self._forget_results()

    def measure(self, context: SignalContext) -> Reading:
        return Reading(self.strength(context.facts))

    def strength(self, facts: Facts) -> Floats:
        if not self._sets:
            return np.zeros(len(facts))
        behaviours = facts.behaviour_id
        slots = (behaviours >> np.uint64(8)).astype(np.int64) % _CACHED_BEHAVIOURS
        strength = self._cached_strength[slots]
        missing = np.flatnonzero(self._cached_behaviour[slots] != behaviours)
        if len(missing):
            distinct, spread = np.unique(facts.vector_row[missing], return_inverse=True)
            strength[missing] = self._likeness(facts.vectors[distinct])[spread]
            self._cached_behaviour[slots[missing]] = behaviours[missing]
            self._cached_strength[slots[missing]] = strength[missing]
        return strength

    def _likeness(self, vectors: Vector) -> Floats:
        strength = np.zeros(len(vectors))
        for worth, held in self._sets:
            similarity = 1 - top_k(vectors, held, 1)[1][:, 0] / DIMENSIONS
            strength = np.maximum(strength, worth * ramp(similarity, 0.7, 0.9))
        return strength

    def _forget_results(self) -> None:
        sets = ((1.0, self._marked.vectors()), (REMEMBERED_STRENGTH, self._remembered.vectors()))
        self._sets = [(worth, held) for worth, held in sets if len(held)]
        self._cached_behaviour = np.zeros(_CACHED_BEHAVIOURS, np.uint64)
        self._cached_strength = np.zeros(_CACHED_BEHAVIOURS)
