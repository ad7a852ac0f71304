"""Binary spatter codes: bind, bundle, permute and compare.

Two-operand functions broadcast: each side is one vector or a stack of the same height.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hdc.accumulator import Accumulator
from hdc.vectors import DIMENSIONS, Vector, checked


def bind(left: Vector, right: Vector) -> Vector:
    """Pair two vectors. The pair resembles neither; binding with one recovers the other.

    >>> from hdc import Codebook
    >>> role, value = Codebook().role("token"), Codebook().atom("WETH")
    >>> hamming(bind(bind(role, value), role), value)
    0
    """
    left, right = checked(left, "left"), checked(right, "right")
    if left.ndim == right.ndim == 2 and len(left) != len(right):
        raise ValueError(f"stacks must be equally high, got {len(left)} and {len(right)} vectors")
    return left ^ right


def bundle(vectors: Vector | Sequence[Vector], weights: ArrayLike = 1.0) -> Vector:
    """The weighted bitwise majority, which resembles each of its members.

    >>> from hdc import Codebook
    >>> members = [Codebook().atom(name) for name in ("swap", "mint", "burn")]
    >>> 0.73 < similarity(bundle(members), members[0]) < 0.77
    True
    """
    if len(vectors) == 0:
        raise ValueError("a bundle needs at least one vector")
    votes = Accumulator()
    votes.add(np.asarray(vectors), weights)
    return votes.vector()


def permute(vectors: Vector, steps: int = 1) -> Vector:
    """Rotate the bits: bit ``i`` moves to ``i + steps``. Marks a position in a sequence."""
    words, bits = divmod(int(steps) % DIMENSIONS, 64)
    rolled = np.roll(checked(vectors, "vectors"), words, axis=-1)
    if bits == 0:
        return rolled
    return (rolled << np.uint64(bits)) | (np.roll(rolled, 1, axis=-1) >> np.uint64(64 - bits))


def hamming(left: Vector, right: Vector) -> Any:
    """The number of differing bits: an int for two vectors, else an int64 array of shape (n,)."""
    counts = np.bitwise_count(bind(left, right)).sum(axis=-1, dtype=np.int64)
    return counts if counts.ndim else int(counts)


def similarity(left: Vector, right: Vector) -> Any:
    """The share of equal bits, as a float or an array: 1 if equal, 0.5 ± 0.005 if unrelated."""
    return 1.0 - hamming(left, right) / DIMENSIONS
