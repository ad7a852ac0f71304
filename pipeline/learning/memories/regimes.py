"""One chain's regimes: the history of its signals, its transitions and its attention."""

import logging
from collections.abc import Mapping

import msgspec

from hdc.memory.attention import Profile, RegimeAttention
from hdc.memory.regimes import TransitionDetector
from hdc.memory.states import StateSpace
from hdc.memory.world import MAX_SIGNALS, Spell, WorldModel
from pipeline.learning.learner import Emit, Notice
from pipeline.learning.memories.scales import SCALES, UNKNOWN, checked_term, describe

log = logging.getLogger(__name__)

Weights = dict[str, float]  # what feedback has made of each signal's weight

SPACE = StateSpace(SCALES)
_REGIMES_KEPT = 2000


class RegimesState(msgspec.Struct):
    spells: list[Spell] = []
    regime_starts: list[int] = []  # chain time
    derived: dict[str, str] = {}
    supplied: dict[str, tuple[str, int]] = {}  # a level, and when it was heard
    settled: dict[str, str] = {}
    away: int = 0
    away_since: int = 0
    profiles: list[Profile] = []
    weights_seen: dict[str, float] = {}


class Regimes:
    def __init__(self, state: RegimesState, emit: Emit, supplied_for: int):
        self._state, self._emit, self._supplied_for = state, emit, supplied_for
        self._world = WorldModel(state.spells)
        self._transitions = TransitionDetector(SPACE, settled=state.settled, away=state.away)
        self._attention = RegimeAttention(SPACE)
        self._attention.profiles = state.profiles

    def state(self) -> RegimesState:
        return msgspec.structs.replace(
            self._state,
            spells=list(self._world.spells),
            settled=self._transitions.settled,
            away=self._transitions.away,
            profiles=self._attention.profiles,
        )

    def hear(self, signals: Mapping[str, object], timestamp: int | None) -> None:
        """Take a producer's signals, which stand in for the derived ones for a while."""
        last = self._world.spells[-1] if self._world.spells else Spell(0, 0, 0, 0, {})
        supplied, time = self._state.supplied, timestamp or last.end
        for name, value in signals.items():
            try:
                signal, level = checked_term(name, UNKNOWN if value is None else value)
                if len({*SCALES, *supplied, signal}) > MAX_SIGNALS:
                    raise ValueError(f"{signal} would make more than {MAX_SIGNALS} signals")
            except ValueError as error:
                log.warning("ignoring a regime signal: %s", error)
                continue
            supplied[signal] = level, time
        # Shown at once, for a moment; the next tick gives it a length.
        now = last.end or time
        if (levels := self._with_supplied(now)) != last.state:
            self._world.record(Spell(now, now, last.last, last.last, levels))

    def close(self, spell: Spell, weights: Weights) -> tuple[bool, Weights]:
        """Record a window. Say whether one regime gave way to another, and the weights to use."""
        state, transitions = self._state, self._transitions
        state.derived = spell.state
        levels = self._with_supplied(spell.start)
        self._world.record(spell._replace(state=levels))
        self.keep_weights(weights)
        previous = transitions.settled
        if not transitions.away:
            state.away_since = spell.start
        if not transitions.observe(levels):
            return False, weights
        state.regime_starts = [*state.regime_starts, state.away_since][-_REGIMES_KEPT:]
        # A regime with no profile keeps the weights in use: they are the best guess there is.
        restored = self._attention.recall(levels)
        if restored:
            weights = state.weights_seen = weights | restored
        name = describe(levels)
        summary = f"the regime changed from {describe(previous)} to {name}"
        body = {
            "name": name,
            "confidence": len(levels.keys() & SCALES.keys()) / len(SCALES),
            "signals": levels,
            "previous": previous or None,
            "weights_restored": bool(restored),
            "summary": summary if previous else f"the regime is {name}",
        }
        self._emit(Notice("regime", body))
        return bool(previous), weights

    def go_back(self, time: int) -> None:
        state, spells = self._state, self._world.spells
        while spells and spells[-1].start > time:
            spells.pop()
        if spells and spells[-1].end > time:
            spells[-1] = spells[-1]._replace(end=time)
        state.regime_starts = [start for start in state.regime_starts if start <= time]
        state.away_since = min(state.away_since, time)
        state.supplied = {
            signal: (level, min(at, time)) for signal, (level, at) in state.supplied.items()
        }

    def keep_weights(self, weights: Weights) -> None:
        """Credit the present regime with whatever feedback has changed."""
        if self._transitions.settled and weights != self._state.weights_seen:
            self._attention.record(self._transitions.settled, weights)
            self._state.weights_seen = weights

    def _with_supplied(self, time: int) -> dict[str, str]:
        heard = self._state.supplied.items()
        self._state.supplied = {
            signal: (level, at or time)
            for signal, (level, at) in heard
            if time - (at or time) < self._supplied_for
        }
        levels = self._state.derived | {s: level for s, (level, _) in self._state.supplied.items()}
        return {signal: level for signal, level in levels.items() if level != UNKNOWN}
