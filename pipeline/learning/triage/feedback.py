"""The weights that verdicts have taught, and how one verdict is taken back out of them."""

from collections.abc import Mapping

import msgspec

from hdc.memory.hedge import Hedge
from pipeline.learning.triage.weights import ASKED_FOR, SIGNAL_PREFIX, WEIGHTS
from storage.types.entries import FeedbackEntry

Weights = dict[str, float]
_Corrections = dict[tuple[str, float], float]  # a signal and its weight, to what that should be

REVOCABLE_VERDICTS = 128
_CORRECTIONS_KEPT = 4096


class _Round(msgspec.Struct, array_like=True):
    hash: str
    important: bool
    losses: Weights
    before: Weights


class FeedbackState(msgspec.Struct):
    rounds: list[_Round] = []
    corrections: list[tuple[str, float, float]] = []


class Feedback:
    """Hedge does not commute, so a verdict is withdrawn by playing the later ones again.

    Each regime keeps a copy of the weights and brings it back when it returns. A copy is known by
    its exact values, and is corrected then for the verdicts that were withdrawn in between.
    """

    def __init__(self, state: FeedbackState) -> None:
        self.weights: Weights = {name: 1.0 for name in WEIGHTS if name not in ASKED_FOR}
        self._rounds = list(state.rounds)
        self._corrections = {(name, old): new for name, old, new in state.corrections}

    def state(self) -> FeedbackState:
        return FeedbackState(self._rounds, [(*key, new) for key, new in self._corrections.items()])

    def adopt(self, weights: Mapping[str, float]) -> None:
        """Take the weights that the memories ask for."""
        self.weights = self.weights | _corrected(weights, self._corrections)

    def take(self, entry: FeedbackEntry) -> None:
        """Play a round. The opposite verdict, or one with no signals, withdraws the earlier."""
        for earlier in [one for one in self._rounds if one.hash == entry.hash]:
            if earlier.important != entry.important or not entry.signals:
                self._withdraw(earlier)
        if not entry.signals:
            return
        losses = {
            column.removeprefix(SIGNAL_PREFIX): min(1.0, abs(strength - float(entry.important)))
            for column, strength in sorted(entry.signals.items())
            if column.removeprefix(SIGNAL_PREFIX) not in ASKED_FOR
        }
        before = {name: self.weights.get(name, 1.0) for name in losses}
        played = _Round(entry.hash, entry.important, losses, before)
        after = _after(played)
        self.weights = self.weights | after
        self._rounds = [*self._rounds, played][-REVOCABLE_VERDICTS:]
        for key in after.items():  # a verdict given again makes its old values right again
            self._corrections.pop(key, None)

    def _withdraw(self, withdrawn: _Round) -> None:
        place = self._rounds.index(withdrawn)
        del self._rounds[place]
        found = _differences(_after(withdrawn), withdrawn.before)
        for later in self._rounds[place:]:
            was = _after(later)
            later.before = _corrected(later.before, found)
            found |= _differences(was, _after(later))
        self.weights = _corrected(self.weights, found)
        older = {key: found.get((key[0], new), new) for key, new in self._corrections.items()}
        right = {(name, new) for (name, _), new in found.items()}
        kept = [(key, new) for key, new in (older | found).items() if key not in right]
        self._corrections = dict(kept[-_CORRECTIONS_KEPT:])


def _after(played: _Round) -> Weights:
    hedge = Hedge(played.before)
    hedge.weights = played.before
    hedge.update(played.losses)
    return hedge.weights


def _differences(old: Weights, new: Weights) -> _Corrections:
    return {(name, weight): new[name] for name, weight in old.items() if weight != new[name]}


def _corrected(weights: Mapping[str, float], corrections: _Corrections) -> Weights:
    return {name: corrections.get((name, weight), weight) for name, weight in weights.items()}
