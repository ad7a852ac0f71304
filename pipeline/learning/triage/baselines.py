"""A fixed-size table of what is usual for each key: a count, a mean and a variance."""

from typing import Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hdc.compiling import inner, kernel
from hdc.kernels import mix
from pipeline.learning.triage.ragged import Flags, Floats, Integers, Keys

_WAYS: Final = 4  # one cache line a bucket
_TAG, _COUNT, _MEAN, _VARIANCE = range(4)

MEMORY: Final = 2000
"""Counts stop here; from then on the mean and variance forget exponentially."""

# How many observations the assumed spread is worth.
_PRIOR_COUNT: Final = 3


class Usual(NamedTuple):
    """What the table held for each item before that item's row."""

    seen: Floats
    mean: Floats
    variance: Floats

    def spread(self, assumed: float) -> Floats:
        """The standard deviation to expect of the next value; wide while there are few."""
        pooled = (self.seen * self.variance + _PRIOR_COUNT * assumed**2) / (
            self.seen + _PRIOR_COUNT
        )
        return np.sqrt(pooled * (1 + 1 / np.maximum(self.seen, 1)))

    def excess(self, values: Floats, assumed: float) -> Floats:
        """Standard deviations above the mean; 0 for a key with no history."""
        return np.where(self.seen > 0, (values - self.mean) / self.spread(assumed), 0.0)


class Baselines:
    """Holds 2**`bits` keys. A new key evicts the least seen of the four in its bucket.

    An eviction also costs the other three one count, so keys that were busy long ago give way.
    """

    def __init__(self, bits: int) -> None:
        self.cells = np.zeros((2**bits // _WAYS, _WAYS, 4), np.float32)

    def observe(self, keys: Keys, values: Floats, rows: Integers, learn: Flags) -> Usual:
        """Look up each row's items, then learn those marked. `rows` must not descend."""
        if not len(keys) == len(values) == len(rows) == len(learn):
            raise ValueError("keys, values, rows and learn must have one length")
        return Usual(*_observe(self.cells, keys, values, rows, learn))

    def count(self, keys: Keys, rows: Integers) -> Floats:
        """Count each key, and return how often it came in earlier rows."""
        return self.observe(keys, np.zeros(len(keys)), rows, np.ones(len(keys), np.bool_)).seen


@kernel
def _observe(
    cells: NDArray[np.float32], keys: Keys, values: Floats, rows: Integers, learn: Flags
) -> Floats:
    usual = np.zeros((3, len(keys)))
    start = 0
    for item in range(len(keys)):
        bucket, way, _ = _find(cells, keys[item])
        if way >= 0:
            for field in range(3):
                usual[field, item] = cells[bucket, way, _COUNT + field]
        if item + 1 == len(keys) or rows[item + 1] != rows[item]:
            for earlier in range(start, item + 1):
                if learn[earlier]:
                    _learn(cells, keys[earlier], values[earlier])
            start = item + 1
    return usual


@inner
def _find(cells: NDArray[np.float32], key: np.uint64) -> tuple[int, int, np.float32]:
    """The key's bucket, its way there or -1, and its tag: 24 bits, which a float32 holds."""
    hashed = mix(key)
    bucket = int(np.int64(hashed)) & (len(cells) - 1)
    tag = np.float32(np.int64(hashed >> np.uint64(40)) + 1)
    found = -1
    for way in range(_WAYS):
        if cells[bucket, way, _TAG] == tag:
            found = way
    return bucket, found, tag


@inner
def _learn(cells: NDArray[np.float32], key: np.uint64, value: float) -> None:
    bucket, way, tag = _find(cells, key)
    if way < 0:
        way = 0
        for other in range(1, _WAYS):
            if cells[bucket, other, _COUNT] < cells[bucket, way, _COUNT]:
                way = other
        if cells[bucket, way, _COUNT] > 0:
            for other in range(_WAYS):
                cells[bucket, other, _COUNT] -= 1
        cells[bucket, way, _TAG] = tag
        cells[bucket, way, _COUNT] = cells[bucket, way, _MEAN] = cells[bucket, way, _VARIANCE] = 0
    count = min(cells[bucket, way, _COUNT] + 1.0, MEMORY)
    step = value - cells[bucket, way, _MEAN]
    variance = cells[bucket, way, _VARIANCE]
    cells[bucket, way, _COUNT] = count
    cells[bucket, way, _MEAN] += step / count
    cells[bucket, way, _VARIANCE] = (1 - 1 / count) * (variance + step * step / count)
