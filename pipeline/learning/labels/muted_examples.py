"""Which rows a mute covers. A worker and a reader both ask here, so it loads no numba."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pipeline.learning.labels.likeness import Behaviours
from pipeline.learning.labels.stakes import MARGINS
from storage.types.entries import LabelEntry

NOT_MUTED = -1
MAX_EXAMPLES = 1000
_PAIRS_AT_ONCE = 200_000


class MutedExamples:
    """One chain's muted examples. Only the newest `MAX_EXAMPLES` count."""

    def __init__(self, labels: Sequence[LabelEntry]) -> None:
        self.labels = labels = labels[-MAX_EXAMPLES:]
        self._behaviours = Behaviours.from_lists(
            [label.features for label in labels],
            [label.from_address for label in labels],
            [label.to_address for label in labels],
        )
        self._ceilings = np.array(
            [
                [label.stakes.get(measure, 0.0) + margin for measure, margin in MARGINS.items()]
                for label in labels
            ]
        )

    def match(self, rows: Behaviours, stakes: NDArray[np.float64]) -> NDArray[np.int64]:
        """Give, for each row, the first example that it resembles without far more at stake."""
        found = np.full(len(rows), NOT_MUTED)
        step = _PAIRS_AT_ONCE // len(self.labels)
        for start in range(0, len(rows), step):
            part = np.arange(start, min(start + step, len(rows)))
            alike, examples = np.nonzero(self._behaviours.alike(rows.take(part)))
            within = (stakes[part[alike]] <= self._ceilings[examples]).all(axis=1)
            muted, first = np.unique(part[alike[within]], return_index=True)
            found[muted] = examples[within][first]
        return found
