"""Signal weights, remembered per regime."""

from collections.abc import Mapping
from dataclasses import dataclass

from hdc.memory.regimes import SAME_REGIME_COSINE
from hdc.memory.states import State, StateSpace


@dataclass(frozen=True)
class Profile:
    state: dict[str, str]
    weights: dict[str, float]


class RegimeAttention:
    """One profile a regime, found by the likeness of states. `profiles` is the whole state.

    The weights are kept as numbers: rounded to levels, they would shift with every return.

    >>> attention = RegimeAttention(StateSpace({"gas": ["low", "normal", "spike"]}))
    >>> attention.record({"gas": "spike"}, {"gas": 0.6, "novelty": 1.4})
    >>> attention.recall({"gas": "spike"}), attention.recall({"gas": "low"})
    ({'gas': 0.6, 'novelty': 1.4}, None)
    """

    def __init__(self, space: StateSpace, *, capacity: int = 32) -> None:
        if capacity < 1:
            raise ValueError(f"the capacity must be positive, got {capacity}")
        self.profiles: list[Profile] = []  # the longest unused first
        self._space, self._capacity = space, capacity

    def record(self, state: State, weights: Mapping[str, float]) -> None:
        if not all(0 <= weight < float("inf") for weight in weights.values()):
            raise ValueError(f"weights must be finite and not negative, got {dict(weights)}")
        if known := self._nearest(state):
            self.profiles.remove(known)
        profile = Profile(known.state if known else dict(state), dict(weights))
        self.profiles = [*self.profiles, profile][-self._capacity :]

    def recall(self, state: State) -> dict[str, float] | None:
        """The weights of this regime, or None: a regime never seen has nothing to restore."""
        known = self._nearest(state)
        return dict(known.weights) if known else None

    def _nearest(self, state: State) -> Profile | None:
        if not self.profiles:
            return None
        votes = self._space.votes(state)
        cosines = [self._space.cosine(votes, self._space.votes(p.state)) for p in self.profiles]
        best = max(cosines)
        return self.profiles[cosines.index(best)] if best >= SAME_REGIME_COSINE else None
