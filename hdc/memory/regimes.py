"""Name a state after the nearest known regime, and notice when one regime gives way."""

from dataclasses import dataclass, field

from hdc.memory.states import State, StateSpace, Votes

SAME_REGIME_COSINE = 0.88  # with five signals: one level off is the same regime, two are not
_TRANSITION_SQUARED_STEPS = 3  # one signal by two levels, or three signals by one


class RegimeClassifier:
    """A prototype for each name. A new name needs no registering, and counts at once.

    >>> regimes = RegimeClassifier(StateSpace({"gas": ["low", "normal", "spike"]}))
    >>> regimes.label("rush", {"gas": "spike"})
    >>> regimes.classify({"gas": "spike"}), regimes.classify({"gas": "low"})
    (('rush', 1.0), None)
    """

    def __init__(self, space: StateSpace) -> None:
        self._space = space
        self._prototypes: dict[str, Votes] = {}

    def label(self, name: str, state: State, weight: float = 1.0) -> None:
        if not 0 < weight < float("inf"):
            raise ValueError(f"a weight must be positive and finite, got {weight}")
        votes = self._space.votes(state) * weight
        self._prototypes[name] = votes + self._prototypes.get(name, 0)

    def classify(self, state: State) -> tuple[str, float] | None:
        """The nearest name and its cosine, or None if none is near. The later name wins a tie."""
        votes = self._space.votes(state)
        near = [(name, self._space.cosine(votes, p)) for name, p in self._prototypes.items()]
        best = max(reversed(near), key=lambda pair: round(pair[1], 4), default=None)
        return best if best and best[1] >= SAME_REGIME_COSINE else None


@dataclass
class TransitionDetector:
    """Reports a state that has moved clearly away and stayed away.

    Successive states are not independent, so neither a distance bar nor a shuffle test can tell
    flicker from change; lasting does. `settled` and `away` are the whole state.
    """

    space: StateSpace
    patience: int = 3
    settled: dict[str, str] = field(default_factory=dict)
    away: int = 0  # states in a row that were far from `settled`

    def observe(self, state: State) -> bool:
        """True when `state` begins a regime, the first one included."""
        if not self.settled:
            self.settled = dict(state)
            return bool(state)
        # A signal that becomes known, or unknown, is no change in the world.
        self.settled = {**state, **self.settled}
        steps = (self.space.steps(name, self.settled[name], state[name]) for name in state)
        far = sum(step**2 for step in steps) >= _TRANSITION_SQUARED_STEPS
        self.away = self.away + 1 if far else 0
        if self.away < self.patience:
            return False
        self.settled, self.away = dict(state), 0
        return True
