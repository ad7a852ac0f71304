"""Which rows a mute or a row of the queue covers: look-alikes with no more at stake."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.learning.labels.likeness import Behaviours
from pipeline.learning.triage.weights import (
    CONSEQUENCE,
    FIRST_WEIGHTS,
    SIGNAL_PREFIX,
    WEIGHTS,
    evidence_of,
)
from storage.types.entries import LabelEntry

# By how much a look-alike may exceed a muted example, in each measure, and stay muted.
MARGINS = {
    "evidence": 3.0,  # points of score, but for a watch's and those of the last two measures
    "consequence": 2.0,  # points from the signals of value moved
    "size": 5.0,  # doublings of the largest token move over that token's usual one
    "value": 5.0,  # doublings of the native value sent
    "admin": 0.0,  # strength of a change of owner, role or code
    "watch": 0.0,  # so only an example that is itself watched mutes what is watched
    "theft": 2.0,  # points from the signals of `_THEFT`
    "control": 0.0,  # strength of the signals of `_CONTROL`
}
# These signals are measured apart, since older labels were made without them. Such a label sets no
# limit on the first group, or it would stop muting its look-alikes; it never mutes the second.
_THEFT = ("unexplained", "outflow", "sold", "reentry")
_CONTROL = ("takeover", "foreign_code")
_UNMEASURED = {"theft": np.inf}
WATCH_COLUMN = SIGNAL_PREFIX + "watch"
_SIZE_COLUMN = "detail_size_doublings"
_ADMIN_COLUMN = SIGNAL_PREFIX + "admin"
_PETTY_WEI = 1e18
NOT_MUTED = -1
MAX_EXAMPLES = 1000
_PAIRS_AT_ONCE = 200_000

STAKE_COLUMNS = (
    *("score", "value", "usd", _SIZE_COLUMN, _ADMIN_COLUMN, WATCH_COLUMN),
    *(SIGNAL_PREFIX + name for name in (*CONSEQUENCE, *_THEFT, *_CONTROL)),
)


def stakes_of(column: Callable[[str], Any], watch_points: float) -> NDArray[np.float64]:
    """Measure rows, given each of `STAKE_COLUMNS` as numbers or None. Shape (rows, margins)."""

    def numbers(name: str) -> NDArray[np.float64]:
        return np.nan_to_num(np.atleast_1d(np.asarray(column(name), np.float64)))

    def points(names: Sequence[str], weights: Mapping[str, float]) -> Any:
        return sum(weights[name] * numbers(SIGNAL_PREFIX + name) for name in names)

    theft = points(_THEFT, WEIGHTS)
    apart = watch_points * numbers(WATCH_COLUMN) + theft + points(_CONTROL, WEIGHTS)
    measures = (
        evidence_of(numbers("score")) - apart,
        points(CONSEQUENCE, FIRST_WEIGHTS),  # labels keep this measure, so its unit is fixed
        numbers(_SIZE_COLUMN),
        np.log2(1 + numbers("value") / _PETTY_WEI),
        numbers(_ADMIN_COLUMN),
        numbers(WATCH_COLUMN),
        theft,
        sum(numbers(SIGNAL_PREFIX + name) for name in _CONTROL),
    )
    return np.stack(np.broadcast_arrays(*measures), axis=1)


def stakes_in(rows: pa.Table, watch_points: float) -> NDArray[np.float64]:
    """Measure stored rows, which may lack some of `STAKE_COLUMNS`."""
    present = set(rows.column_names).intersection(STAKE_COLUMNS)
    numbers = {name: rows[name].cast(pa.float64()).to_numpy() for name in present}
    return stakes_of(numbers.get, watch_points)


def covered_by(example: NDArray[np.float64], stakes: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Mark the rows that have no more at stake than an example, within the margins."""
    return np.asarray((stakes <= example + list(MARGINS.values())).all(axis=1))


def _behaviours_of(labels: Sequence[LabelEntry]) -> Behaviours:
    return Behaviours.from_lists(
        [label.features for label in labels],
        [label.from_address for label in labels],
        [label.to_address for label in labels],
    )


class MutedExamples:
    """One chain's muted examples. Only the newest `MAX_EXAMPLES` count."""

    def __init__(self, labels: Sequence[LabelEntry]) -> None:
        self.labels = labels = labels[-MAX_EXAMPLES:]
        stakes = [_UNMEASURED | label.stakes for label in labels]
        self._ceilings = np.array(
            [
                [one.get(measure, 0.0) + margin for measure, margin in MARGINS.items()]
                for one in stakes
            ]
        )

    @cached_property
    def _behaviours(self) -> Behaviours:
        return _behaviours_of(self.labels)

    def match(self, rows: Behaviours, stakes: NDArray[np.float64]) -> NDArray[np.int64]:
        """Give, for each row, the first example that it resembles without far more at stake."""
        found = np.full(len(rows), NOT_MUTED)
        # Most examples are too petty to mute any of the queue's best rows.
        able = np.flatnonzero((stakes.min(axis=0, initial=np.inf) <= self._ceilings).all(axis=1))
        if not able.size:
            return found
        if 2 * len(able) < len(self.labels):
            behaviours = _behaviours_of([self.labels[place] for place in able.tolist()])
        else:
            able, behaviours = np.arange(len(self.labels)), self._behaviours
        step = _PAIRS_AT_ONCE // len(able)
        for start in range(0, len(rows), step):
            part = np.arange(start, min(start + step, len(rows)))
            alike, examples = np.nonzero(behaviours.alike(rows.take(part)))
            examples = able[examples]
            within = (stakes[part[alike]] <= self._ceilings[examples]).all(axis=1)
            muted, first = np.unique(part[alike[within]], return_index=True)
            found[muted] = examples[within][first]
        return found

    def covering(self, row: Behaviours, stakes: NDArray[np.float64]) -> list[LabelEntry]:
        """List every example that mutes a single row."""
        covers = self._behaviours.alike(row)[0] & (stakes <= self._ceilings).all(axis=1)
        return [self.labels[place] for place in np.flatnonzero(covers).tolist()]
