"""Sets of row numbers, kept as runs."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from storage.types.batch import Indices

Mask = NDArray[np.bool_]


class Ranges:
    """An immutable set of integers. `edges` alternates starts and exclusive ends.

    >>> (Ranges.of(np.array([7, 1, 2, 3])) - Ranges.span(2, 3)).pairs()
    [(1, 2), (3, 4), (7, 8)]
    """

    __slots__ = ("edges",)

    def __init__(self, edges: Indices | None = None) -> None:
        self.edges = np.empty(0, np.int64) if edges is None else edges

    @classmethod
    def of(cls, members: Indices) -> "Ranges":
        members = np.unique(members)
        return cls(np.setxor1d(members, members + 1, assume_unique=True))

    @classmethod
    def span(cls, start: int, stop: int) -> "Ranges":
        return cls(np.array([start, stop], np.int64)) if start < stop else cls()

    def holds(self, values: Indices) -> Mask:
        return (np.searchsorted(self.edges, values, side="right") & 1).astype(np.bool_)

    def covers(self, first: Indices, last: Indices) -> Mask:
        """Tell for each inclusive span whether all of it is in the set."""
        run = np.searchsorted(self.edges, first, side="right")
        covered: Mask = (run & 1 == 1) & (run == np.searchsorted(self.edges, last, side="right"))
        return covered

    def pairs(self) -> list[tuple[int, int]]:
        return [(start, stop) for start, stop in self.edges.reshape(-1, 2).tolist()]

    def __len__(self) -> int:
        return int((self.edges[1::2] - self.edges[::2]).sum()) if self.edges.size else 0

    def __or__(self, other: "Ranges") -> "Ranges":
        return self._combine(other, np.logical_or) if other else self

    def __and__(self, other: "Ranges") -> "Ranges":
        return self._combine(other, np.logical_and) if self else self

    def __sub__(self, other: "Ranges") -> "Ranges":
        return self._combine(other, np.greater) if self and other else self

    def _combine(self, other: "Ranges", rule: Callable[[Mask, Mask], Mask]) -> "Ranges":
        points = np.union1d(self.edges, other.edges)
        inside = rule(self.holds(points), other.holds(points))
        return Ranges(points[np.diff(inside, prepend=False)])
