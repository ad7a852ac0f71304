"""Weighted, decaying bundles.

Votes are float32: integer votes stop decaying once rounding gives back the same number.
"""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hdc.compiling import kernel
from hdc.kernels import add_votes, binarize
from hdc.vectors import DIMENSIONS, WORDS, Vector, stacked

_LARGEST_WEIGHT = 1e30  # leaves float32 votes room to add up


class Accumulator:
    """A running bundle: one vote a bit, and the total weight behind them.

    Decay alone never flips a bit, so read `weight` to tell when a bundle has faded.
    `votes` and `weight` are the whole state; pass them back in to restore it.

    >>> from hdc import Codebook, similarity
    >>> old, new = Codebook().atom("old"), Codebook().atom("new")
    >>> memory = Accumulator()
    >>> memory.add(old, 5.0)
    >>> memory.decay(0.1)
    >>> memory.add(new)
    >>> similarity(memory.vector(), new), memory.weight
    (1.0, 1.5)
    """

    def __init__(self, votes: ArrayLike | None = None, weight: float = 0.0) -> None:
        start = np.zeros(DIMENSIONS) if votes is None else votes
        self.votes: NDArray[np.float32] = np.array(start, dtype=np.float32, order="C")
        self.weight = float(weight)
        if self.votes.shape != (DIMENSIONS,):
            raise ValueError(f"votes must have shape ({DIMENSIONS},), got {self.votes.shape}")
        if not (np.isfinite(self.votes).all() and 0 <= self.weight < math.inf):
            raise ValueError("votes must be finite, and weight finite and not negative")

    def add(self, vectors: Vector, weight: ArrayLike = 1.0) -> None:
        """Add one vector or a stack, with one weight or one each. A negative one votes against.

        Rows are added in order, so the result is the same however they are cut into calls.
        """
        rows = stacked(vectors, "vectors")
        weights = np.array(weight, dtype=np.float64)
        if weights.ndim == 0:
            weights = np.full(len(rows), weights)
        if weights.shape != (len(rows),):
            raise ValueError(f"need one weight or {len(rows)}, got shape {weights.shape}")
        if not (np.abs(weights) <= _LARGEST_WEIGHT).all():
            raise ValueError(f"weights must be finite and at most {_LARGEST_WEIGHT:g} in size")
        self.weight = _add(self.votes, rows, weights, self.weight)

    def decay(self, factor: float) -> None:
        """Multiply every vote, and the total weight, by `factor` in [0, 1]."""
        if not 0 <= factor <= 1:
            raise ValueError(f"the decay factor must be between 0 and 1, got {factor}")
        self.votes *= np.float32(factor)
        self.weight *= float(factor)

    def vector(self) -> Vector:
        """The bundle: each bit follows the sign of its vote, and ties are broken without bias."""
        out = np.empty(WORDS, np.uint64)
        binarize(self.votes, out)
        return out


@kernel
def _add(
    votes: NDArray[np.float32], rows: Vector, weights: NDArray[np.float64], total: float
) -> float:
    for row in range(len(rows)):
        add_votes(votes, rows[row], weights[row])
        total += abs(weights[row])
    return total
