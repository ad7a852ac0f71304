"""Ways to read a vector or a sum of vectors, shared by the memories."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdc.algebra import similarity
from hdc.vectors import DIMENSIONS, Vector, unpack

COSINE_NOISE = 1 / math.sqrt(DIMENSIONS)  # the deviation of the cosine of unrelated vectors


def cosine(left: Vector, right: Vector) -> Any:
    """1 if equal, 0 if unrelated, -1 if opposed; a float for two vectors, else an array."""
    return 2 * similarity(left, right) - 1


def member_cosine(members: int) -> float:
    """The cosine to expect between a bundle of unrelated vectors and one of them.

    >>> member_cosine(1), member_cosine(3), round(member_cosine(100), 2)
    (1.0, 0.5, 0.08)
    """
    # A member decides a bit when the others tie.
    others = members // 2 * 2
    return float(math.comb(others, others // 2) / 2**others)


def signs(vectors: Vector) -> NDArray[np.float32]:
    """Bits as -1 and 1, shape (..., 10240)."""
    return unpack(vectors).astype(np.float32) * 2 - 1


def weights_in(votes: NDArray[np.float32], members: Vector) -> list[float]:
    """Read back the weight that each of `members` was added to `votes` with.

    A plain dot product would hear every other member as noise; solving for all at once does not.
    """
    rows = signs(members)
    weights = np.linalg.solve((rows @ rows.T).astype(np.float64), rows @ votes)
    return [round(weight, 5) + 0.0 for weight in weights.tolist()]


def require_share(value: float, name: str) -> None:
    if not 0 <= value <= 1:
        raise ValueError(f"{name} must be between 0 and 1, got {value}")
