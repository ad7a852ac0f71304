"""The learner that feeds one chain's memories, and lets them steer its triage."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import NDArray

from pipeline.core.config import GolemConfig
from pipeline.evm.facts.columns import Facts
from pipeline.evm.names import Names
from pipeline.learning.learner import Emit, Notice, Tick
from pipeline.learning.memories.codec import pack, unpack
from pipeline.learning.memories.episodes import Episodes, EpisodesState
from pipeline.learning.memories.market import Market, MarketState
from pipeline.learning.memories.regimes import Climate, ClimateState
from pipeline.learning.memories.results import Drift
from pipeline.learning.memories.traffic import Traffic, TrafficState

if TYPE_CHECKING:
    from pipeline.learning.protocols.protocols import Assigned
    from pipeline.learning.triage.triage import Scores, Triage
    from storage import JournalEntry

T = TypeVar("T")

# Stress is how far the past has stopped being a guide. Exploration is 1 + stress, and the
# coherence that consolidation needs is 1 - stress. It halves at each Delta tick.
_CHAIN_DRIFT_STRESS, _LESSER_STRESS, _FAINT_STRESS = 1.0, 0.5, 0.1


class Memories:
    """With `[memories] enabled = false` it learns nothing, and keeps what it had."""

    def __init__(self, config: GolemConfig, chain_id: int, triage: "Triage", emit: Emit) -> None:
        self._settings, self._names = config.memories, Names(config)
        self._chain_id, self._triage, self._emit = chain_id, triage, emit
        self._market = Market(self._names, chain_id)
        self._stress = 0.0
        self.restore({})

    def observe(
        self, facts: Facts, assigned: "Assigned", scores: "Scores", alert: NDArray[np.bool_]
    ) -> None:
        if not (self._settings.enabled and len(facts)):
            return
        self._market.observe(facts)
        self._traffic.sample.add(facts, assigned.names, assigned.keys)
        for row in np.flatnonzero(alert).tolist():
            self._episodes.alerted(row, facts, assigned.names, scores)

    def hear(self, signals: Mapping[str, object], timestamp: int | None) -> None:
        if self._settings.enabled:
            self._climate.hear(signals, timestamp)

    def tick(self, tick: Tick) -> None:
        if self._settings.enabled:
            spell = self._market.close(tick.time)
            if spell and self._climate.close(spell):
                self._stress = max(self._stress, _LESSER_STRESS)
            if tick.delta:
                self._test_for_drift(spell.end if spell else tick.time)
                self._consolidate()
        self._triage.exploration = 1 + self._stress * self._settings.enabled

    def apply(self, control: "JournalEntry") -> None:
        if not self._settings.enabled or control.body.get("chain_id") != self._chain_id:
            return
        if control.kind == "label":
            self._episodes.labelled(control.body)
        elif control.kind == "unlabel":
            self._episodes.unlabelled(control.body)
        elif control.kind == "feedback":
            self._climate.keep_weights()

    def snapshot(self) -> dict[str, bytes]:
        return {
            "market": pack(self._market.state),
            "climate": pack(self._climate.state()),
            "traffic": pack(self._traffic.state()),
            "drift": pack(self._traffic.reports),
            "episodes": pack(self._episodes.state()),
            "stress": pack(self._stress),
        }

    def restore(self, state: Mapping[str, bytes]) -> None:
        def read(key: str, kind: type[T]) -> T:
            return unpack(state[key], kind) if key in state else kind()

        self._market.state = read("market", MarketState)
        self._climate = Climate(
            read("climate", ClimateState),
            self._triage,
            self._emit,
            self._settings.supplied_signal_seconds,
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

    def _consolidate(self) -> None:
        memory = self._episodes.memory
        waiting = len(memory.staging)
        done = memory.consolidate(1 - self._stress)
        # A label may as well say "harmless", so only alerts make their like score higher.
        if alerts := [trace.vector for trace in done.promoted if trace.episode.label is None]:
            self._triage.remember(np.array(alerts))
        if waiting:
            counts = {"promoted": len(done.promoted), "reinforced": done.reinforced}
            body = {**counts, "faded": done.faded, "blocked": done.blocked}
            self._emit(Notice("consolidation", body))
