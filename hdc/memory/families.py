"""Families: groups of prototypes that resemble each other once what all share is taken away.

Raw prototypes all look alike, because common fields dominate them. So every cosine here is taken
after subtracting the mean prototype. Vectors are rounded to small whole numbers first: sums of
their products are then exact in float32, in any order and on any machine.
"""

from collections.abc import Mapping
from functools import partial

import numpy as np
from numpy.typing import NDArray

from hdc.compiling import kernel
from hdc.kernels import ONE
from hdc.vectors import Vector

Floats = NDArray[np.float32]

_STEPS = 16  # a mean vote in [-1, 1] is rounded to sixteenths
_AXIS_LENGTH = 2048


class Families:
    """Named families in fixed places, over the first `bits` bits of a vector.

    A prototype is a mean of votes, each in [-1, 1]. `names`, `centre` and `axes` are the whole
    state; an empty place has the name None and an axis of zeros.
    """

    def __init__(self, *, bits: int, capacity: int, bar: float = 0.15) -> None:
        if bits % 64 or not 0 < bits <= 10_240:
            raise ValueError(f"bits must be a multiple of 64 up to 10,240, got {bits}")
        if not 0 <= bar < 1:
            raise ValueError(f"bar must be a cosine in [0, 1), got {bar}")
        self.bar = bar
        self.names: list[str | None] = [None] * capacity
        self.centre: Floats = np.zeros(bits, np.float32)
        self.axes: Floats = np.zeros((capacity, bits), np.float32)

    def regroup(self, prototypes: Mapping[str, Floats]) -> dict[str, tuple[int, float]]:
        """Put each prototype in a family near it, or found one in its name if none is near.

        Earlier prototypes found first. A family keeps its name and place while it has a member.
        Returns each member's place and its cosine with the family.
        """
        if not prototypes:
            return {}
        votes = np.rint(np.stack(list(prototypes.values())) * _STEPS)
        self.centre = np.rint(votes.sum(axis=0) / len(votes))
        directions = _scaled(votes - self.centre)
        places = self._place(list(prototypes), directions)
        membership = places == np.arange(len(self.names))[:, None]
        self.axes = _scaled(np.stack([directions[members].sum(axis=0) for members in membership]))
        self.names = [n if m.any() else None for n, m in zip(self.names, membership, strict=True)]
        cosines = np.einsum("ij,ij->i", directions, self.axes[places]) / _AXIS_LENGTH**2
        return {
            name: (int(place), float(cosines[row]))
            for row, (name, place) in enumerate(zip(prototypes, places, strict=True))
            if place >= 0
        }

    def nearest(self, vector: Vector) -> tuple[str, float] | None:
        """Give the family of one packed vector and their cosine, if it clears the bar."""
        if vector.dtype != np.uint64 or vector.ndim != 1 or vector.size * 64 < self.centre.size:
            raise ValueError(f"need one packed vector, got {vector.dtype} of shape {vector.shape}")
        place, cosine = nearest_place(np.ascontiguousarray(vector), self.centre, self.axes)
        name = self.names[place]
        return (name, cosine) if name is not None and cosine > self.bar else None

    def likeness(self) -> Floats:
        """The cosine between the families at each two places."""
        return _cosines(self.axes, self.axes)

    def _place(self, names: list[str], directions: Floats) -> NDArray[np.int64]:
        cosines = _cosines(directions, self.axes)
        places, joined = np.full(len(names), -1), np.zeros(len(self.names), np.bool_)
        for row, name in enumerate(names):
            near = np.flatnonzero(cosines[row] > self.bar)
            if near.size:
                # A family that has a member already goes first, so that its twins die out.
                places[row] = near[np.argmax(cosines[row, near] + 2 * joined[near])]
            elif None in self.names and name not in self.names and directions[row].any():
                places[row] = place = self.names.index(None)
                self.names[place] = name
                cosines[:, place] = _cosines(directions, directions[row : row + 1])[:, 0]
            joined[places[row]] |= places[row] >= 0
        return places


def _scaled(rows: Floats) -> Floats:
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))
    factors = (_AXIS_LENGTH / np.maximum(lengths, 1)).astype(np.float32)
    return np.asarray(np.rint(rows * factors[:, None]))


def _cosines(left: Floats, right: Floats) -> Floats:
    # Not `@`: BLAS would wake its threads, which costs more than this work on a busy machine.
    return np.asarray(np.einsum("ik,jk->ij", left, right) / _AXIS_LENGTH**2, np.float32)


@partial(kernel, fastmath={"reassoc"})
def nearest_place(vector: Vector, centre: Floats, axes: Floats) -> tuple[int, float]:
    """The place of the axis nearest to a packed vector, and their cosine. Unchecked."""
    centred = np.empty_like(centre)
    square = np.float32(1)
    for bit in range(centre.size):
        held = (vector[bit >> 6] >> np.uint64(bit & 63)) & ONE
        centred[bit] = np.float32(_STEPS if held else -_STEPS) - centre[bit]
        square += centred[bit] * centred[bit]
    best, largest = 0, np.float32(0)
    for place in range(len(axes)):
        dot = np.float32(0)
        for bit in range(centre.size):
            dot += centred[bit] * axes[place, bit]
        if dot > largest:
            best, largest = place, dot
    return best, np.float64(largest) / (np.sqrt(np.float64(square)) * _AXIS_LENGTH)
