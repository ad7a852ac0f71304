"""The heights that a logs file speaks for, so that a block it leaves out has no logs."""

import re

import numpy as np

from storage.types.batch import Indices

_NAMED_RANGE = re.compile(r"(?:__|logs_)([0-9]{8,12})(?:_to)?_([0-9]{8,12})(?![0-9])[^/\\]*$")


class Coverage:
    """Watches one file's logs go by."""

    def __init__(self, file_name: str, chain_id: int | None) -> None:
        self.chain_id = chain_id
        named = _NAMED_RANGE.search(file_name)
        self._named = (int(named[1]), int(named[2])) if named else None
        self._seen: tuple[int, int] | None = None
        self._previous = -1
        self._blocks = self._blocks_from_zero = 0
        self.has_logs = self.is_broken = False

    def widen(self, heights: Indices) -> None:
        """Note rows of any kind: a stream of items speaks for the logs of all its blocks."""
        if len(heights):
            bounds = (int(heights.min()), int(heights.max()), *(self._seen or ()))
            self._seen = min(bounds), max(bounds)

    def see(self, heights: Indices, log_indices: Indices) -> None:
        self.has_logs = True
        self.widen(heights)
        if len(heights):
            self._blocks += _count_distinct(heights[heights != self._previous])
            self._blocks_from_zero += _count_distinct(heights[log_indices == 0])
            self._previous = int(heights[-1])

    def span(self) -> tuple[int, int] | None:
        # In a file filtered by contract or event, few blocks start at log 0.
        if self.is_broken or not self.has_logs or self._blocks_from_zero < 0.9 * self._blocks:
            return None
        named, seen = self._named, self._seen
        if named and seen and named[0] <= seen[0] and seen[1] <= named[1]:
            return named
        # A few scattered blocks say nothing of those between them.
        return seen if seen and seen[1] - seen[0] < 4 * self._blocks else None


def _count_distinct(heights: Indices) -> int:
    return int(np.count_nonzero(np.diff(np.sort(heights), prepend=-1)))
