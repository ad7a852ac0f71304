"""How rare a score is among the scores before it."""

from typing import Final

import numpy as np

from hdc.compiling import kernel
from pipeline.learning.triage.context import Arrays
from pipeline.learning.triage.ragged import Floats, Integers

LEVELS_A_POINT: Final = 32
LEVELS: Final = 64 * LEVELS_A_POINT

# Counts are halved here, so the comparison is with the last one or two weeks of Ethereum.
_MOST_ROWS: Final = 2.0**24


def levels_of(evidence: Floats) -> Integers:
    return np.minimum(evidence * LEVELS_A_POINT, LEVELS - 1).astype(np.int64)


class Rarity:
    """N in "1 in N": the rows so far, over those that scored as high. It never extrapolates."""

    def __init__(self) -> None:
        self._at_least = np.zeros(LEVELS)

    def arrays(self) -> Arrays:
        return {"at_least": self._at_least}

    def observe(self, evidence: Floats) -> Floats:
        return _observe(self._at_least, levels_of(evidence))


@kernel
def _observe(at_least: Floats, levels: Integers) -> Floats:
    rarity = np.empty(len(levels))
    for row in range(len(levels)):
        for level in range(levels[row] + 1):
            at_least[level] += 1
        rarity[row] = at_least[0] / at_least[levels[row]]
        if at_least[0] >= _MOST_ROWS:
            for level in range(LEVELS):
                at_least[level] /= 2
    return rarity
