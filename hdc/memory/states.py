"""A state is a few named signals with a level each, such as ``{"gas": "spike"}``."""

import functools
import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from hdc.algebra import bind
from hdc.codebook import Codebook
from hdc.memory.measures import signs
from hdc.vectors import Vector

State = Mapping[str, str]
"""A signal that is missing is unknown."""

Votes = NDArray[np.float32]

_UNORDERED_STEPS = 2


class StateSpace:
    """Encodes states. A signal with a scale has ordered levels; any other has unrelated ones.

    >>> space = StateSpace({"gas": ["low", "normal", "high"]})
    >>> low, normal = (space.votes({"gas": level}) for level in ("low", "normal"))
    >>> space.cosine(low, normal)
    0.5
    """

    def __init__(self, scales: Mapping[str, Sequence[str]]) -> None:
        self.scales = {signal: tuple(levels) for signal, levels in scales.items()}

    def votes(self, state: State) -> Votes:
        """The bundle of a state's fields, not rounded to bits, so that one step reads as one."""
        # Unknown is a level of its own: a state is no closer to others for knowing little.
        levels = {**dict.fromkeys(self.scales, ""), **state}
        if not levels:
            raise ValueError("a state needs at least one signal")
        fields = [_field(name, level, self.scales.get(name, ())) for name, level in levels.items()]
        votes: Votes = signs(np.array(fields)).sum(axis=0)
        return votes

    @staticmethod
    def cosine(one: Votes, other: Votes) -> float:
        return float(one @ other) / math.sqrt(float(one @ one) * float(other @ other))

    def steps(self, signal: str, one: str, other: str) -> int:
        """How many levels apart two values of a signal are."""
        scale = self.scales.get(signal, ())
        if one in scale and other in scale:
            return abs(scale.index(one) - scale.index(other))
        return 0 if one == other else _UNORDERED_STEPS


@functools.lru_cache(maxsize=1024)
def _field(signal: str, level: str, scale: tuple[str, ...]) -> Vector:
    codebook = Codebook()
    if level in scale:
        return bind(codebook.role(signal), codebook.levels(signal, len(scale))[scale.index(level)])
    return bind(codebook.role(signal), codebook.atom(level))
