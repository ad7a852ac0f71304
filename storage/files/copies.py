"""Copies of the highest-scoring rows, which lie in every row group and are wanted all at once.

Each is an Arrow stream, best row first. A file of transactions has one of whole rows, and a large
one further copies of the next best, for rankings with a filter. A page has one for all its files.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from storage.files.disk import Chunk
from storage.files.manifest import Copy
from storage.types.schema import numbers, to_ipc

LEFT_OUT = "input"  # of all copies but a file's first, for its size

_WHOLE_ONE_IN, _FURTHER_ONE_IN = 256, 32
_FEWEST_ROWS, _MOST_ROWS = 16, 1024
_FEWEST_FURTHER = 2048  # a file with fewer is quick to read whole, and will be merged


class _Highest:
    """Keeps the `count` best of the rows offered; of equals, the earliest."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._scores = np.empty(0)
        self._held: list[pa.Table] = []

    def offer(self, rows: pa.Table) -> None:
        scores = numbers(rows["score"])
        self._scores = np.sort(np.concatenate([self._scores, scores]))[-self._count :]
        self._held.append(rows.filter(scores >= self._scores.min(initial=np.inf)))
        if sum(map(len, self._held)) > 4 * self._count:
            self._held = [self.rows()]

    def rows(self) -> pa.Table:
        rows = pa.concat_tables(self._held)
        # Unlike `take`, `filter` does not first copy a table's chunks into one.
        rows = rows.filter(numbers(rows["score"]) >= self._scores.min(initial=np.inf))
        return rows.take(np.argsort(-numbers(rows["score"]), kind="stable")[: self._count])


class FileCopies(_Highest):
    """Sees a file's rows as they are written. Each further copy doubles the rows copied."""

    def __init__(self, most_rows: int) -> None:
        self._whole = min(most_rows // _WHOLE_ONE_IN, _MOST_ROWS)
        further = most_rows // _FURTHER_ONE_IN
        super().__init__(further if further >= _FEWEST_FURTHER else self._whole)
        self._sizes: list[tuple[int, float]] = []  # each copy's bytes and lowest score

    @property
    def worthwhile(self) -> bool:
        return self._whole >= _FEWEST_ROWS

    def encode(self) -> Chunk:
        rows, start, stop, streams = self.rows(), 0, self._whole, []
        while start < len(rows):
            own = rows[start:stop].drop_columns([LEFT_OUT] if start else [])
            streams.append(to_ipc(own, level=1))
            self._sizes.append((len(streams[-1]), own["score"][-1].as_py()))
            start, stop = stop, stop + max(stop, _MOST_ROWS)
        return b"".join(streams)

    def placed(self, start: int) -> list[Copy]:
        """Tell where each copy lies, if what `encode` gave begins at this byte."""
        copies = []
        for size, floor in self._sizes:
            copies.append(Copy((start, start := start + size), floor))
        return copies


def copy_of_copies(sources: Iterable[tuple[pa.Table, float]]) -> tuple[Chunk, Copy]:
    """Take the best of some tables, each given with the most that a row beyond it scores."""
    best, floor, count = _Highest(_MOST_ROWS), -np.inf, 0
    for rows, beyond in sources:
        best.offer(rows)
        floor, count = max(floor, beyond), count + len(rows)
    rows = best.rows()
    if count > len(rows):
        floor = max(floor, rows["score"][-1].as_py())
    data = to_ipc(rows, level=1)
    return data, Copy((0, len(data)), floor)
