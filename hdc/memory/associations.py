"""How well things have gone together, asked from either side."""

from dataclasses import dataclass

import numpy as np

from hdc.accumulator import Accumulator
from hdc.algebra import bind, permute
from hdc.codebook import Codebook
from hdc.memory.measures import require_share, weights_in


@dataclass(frozen=True)
class Association:
    left: str
    right: str
    fit: float  # -1 to 1, shrunk towards 0 when outcomes are few
    mean: float
    count: int


@dataclass
class _Tally:
    total: float = 0.0  # of outcomes moved to [-1, 1], so that a bad one counts against
    weight: float = 0.0
    count: int = 0

    @property
    def fit(self) -> float:
        return self.total / (self.weight + 1)


class Associations:
    """One bundle of bound pairs, each weighted by how well it did and not by how often.

    A pair's earlier outcomes shrink by `decay` whenever it gets a new one.

    >>> memory = Associations()
    >>> for outcome in [0.1] * 100:
    ...     memory.record("hold", "spike", outcome)
    >>> memory.record("hedge", "spike", 0.9)
    >>> [pair.left for pair in memory.rank(right="spike")]
    ['hedge', 'hold']
    """

    def __init__(self, *, decay: float = 0.98) -> None:
        require_share(decay, "decay")
        self._decay = decay
        self._tallies: dict[tuple[str, str], _Tally] = {}

    def record(self, left: str, right: str, outcome: float) -> None:
        """Note an outcome, from 0 (bad) to 1 (good)."""
        require_share(outcome, "an outcome")
        tally = self._tallies.setdefault((left, right), _Tally())
        tally.total = tally.total * self._decay + 2 * outcome - 1
        tally.weight = tally.weight * self._decay + 1
        tally.count += 1

    def fit(self, left: str, right: str) -> float:
        """The weight of one pair; 0 if it has no outcome."""
        return self._tallies.get((left, right), _Tally()).fit

    def rank(self, *, left: str | None = None, right: str | None = None) -> list[Association]:
        """The pairs with the given side, or all of them, best first."""
        if not self._tallies:
            return []
        atom = Codebook().atom
        # The shift keeps (a, b) apart from (b, a), and (a, a) from cancelling.
        pairs = np.array([bind(atom(one), permute(atom(other))) for one, other in self._tallies])
        memory = Accumulator()
        memory.add(pairs, [tally.fit for tally in self._tallies.values()])
        fits = zip(self._tallies.items(), weights_in(memory.votes, pairs), strict=True)
        found = [
            Association(one, other, fit, (tally.total / tally.weight + 1) / 2, tally.count)
            for ((one, other), tally), fit in fits
            if left in (None, one) and right in (None, other)
        ]
        return sorted(found, key=lambda pair: (-pair.fit, pair.left, pair.right))
