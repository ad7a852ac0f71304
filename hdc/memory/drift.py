"""Has the traffic changed by more than chance allows?

A window's mean is a bundle of sparse vectors: each feature votes in one of 1,024 places.
The distance between two means is judged by a permutation test, because a fixed bar sits inside
the sampling noise. Rows come in bursts, so whole runs of groups (blocks) are shuffled, not rows.
"""

import functools
import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Severity = Literal["healthy", "warning", "critical"]
Keys = NDArray[np.uint64]
Counts = NDArray[np.int64]

_PLACE_BITS = 10
_PLACES = 2**_PLACE_BITS
_MIN_ROWS, _MIN_RUNS, _MAX_RUNS = 30, 6, 16
_SHUFFLES = 299
_WARNING_P, _CRITICAL_P = 0.05, 0.007  # critical: at most one shuffle does as well
_RARE_SHARE = 0.01  # features rarer than this are too noisy to count in full
_REFERENCE_WINDOWS = 2
_MOVED_SHOWN = 6


@dataclass(frozen=True)
class Window:
    """Counts of one window: by run for the test, and by feature to name what moved."""

    votes: Counts  # (runs, 1024)
    rows: Counts  # (runs,)
    features: Keys
    feature_rows: Counts

    @classmethod
    def of(cls, features: Keys, offsets: Counts, groups: Counts) -> "Window":
        """Count rows given as for `hdc.encode`. Neighbours with one group number stay together."""
        if len(groups) == 0 or len(offsets) != len(groups) + 1:
            raise ValueError(f"need rows with a group each, got {len(groups)} groups")
        features = features[offsets[0] : offsets[-1]]
        group = np.concatenate([[0], np.cumsum(groups[1:] != groups[:-1])])
        runs = min(int(group[-1]) + 1, _MAX_RUNS)
        run = group * runs // (group[-1] + 1)
        place = (features * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(64 - _PLACE_BITS)
        cells = np.repeat(run * _PLACES, np.diff(offsets)) + place.view(np.int64)
        votes = np.bincount(cells, minlength=runs * _PLACES).reshape(runs, _PLACES)
        return cls(votes, np.bincount(run), *np.unique(features, return_counts=True))

    def __add__(self, later: "Window") -> "Window":
        features, position = np.unique(np.r_[self.features, later.features], return_inverse=True)
        counts = np.bincount(position, np.r_[self.feature_rows, later.feature_rows])
        votes, rows = np.vstack([self.votes, later.votes]), np.r_[self.rows, later.rows]
        return Window(votes, rows, features, counts.astype(np.int64))


@dataclass(frozen=True)
class DriftReport:
    severity: Severity
    distance: float  # less what chance explains: 0 for the same traffic, near 1 if all differs
    p_value: float
    trend: float | None
    rows: int
    moved: list[tuple[int, float, float]]  # a feature and its share of rows, before and after


class DriftSentinel:
    """Compares each window of one stream with the two before it.

    `reference`, `pending` and `last_distance` are the whole state.

    >>> def window(*features):
    ...     rows = np.arange(101)
    ...     return Window.of(np.resize(np.array(features, np.uint64), 100), rows, rows[1:] // 10)
    >>> sentinel = DriftSentinel()
    >>> sentinel.observe(window(1, 2)) is None
    True
    >>> sentinel.observe(window(1, 2)).severity
    'healthy'
    >>> sentinel.observe(window(1, 3)).moved
    [(3, 0.0, 0.5), (2, 0.5, 0.0)]
    """

    def __init__(self, *, warning_distance: float = 0.05, critical_distance: float = 0.08) -> None:
        self.reference: list[Window] = []
        self.pending: Window | None = None
        self.last_distance: float | None = None
        self._warning_distance, self._critical_distance = warning_distance, critical_distance

    def observe(self, window: Window) -> DriftReport | None:
        """None for the first window, and for a thin one, which waits to join the next."""
        if self.pending is not None:
            window, self.pending = self.pending + window, None
        if window.rows.sum() < _MIN_ROWS or len(window.rows) < _MIN_RUNS:
            self.pending = window
            return None
        report = self._compare(window) if self.reference else None
        # After a break the old traffic is no yardstick, and would raise the same alarm again.
        kept = [] if report and report.severity == "critical" else self.reference
        self.reference = [*kept, window][-_REFERENCE_WINDOWS:]
        return report

    def _compare(self, window: Window) -> DriftReport:
        distance, p_value = _permutation_test(self.reference, window)
        trend = None if self.last_distance is None else distance - self.last_distance
        self.last_distance = distance
        severity: Severity = "healthy"
        if p_value <= _CRITICAL_P and distance >= self._critical_distance:
            severity = "critical"
        elif p_value <= _WARNING_P and distance >= self._warning_distance:
            severity = "warning"
        moved = []
        if severity != "healthy":
            moved = _moved(sum(self.reference[1:], self.reference[0]), window)
        return DriftReport(severity, distance, p_value, trend, int(window.rows.sum()), moved)


def _permutation_test(reference: list[Window], window: Window) -> tuple[float, float]:
    votes = np.vstack([part.votes for part in (*reference, window)])
    rows = np.concatenate([part.rows for part in (*reference, window)])
    total, later = int(rows.sum()), int(window.rows.sum())
    pooled = votes.sum(axis=0)
    votes, share = votes.compress(pooled > 0, axis=1), pooled[pooled > 0] / total
    surplus = votes - rows[:, None] * share
    variance = (surplus**2).sum(axis=0) / total

    # Scaled by its own variance, a burst in one block cannot drown a steady shift elsewhere.
    # Whole numbers keep the products exact, so replay holds whatever BLAS does.
    scaled = np.rint(surplus * (64 / np.sqrt(variance + _RARE_SHARE)))
    splits = _splits(len(rows), len(window.rows))
    # Row by row, because a matrix product wakes BLAS threads that then spin beside the engine.
    gram, sizes = np.vecdot(scaled[:, None], scaled), np.vecdot(splits, rows)
    evidence = np.vecdot(np.vecmat(splits, gram), splits) / (sizes * (total - sizes))
    p_value = float((evidence >= evidence[0] * (1 - 1e-6)).mean())

    spread = 1 / later + 1 / (total - later)
    shift = surplus[-len(window.rows) :].sum(axis=0) * spread
    excess = float(((shift**2 - variance * spread) / (share + _RARE_SHARE)).sum())
    return min(1.0, math.sqrt(max(excess, 0.0) / max(share.sum(), 1.0)) / 2), p_value


@functools.lru_cache(maxsize=64)
def _splits(runs: int, later: int) -> NDArray[np.float64]:
    """Which runs count as later: first as they came, then in each shuffle."""
    # RandomState, unlike Generator, gives the same stream in every numpy.
    order = np.random.RandomState(0).random_sample((_SHUFFLES + 1, runs)).argsort(axis=1)
    order[0] = np.arange(runs)
    return (order >= runs - later).astype(np.float64)


def _moved(earlier: Window, later: Window) -> list[tuple[int, float, float]]:
    features = np.union1d(earlier.features, later.features)
    before, after = shares = np.zeros((2, len(features)))
    for share, window in zip(shares, (earlier, later), strict=True):
        share[np.searchsorted(features, window.features)] = window.feature_rows / window.rows.sum()
    change = (after - before) ** 2 / ((after + before) / 2 + _RARE_SHARE)
    moved: list[tuple[int, float, float]] = []
    for place in np.lexsort((-after, -change))[: 4 * _MOVED_SHOWN]:
        was, now = float(before[place]), float(after[place])
        # Features that always come together would tell one change several times.
        echo = any(abs(was - b) + abs(now - a) <= 0.02 * (was + now) for _, b, a in moved)
        if was != now and not echo:
            moved.append((int(features[place]), was, now))
    return moved[:_MOVED_SHOWN]
