"""Alerts and labelled transactions as episodes."""

from collections.abc import Sequence

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

import hdc
from hdc.memory.hippocampus import SEVERE_CHARGE, Hippocampus, Trace
from pipeline.evm.facts.columns import Facts
from pipeline.learning.memories.vocabulary import signal_words, words_of
from pipeline.learning.triage.triage import Scores
from pipeline.learning.triage.weights import evidence_of
from storage.types.entries import LabelEntry, UnlabelEntry

# Real behaviours share their plumbing, so unrelated ones are closer than random vectors are.
_MIN_COSINE, _GOOD_COSINE = 0.45, 0.7
_SEVERE_POINTS = 18.0
# With this, an alert that never repeats must score 0.58 to outlast the wait in staging.
_ALERT_BONUS = 0.1
_LABEL_STRENGTH = 0.9


class Episode(msgspec.Struct, frozen=True):
    hash: str
    features: NDArray[np.uint64]
    words: list[str]  # those that its signals gave it; the others follow from its features
    block_number: int | None = None
    time: int | None = None
    protocol: str | None = None
    label: str | None = None
    note: str | None = None

    @property
    def concepts(self) -> list[str]:
        return words_of(self.features) + self.words


class _Kept(msgspec.Struct, array_like=True):
    """A trace without its vector, which the features give back."""

    episode: Episode
    strength: float
    charge: float
    kind: str
    survived: int
    repeated: bool


class EpisodesState(msgspec.Struct):
    staging: list[_Kept] = []
    long_term: list[_Kept] = []


class Episodes:
    def __init__(self, state: EpisodesState) -> None:
        self.memory = Hippocampus[Episode](min_cosine=_MIN_COSINE, good_cosine=_GOOD_COSINE)
        self.memory.staging = [_revived(kept) for kept in state.staging]
        self.memory.long_term = [_revived(kept) for kept in state.long_term]

    def state(self) -> EpisodesState:
        staging, long_term = (
            [_Kept(t.episode, t.strength, t.charge, t.kind, t.survived, t.repeated) for t in traces]
            for traces in (self.memory.staging, self.memory.long_term)
        )
        return EpisodesState(staging, long_term)

    def alerted(self, row: int, facts: Facts, protocols: pa.Array, scores: Scores) -> None:
        first, last = facts.feature_offsets[row : row + 2]
        episode = Episode(
            hash=facts.transactions["hash"][row].as_py(),
            features=facts.features[first:last].copy(),
            words=signal_words({name: column[row] for name, column in scores.columns.items()}),
            block_number=int(facts.block_number[row]),
            time=int(facts.timestamp[row]) if facts.timestamp[row] >= 0 else None,
            protocol=protocols[row].as_py(),
        )
        score = float(scores.score[row])
        charge = min(1.0, SEVERE_CHARGE * evidence_of(score) / _SEVERE_POINTS)
        vector = facts.vectors[facts.vector_row[row]].copy()
        self.memory.store(vector, episode, strength=min(1.0, score + _ALERT_BONUS), charge=charge)

    def labelled(self, entry: LabelEntry) -> None:
        """A label is a reader's word: it takes the fast track, and merges with nothing."""
        tx_hash, label = entry.hash, entry.label
        self.memory.forget(lambda e: e.hash == tx_hash and e.label in (None, label))
        episode = Episode(
            hash=tx_hash,
            features=np.array(entry.features, np.uint64),
            words=signal_words(entry.signals),
            label=label,
            note=entry.note,
        )
        vector, own = vector_of(episode.features), f"{tx_hash} {label}"
        self.memory.store(vector, episode, strength=_LABEL_STRENGTH, charge=1.0, kind=own)

    def unlabelled(self, entry: UnlabelEntry) -> None:
        tx_hash, label = entry.hash, entry.label
        self.memory.forget(
            lambda e: e.hash == tx_hash and bool(e.label) and label in (None, e.label)
        )


def vector_of(features: Sequence[int] | NDArray[np.uint64]) -> hdc.Vector:
    vector: hdc.Vector = hdc.encode(np.array(features, np.uint64), np.array([0, len(features)]))[0]
    return vector


def _revived(kept: _Kept) -> Trace[Episode]:
    return Trace(vector_of(kept.episode.features), *msgspec.structs.astuple(kept))
