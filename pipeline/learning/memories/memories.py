"""The learner that feeds one chain's memories, and says what they ask of its triage."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from hdc import Vector
from hdc.memory.world import Spell
from pipeline.core.config import GolemConfig
from pipeline.evm.facts.columns import Facts
from pipeline.evm.names import Names
from pipeline.learning.learner import Emit, Notice, Tick
from pipeline.learning.memories.codec import pack, unpack
from pipeline.learning.memories.episodes import Episodes, EpisodesState
from pipeline.learning.memories.market import Market, MarketState
from pipeline.learning.memories.regimes import Regimes, RegimesState, Weights
from pipeline.learning.memories.results import Drift
from pipeline.learning.memories.traffic import Traffic, TrafficState
from pipeline.learning.protocols.protocols import Assigned
from pipeline.learning.triage.triage import Adjustments, Scores
from storage.types.entries import Entry, FeedbackEntry, LabelEntry, UnlabelEntry

T = TypeVar("T")

# Stress is how far the past has stopped being a guide. Exploration is 1 + stress, and the
# coherence that consolidation needs is 1 - stress. It halves at each Delta tick.
_CHAIN_DRIFT_STRESS, _LESSER_STRESS, _FAINT_STRESS = 1.0, 0.5, 0.1


class Memories:
    """With `[memories] enabled = false` it learns nothing, and keeps what it had."""

    def __init__(self, config: GolemConfig, chain_id: int, weights: Weights, emit: Emit) -> None:
        self._settings, self._names = config.memories, Names(config)
        self._chain_id, self._emit = chain_id, emit
        self._market = Market()
        self._stress = 0.0
        self.restore({"climate": pack(RegimesState(weights_seen=weights))})

    def observe(
        self, facts: Facts, assigned: Assigned, scores: Scores, alert: NDArray[np.bool_]
    ) -> None:
        if not (self._settings.enabled and len(facts)):
            return
        # Windows tell of the present, so a backfill stays out of them.
        edges = np.flatnonzero(np.diff(facts.off_head, prepend=True, append=True))
        for start, stop in edges.reshape(-1, 2).tolist():
            run = facts.slice(start, stop)
            self._market.observe(run)
            self._traffic.sample.add(run, assigned.slice(start, stop))
        for row in np.flatnonzero(alert).tolist():
            self._episodes.alerted(row, facts, assigned.names, scores)

    @property
    def spells(self) -> Sequence[Spell]:
        return self._regimes.state().spells

    def go_back(self, time: int) -> None:
        """Chain time was wrong: drop the open windows, and what is dated after `time`."""
        if not self._settings.enabled:
            return
        self._market.go_back(time)
        # A time before all that is remembered is the likelier mistake, and erases nothing.
        erase = any(spell.start <= time for spell in self.spells[:1])
        self._traffic.go_back(time, erase=erase)
        if erase:
            self._regimes.go_back(time)

    def hear(self, signals: Mapping[str, object], timestamp: int | None) -> None:
        if self._settings.enabled:
            self._regimes.hear(signals, timestamp)

    def tick(self, tick: Tick, weights: Weights) -> Adjustments:
        if not self._settings.enabled:
            return Adjustments(weights)
        remembered = []
        if spell := self._market.close(tick.time):
            changed, weights = self._regimes.close(spell, weights)
            if changed:
                self._stress = max(self._stress, _LESSER_STRESS)
        if tick.delta:
            self._test_for_drift(spell.end if spell else tick.time)
            remembered = self._consolidate()
        return Adjustments(weights, 1 + self._stress, remembered)

    def apply(self, entry: Entry, weights: Weights) -> None:
        """`weights` are triage's, once it has taken the entry."""
        if not self._settings.enabled or getattr(entry, "chain_id", None) != self._chain_id:
            return
        if isinstance(entry, LabelEntry):
            self._episodes.labelled(entry)
        elif isinstance(entry, UnlabelEntry):
            self._episodes.unlabelled(entry)
        elif isinstance(entry, FeedbackEntry):
            self._regimes.keep_weights(weights)

    def snapshot(self) -> dict[str, bytes]:
        return {
            "market": pack(self._market.state),
            "climate": pack(self._regimes.state()),  # the key is a stored format
            "traffic": pack(self._traffic.state()),
            "drift": pack(self._traffic.reports),
            "episodes": pack(self._episodes.state()),
            "stress": pack(self._stress),
        }

    def restore(self, state: Mapping[str, bytes]) -> None:
        def read(key: str, shape: type[T]) -> T:
            return unpack(state[key], shape) if key in state else shape()

        self._market.state = read("market", MarketState)
        self._regimes = Regimes(
            read("climate", RegimesState), self._emit, self._settings.supplied_signal_seconds
        )
        self._traffic = Traffic(
            read("traffic", TrafficState),
            read("drift", list[Drift]),
            settings=self._settings,
            names=self._names,
            chain_id=self._chain_id,
            emit=self._emit,
        )
        self._episodes = Episodes(read("episodes", EpisodesState))
        self._stress = read("stress", float)

    def _test_for_drift(self, time: int) -> None:
        self._stress = self._stress / 2 if self._stress / 2 >= _FAINT_STRESS else 0.0
        for drift in self._traffic.close(time):
            if drift.severity == "critical":
                stress = _LESSER_STRESS if drift.protocol else _CHAIN_DRIFT_STRESS
                self._stress = max(self._stress, stress)

    def _consolidate(self) -> list[Vector]:
        memory = self._episodes.memory
        waiting = len(memory.staging)
        done = memory.consolidate(1 - self._stress)
        if waiting:
            counts = {"promoted": len(done.promoted), "reinforced": done.reinforced}
            body = {**counts, "faded": done.faded, "blocked": done.blocked}
            self._emit(Notice("consolidation", body))
        # A label may as well say "harmless", so only alerts make their like score higher.
        return [held.vector for held in done.promoted if held.episode.label is None]
