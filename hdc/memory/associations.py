"""How well things have gone together, asked from either side."""

from dataclasses import dataclass
from itertools import compress

import numpy as np

from hdc.accumulator import Accumulator
from hdc.algebra import bind, permute
from hdc.codebook import Codebook
from hdc.memory.measures import require_share, weights_in

_PAIRS_A_BUNDLE = 50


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
    """Bundles of bound pairs, each weighted by how well it did and not by how often.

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
        pairs, found = list(self._tallies), list[Association]()
        for start in range(0, len(pairs), _PAIRS_A_BUNDLE):
            bundled = pairs[start : start + _PAIRS_A_BUNDLE]
            asked = [left in (None, one) and right in (None, other) for one, other in bundled]
            if any(asked):
                found += compress(self._read(bundled), asked)
        return sorted(found, key=lambda pair: (-pair.fit, pair.left, pair.right))

    def _read(self, pairs: list[tuple[str, str]]) -> list[Association]:
        atom, tallies = Codebook().atom, [self._tallies[pair] for pair in pairs]
        # The shift keeps (a, b) apart from (b, a), and (a, a) from cancelling.
        vectors = np.array([bind(atom(one), permute(atom(other))) for one, other in pairs])
        memory = Accumulator()
        memory.add(vectors, [tally.fit for tally in tallies])
        fits = weights_in(memory.votes, vectors)
        return [
            Association(*pair, fit, (tally.total / tally.weight + 1) / 2, tally.count)
            for pair, tally, fit in zip(pairs, tallies, fits, strict=True)
        ]
