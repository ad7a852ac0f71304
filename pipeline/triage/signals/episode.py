"""Likeness to past episodes: those the reader marked important, and those the memories kept."""

from typing import TYPE_CHECKING

import numpy as np

from hdc import DIMENSIONS, WORDS, Vector, encode, top_k
from pipeline.triage.ragged import Floats, ramp
from pipeline.triage.scene import Arrays, Scene
from pipeline.triage.signals.base import Reading, Signal

if TYPE_CHECKING:
    from storage import Control

# Nobody vouched for what the memories kept, and at full strength alerts would breed alerts.
REMEMBERED_STRENGTH = 0.25

_CACHED_BEHAVIOURS = 2**14


class _Shelf:
    """The newest distinct vectors, oldest first."""

    def __init__(self, capacity: int) -> None:
        self.vectors = np.zeros((capacity, WORDS), np.uint64)

    def held(self) -> Vector:
        held: Vector = self.vectors[self.vectors.any(axis=1)]
        return held

    def put(self, vector: Vector, *, keep: bool = True) -> None:
        held = self.held()
        held = held[(held != vector).any(axis=1)]
        if keep:
            held = np.vstack([held, vector])[-len(self.vectors) :]
        self.vectors[: len(held)], self.vectors[len(held) :] = held, 0


class Episode(Signal):
    name = "episode"

    def __init__(self) -> None:
        self._marked, self._remembered = _Shelf(128), _Shelf(32)
        self._forget_results()

    def arrays(self) -> Arrays:
        return {"marked": self._marked.vectors, "remembered": self._remembered.vectors}

    def restored(self) -> None:
        self._forget_results()

    def apply(self, control: "Control") -> None:
        if control.kind == "feedback" and control.body.get("features"):
            features = np.array(control.body["features"], np.uint64)
            vector = encode(features, np.array([0, len(features)]))[0]
            self._marked.put(vector, keep=bool(control.body["important"]))
            self._remembered.put(vector, keep=False)
            self._forget_results()

    def remember(self, vectors: Vector) -> None:
        before = self._remembered.vectors.copy()
        for vector in vectors:
            self._remembered.put(vector)
        if not np.array_equal(before, self._remembered.vectors):
            self._forget_results()

    def measure(self, scene: Scene) -> Reading:
        if not self._shelves:
            return Reading(np.zeros(len(scene)))
        behaviours = scene.facts.behaviour_id
        slots = (behaviours >> np.uint64(8)).astype(np.int64) % _CACHED_BEHAVIOURS
        strength = self._cached_strength[slots]
        missing = np.flatnonzero(self._cached_behaviour[slots] != behaviours)
        if len(missing):
            distinct, spread = np.unique(scene.facts.vector_row[missing], return_inverse=True)
            strength[missing] = self._likeness(scene.facts.vectors[distinct])[spread]
            self._cached_behaviour[slots[missing]] = behaviours[missing]
            self._cached_strength[slots[missing]] = strength[missing]
        return Reading(strength)

    def _likeness(self, vectors: Vector) -> Floats:
        strength = np.zeros(len(vectors))
        for worth, held in self._shelves:
            similarity = 1 - top_k(vectors, held, 1)[1][:, 0] / DIMENSIONS
            strength = np.maximum(strength, worth * ramp(similarity, 0.7, 0.9))
        return strength

    def _forget_results(self) -> None:
        shelves = ((1.0, self._marked.held()), (REMEMBERED_STRENGTH, self._remembered.held()))
        self._shelves = [(worth, held) for worth, held in shelves if len(held)]
        self._cached_behaviour = np.zeros(_CACHED_BEHAVIOURS, np.uint64)
        self._cached_strength = np.zeros(_CACHED_BEHAVIOURS)
