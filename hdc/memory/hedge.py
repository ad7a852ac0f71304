"""Hedge: weights over experts that follow whichever have been right lately."""

import math
from collections.abc import Iterable, Mapping


class Hedge:
    """Exponential weights with a fixed share, kept at a mean of 1.

    Each update multiplies a weight by ``exp(-rate * loss)`` and then moves all weights `share` of
    the way back to uniform. Without that step a long-time loser would need as many rounds to
    recover as it took to fall, and a discount applied to all weights cancels on normalising.

    >>> hedge = Hedge(["gas", "novelty"])
    >>> for _ in range(10):
    ...     hedge.update({"gas": 0.0, "novelty": 1.0})
    >>> {name: round(weight, 2) for name, weight in hedge.weights.items()}
    {'gas': 1.44, 'novelty': 0.56}
    """

    def __init__(self, experts: Iterable[str], *, rate: float = 0.1, share: float = 0.01) -> None:
        if not 0 <= rate <= 10:
            raise ValueError(f"rate must be in [0, 10], got {rate}")
        if not 0 < share <= 1:
            raise ValueError(f"share must be in (0, 1], got {share}")
        self._rate, self._share = rate, share
        self._weights = dict.fromkeys(experts, 1.0)

    @property
    def weights(self) -> dict[str, float]:
        """A copy of the weights. Assigning sets the named ones exactly as given."""
        return dict(self._weights)

    @weights.setter
    def weights(self, weights: Mapping[str, float]) -> None:
        for name, weight in weights.items():
            if not 0 <= weight < math.inf:
                raise ValueError(f"the weight of {name!r} must be finite and >= 0, got {weight}")
        self._weights.update({name: float(weight) for name, weight in weights.items()})

    def update(self, losses: Mapping[str, float]) -> None:
        """Play one round. Experts without a loss sit it out; unknown ones join at weight 1."""
        for name, loss in losses.items():
            if not 0 <= loss <= 1:
                raise ValueError(f"the loss of {name!r} must be in [0, 1], got {loss}")
        before = {name: self._weights.get(name, 1.0) for name in losses}
        after = {name: before[name] * math.exp(-self._rate * losses[name]) for name in losses}
        held, left = math.fsum(before.values()), math.fsum(after.values())
        for name, weight in after.items():
            earned = weight / left if left else 0.0
            self._weights[name] = held * ((1 - self._share) * earned + self._share / len(losses))
