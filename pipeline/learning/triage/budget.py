"""Holds alerts to a set number for each day that the rows cover.

A row over the floor is an alert if fewer recent rows scored as high as the budget allowed in the
same time. Both sides decay alike. Alerts spent ahead of the budget raise the bar and unspent ones
lower it, which holds the rate while traffic changes faster than the counts forget. A row that
outscores all recent ones, or stands far above the usual bar, may borrow from the days to come,
up to a limit.
"""

import math
from typing import Final, NamedTuple

import numpy as np

from hdc.compiling import inner, kernel
from pipeline.evm.facts.columns import Facts
from pipeline.learning.triage.context import Arrays
from pipeline.learning.triage.ragged import Flags, Floats, Integers, Keys, paired
from pipeline.learning.triage.rarity import LEVELS, LEVELS_A_POINT, levels_of
from pipeline.learning.triage.severity import CRITICAL, Stakes

_DAY: Final = 86_400.0
_MEMORY_SECONDS: Final = _DAY / 2
_STEP_SECONDS: Final = 60.0
# The budget starts as if this much time had passed.
_HEAD_START_SECONDS: Final = 1800.0
# Being this part of a day's budget ahead or behind moves the allowance by a factor of e.
_SLACK_DAYS: Final = 0.15
_MOST_UNSPENT_DAYS: Final = 0.6
# The second day is kept for critical rows, so that a flood of lesser ones cannot shut them out.
_MOST_OWED_DAYS, _MOST_OWED_DAYS_IF_CRITICAL = 1.0, 2.0

_REMEMBERED_ALERTS: Final = 512
# "Far above" the bar, or above the earlier alert that a row repeats.
_FAR_LEVELS: Final = 3 * LEVELS_A_POINT
# A loss is news if it is its incident's largest, or is huge and adds this share to the sum.
_LEAST_LOSS, _HUGE_LOSS, _TELLING_SHARE = 1e4, 1e6, 0.2

_ROWS, _TIME, _ELAPSED, _OWED, _PASSED = range(5)
_SENDER, _ACT, _WHEN, _LEVEL = range(4)


def times_of(facts: Facts) -> Integers:
    """Each row's own time, so that an alert in history holds back none today."""
    return np.where(facts.timestamp > 0, facts.timestamp, facts.chain_time)


class Budget:
    def __init__(self, *, per_day: float, warm_up_rows: int, repeat_seconds: int) -> None:
        self._settings = float(per_day), float(warm_up_rows), float(repeat_seconds)
        self._at_least = np.zeros(LEVELS)
        self._totals = np.zeros(5)
        self._recent = np.zeros((_REMEMBERED_ALERTS, 4), np.int64)
        self._losses = np.zeros(_REMEMBERED_ALERTS)

    def arrays(self) -> Arrays:
        return {
            "at_least": self._at_least,
            "totals": self._totals,
            "recent": self._recent,
            "losses": self._losses,
        }

    def choose(
        self,
        facts: Facts,
        evidence: Floats,
        stakes: Stakes,
        *,
        hidden: Flags,
        senders: Keys,
        elapsed: Integers,
    ) -> Flags:
        """Mark the alerts. Hidden rows and repeats neither alert nor raise the bar for others.

        `elapsed` counts the seconds that earn alerts. Where it falls, the budget starts over.
        """
        levels = np.where(hidden, -1, levels_of(evidence))
        acts = paired(facts.callee, facts.behaviour_id).view(np.int64)
        rows = _Rows(levels, elapsed, times_of(facts), senders.view(np.int64), acts, *stakes)
        state = self._at_least, self._totals, self._recent, self._losses
        return _choose(*state, *self._settings, rows)


class _Rows(NamedTuple):
    level: Integers  # -1 if hidden
    elapsed: Integers
    time: Integers
    sender: Integers
    act: Integers
    worthy: Flags
    severity: Integers
    loss: Floats


@kernel
def _choose(
    at_least: Floats,
    totals: Floats,
    recent: Integers,
    losses: Floats,
    per_day: float,
    warm_up_rows: float,
    repeat_seconds: float,
    rows: _Rows,
) -> Flags:
    alerts = np.zeros(len(rows.level), np.bool_)
    for row in range(len(alerts)):
        totals[_ROWS] += 1
        if rows.elapsed[row] < totals[_TIME]:
            at_least[:] = 0
            totals[_TIME], totals[_ELAPSED], totals[_OWED] = rows.elapsed[row], 0, 0
        if rows.elapsed[row] >= totals[_TIME] + _STEP_SECONDS:
            _advance(at_least, totals, rows.elapsed[row])
        level = rows.level[row]
        if level < 0 or per_day == 0:
            continue
        outstanding = level > _FAR_LEVELS and at_least[level - _FAR_LEVELS] < per_day / 3
        high = rows.worthy[row] and (outstanding or at_least[level] < _allowance(totals, per_day))
        if high or rows.loss[row] >= _LEAST_LOSS:
            repeat, worse = _compare(recent, losses, rows, row, repeat_seconds)
            if high and repeat:
                continue
            critical = rows.severity[row] == CRITICAL
            limit = _MOST_OWED_DAYS_IF_CRITICAL if critical or worse else _MOST_OWED_DAYS
            if (high or worse) and totals[_OWED] < limit:
                # Recorded in the warm-up too, so that a bot cannot pile up scores there.
                at = int(totals[_PASSED]) % _REMEMBERED_ALERTS
                recent[at, _SENDER], recent[at, _ACT] = rows.sender[row], rows.act[row]
                recent[at, _WHEN], recent[at, _LEVEL] = rows.time[row], level
                losses[at] = rows.loss[row]
                totals[_PASSED] += 1
                alerts[row] = totals[_ROWS] > warm_up_rows
                totals[_OWED] += alerts[row] / per_day
        for lower in range(level + 1):
            at_least[lower] += 1
    return alerts


@inner
def _allowance(totals: Floats, per_day: float) -> float:
    """How many recent rows may have scored as high as an alert."""
    earned = per_day * (totals[_ELAPSED] + _HEAD_START_SECONDS) / _DAY
    return float(max(earned * math.exp(-totals[_OWED] / _SLACK_DAYS), min(earned, 0.5)))


@inner
def _advance(at_least: Floats, totals: Floats, time: int) -> None:
    gap = time - totals[_TIME] if totals[_TIME] else 0.0
    decay = math.exp(-gap / _MEMORY_SECONDS)
    for level in range(LEVELS):
        at_least[level] = at_least[level] * decay if at_least[level] > 1e-6 else 0.0
    totals[_TIME] = time
    totals[_ELAPSED] = totals[_ELAPSED] * decay + gap
    totals[_OWED] = max(totals[_OWED] - gap / _DAY, -_MOST_UNSPENT_DAYS)


@inner
def _compare(
    recent: Integers, losses: Floats, rows: _Rows, row: int, seconds: float
) -> tuple[bool, bool]:
    """Whether the row repeats a recent alert, and whether it makes its sender's incident worse.

    A repeat has that alert's sender, or its behaviour on its callee, at about its level.
    """
    repeat = own = False
    largest = total = 0.0
    for at in range(_REMEMBERED_ALERTS):
        sender = recent[at, _SENDER] == rows.sender[row]
        same = sender or recent[at, _ACT] == rows.act[row]
        if same and abs(rows.time[row] - recent[at, _WHEN]) < seconds:
            repeat |= rows.level[row] < recent[at, _LEVEL] + _FAR_LEVELS
            own |= sender
            largest, total = max(largest, losses[at]), total + losses[at]
    loss = rows.loss[row]
    bigger = loss >= _LEAST_LOSS and loss > largest
    news = bigger or loss >= max(_HUGE_LOSS, _TELLING_SHARE * total)
    return repeat and not news, own and news
