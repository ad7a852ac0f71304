"""`regime` and `when`: read the history of signals, and name its periods."""

import bisect
from collections import Counter
from collections.abc import Mapping
from itertools import groupby, pairwise

import msgspec

from hdc.memory.regimes import RegimeClassifier
from hdc.memory.world import Spell, WorldModel, prevailing
from pipeline.core.errors import NotFoundError, UsageError
from pipeline.learning.memories.codec import unpack
from pipeline.learning.memories.regimes import SPACE, RegimesState
from pipeline.learning.memories.results import Attention, Period
from pipeline.learning.memories.scales import (
    HOLE_SECONDS,
    SCALES,
    UNKNOWN,
    checked_term,
    describe,
    in_order,
)
from pipeline.query.memories.legacy.imported import inherited_namings
from pipeline.query.memories.spread import joined_regimes
from pipeline.query.memories.taught import namings
from storage import Store
from storage.types.entries import RegimeNameEntry

_STATES_A_NAME = 16


class Periods:
    """Names are looked up on reading, so a new one also covers the past."""

    def __init__(
        self, store: Store, learned: Mapping[int, list[dict[str, bytes]]], theta_seconds: int
    ) -> None:
        states = {
            chain: joined_regimes([unpack(s["climate"], RegimesState) for s in own], theta_seconds)
            for chain, own in learned.items()
        }
        self._chains = {chain: state for chain, state in sorted(states.items()) if state.spells}
        self._classifier = RegimeClassifier(SPACE)
        for naming in (*inherited_namings(store), *namings(store)):
            for state, share in naming.states:
                self._classifier.label(naming.name, state, share)

    def present(self) -> list[Period]:
        """Each chain's regime so far: the newest period of its history."""
        return [self._regime(chain, _regimes(state)[-1]) for chain, state in self._chains.items()]

    def history(self) -> list[Period]:
        runs = ((chain, run) for chain, state in self._chains.items() for run in _regimes(state))
        return _newest_first([self._regime(chain, run) for chain, run in runs])

    def when(self, terms: Mapping[str, str]) -> list[Period]:
        asked = self._checked(terms)
        return _newest_first(
            [
                self._period(chain, run, prevailing(run))
                for chain, state in self._chains.items()
                for run in WorldModel(state.spells).when(asked)
            ]
        )

    def attention(self) -> list[Attention]:
        return [
            Attention(chain_id=chain, regime=self._name(profile.state)[0], weights=profile.weights)
            for chain, state in self._chains.items()
            for profile in reversed(state.profiles)
        ]

    def naming(self, name: str, first: int | None, last: int | None) -> RegimeNameEntry:
        """What a name stands for: the states of some blocks, or else of the present regime."""
        if len(self._chains) > 1:
            raise UsageError(f"say which chain: the store has {', '.join(map(str, self._chains))}")
        spells = [spell for state in self._chains.values() for spell in state.spells]
        if spells and first is None and last is None:
            spells = _regimes(*self._chains.values())[-1]
        held = Counter[tuple[tuple[str, str], ...]]()
        for spell in spells:
            if spell.state and (first or 0) <= spell.last and (last is None or spell.first <= last):
                held[tuple(sorted(spell.state.items()))] += spell.end - spell.start + 1
        if not held:
            raise NotFoundError("no signal is known for that period; see `golem regime --history`")
        longest = held.most_common(_STATES_A_NAME)
        return RegimeNameEntry(
            name, [(dict(state), seconds / held.total()) for state, seconds in longest]
        )

    def _regime(self, chain_id: int, run: list[Spell]) -> Period:
        state, levels = self._chains[chain_id], prevailing(run)
        if run[-1] is not state.spells[-1]:
            return self._period(chain_id, run, levels)
        # What a producer says of the present stands at once, however briefly it has held.
        levels |= {signal: level for signal, (level, _) in state.supplied.items()}
        known = {signal: level for signal, level in levels.items() if level != UNKNOWN}
        period = self._period(chain_id, run, known)
        latest = {signal: run[-1].state.get(signal) for signal in period.signals}
        return msgspec.structs.replace(period, latest=latest)

    def _period(self, chain_id: int, run: list[Spell], state: Mapping[str, str]) -> Period:
        name, similarity = self._name(state)
        return Period(
            chain_id=chain_id,
            from_time=run[0].start,
            to_time=run[-1].end,
            from_block=run[0].first,
            to_block=run[-1].last,
            signals={signal: state.get(signal) for signal in in_order(state)},
            name=name,
            similarity=similarity,
        )

    def _name(self, state: Mapping[str, str]) -> tuple[str, float | None]:
        near = self._classifier.classify(state) if state else None
        return (near[0], round(near[1], 3)) if near else (describe(state), None)

    def _checked(self, terms: Mapping[str, str]) -> dict[str, str]:
        heard = {name for s in self._chains.values() for spell in s.spells for name in spell.state}
        known = "; ".join(
            [f"{name}={'|'.join(levels)}" for name, levels in SCALES.items()]
            + sorted(heard - set(SCALES))
        )
        try:
            asked = dict(checked_term(*term) for term in terms.items())
        except ValueError as error:
            raise UsageError(str(error)) from None
        if not asked or UNKNOWN in asked.values():
            raise UsageError(f"give a level for at least one signal: {known}")
        if strange := sorted(asked.keys() - heard - SCALES.keys()):
            raise UsageError(f"unknown signal {strange[0]!r}. Known signals: {known}")
        return asked


def _regimes(state: RegimesState) -> list[list[Spell]]:
    pairs = pairwise(state.spells)
    after_holes = [new.start for old, new in pairs if new.start - old.end > HOLE_SECONDS]
    starts = sorted([*state.regime_starts, *after_holes])
    runs = groupby(state.spells, lambda spell: bisect.bisect(starts, spell.start))
    return [list(run) for _, run in runs]


def _newest_first(periods: list[Period]) -> list[Period]:
    return sorted(periods, key=lambda period: (-period.to_time, -period.from_time))
