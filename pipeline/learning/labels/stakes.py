"""How much is at stake in a transaction, in terms that a worker and a reader both have."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.learning.triage.weights import CONSEQUENCE, SIGNAL_PREFIX, WEIGHTS, evidence_of

# By how much a look-alike may exceed a muted example, in each measure, and stay muted.
MARGINS = {
    "evidence": 3.0,  # points of score, a watch's aside
    "consequence": 2.0,  # points from the signals of value moved
    "size": 5.0,  # doublings of the largest token move over that token's usual one
    "value": 5.0,  # doublings of the native value sent
    "admin": 0.0,  # strength of a change of owner, role or code
    "watch": 0.0,  # so only an example that is itself watched mutes what is watched
}
WATCH_COLUMN = SIGNAL_PREFIX + "watch"
_SIZE_COLUMN = "detail_size_doublings"
_ADMIN_COLUMN = SIGNAL_PREFIX + "admin"
_PETTY_WEI = 1e18

STAKE_COLUMNS = (
    *("score", "value", _SIZE_COLUMN, _ADMIN_COLUMN, WATCH_COLUMN),
    *(SIGNAL_PREFIX + name for name in CONSEQUENCE),
)


def stakes_of(column: Callable[[str], Any], watch_points: float) -> NDArray[np.float64]:
    """Measure rows, given each of `STAKE_COLUMNS` as numbers or None. Shape (rows, margins)."""

    def numbers(name: str) -> NDArray[np.float64]:
        return np.nan_to_num(np.atleast_1d(np.asarray(column(name), np.float64)))

    measures = (
        evidence_of(numbers("score")) - watch_points * numbers(WATCH_COLUMN),
        sum(WEIGHTS[name] * numbers(SIGNAL_PREFIX + name) for name in CONSEQUENCE),
        numbers(_SIZE_COLUMN),
        np.log2(1 + numbers("value") / _PETTY_WEI),
        numbers(_ADMIN_COLUMN),
        numbers(WATCH_COLUMN),
    )
    return np.stack(np.broadcast_arrays(*measures), axis=1)
