"""Chooses alerts so that about a set number come each day of chain time.

A row is an alert if fewer recent rows scored as high as the budget allowed in the same time. Both
sides decay alike. Alerts spent ahead of the budget raise the bar and unspent ones lower it, which
holds the rate while traffic changes faster than the counts forget. A row that outscores all
recent ones, or stands far above the usual bar, passes however much has been spent.
"""

import math
from typing import Final

import numpy as np
from numba import njit

from pipeline.evm.facts.columns import Facts
from pipeline.learning.triage.context import Arrays
from pipeline.learning.triage.ragged import Flags, Floats, Integers, paired
from pipeline.learning.triage.rarity import LEVELS, LEVELS_A_POINT, levels_of

_DAY: Final = 86_400.0
_MEMORY_SECONDS: Final = _DAY / 2
_STEP_SECONDS: Final = 60.0
# A hole in the data earns no more than this; else a sparse file would be all alerts.
_LONGEST_GAP_SECONDS: Final = 600.0
# The budget starts as if this much time had passed.
_HEAD_START_SECONDS: Final = 1800.0
# Being this part of a day's budget ahead or behind moves the allowance by a factor of e.
_SLACK_DAYS: Final = 0.15
_MOST_UNSPENT_DAYS, _MOST_OWED_DAYS = 0.6, 1.2

_REMEMBERED_ALERTS: Final = 512
# "Far above" the bar, or above the earlier alert that a row repeats.
_FAR_LEVELS: Final = 3 * LEVELS_A_POINT

_ROWS, _TIME, _ELAPSED, _OWED, _PASSED = range(5)
_SENDER, _ACT, _WHEN, _LEVEL = range(4)


class Budget:
    def __init__(self, *, per_day: float, warm_up_rows: int, repeat_seconds: int) -> None:
        self._settings = float(per_day), float(warm_up_rows), float(repeat_seconds)
        self._at_least = np.zeros(LEVELS)
        self._totals = np.zeros(5)
        self._recent = np.zeros((_REMEMBERED_ALERTS, 4), np.int64)

    def arrays(self) -> Arrays:
        return {"at_least": self._at_least, "totals": self._totals, "recent": self._recent}

    def choose(self, facts: Facts, evidence: Floats, hidden: Flags, watched: Flags) -> Flags:
        """Mark the alerts. Hidden rows and repeats neither alert nor raise the bar for others."""
        levels = np.where(hidden, -1, levels_of(evidence))
        acts = paired(facts.callee, facts.behaviour_id).view(np.int64)
        # A watched sender is not silenced by its own earlier, different acts.
        senders = np.where(watched, facts.hash_prefix, facts.sender).view(np.int64)
        state = self._at_least, self._totals, self._recent
        return _choose(*state, *self._settings, levels, facts.chain_time, senders, acts, watched)


@njit(cache=True, nogil=True)
def _choose(
    at_least: Floats,
    totals: Floats,
    recent: Integers,
    per_day: float,
    warm_up_rows: float,
    repeat_seconds: float,
    levels: Integers,
    times: Integers,
    senders: Integers,
    acts: Integers,
    watched: Flags,
) -> Flags:
    alerts = np.zeros(len(levels), np.bool_)
    allowed = _allowance(totals, per_day)
    for row in range(len(levels)):
        totals[_ROWS] += 1
        if times[row] >= totals[_TIME] + _STEP_SECONDS:
            _advance(at_least, totals, per_day, times[row])
            allowed = _allowance(totals, per_day)
        level = levels[row]
        if level < 0 or per_day == 0:
            continue
        outstanding = level > _FAR_LEVELS and at_least[level - _FAR_LEVELS] < per_day / 3
        if outstanding or at_least[level] < allowed:
            now = int(totals[_TIME])
            if _repeats(recent, senders[row], acts[row], now - repeat_seconds, level):
                continue
            # Recorded in the warm-up too, so that a bot cannot pile up scores there.
            entry = recent[int(totals[_PASSED]) % _REMEMBERED_ALERTS]
            entry[_SENDER], entry[_ACT] = senders[row], acts[row]
            entry[_WHEN], entry[_LEVEL] = now, level
            totals[_PASSED] += 1
            if totals[_ROWS] > warm_up_rows or watched[row]:
                alerts[row] = True
                totals[_OWED] = min(totals[_OWED] + 1 / per_day, _MOST_OWED_DAYS)
                allowed = _allowance(totals, per_day)
        for lower in range(level + 1):
            at_least[lower] += 1
    return alerts


@njit(inline="always")
def _allowance(totals: Floats, per_day: float) -> float:
    """How many recent rows may have scored as high as an alert."""
    earned = per_day * (totals[_ELAPSED] + _HEAD_START_SECONDS) / _DAY
    return float(max(earned * math.exp(-totals[_OWED] / _SLACK_DAYS), min(earned, 0.5)))


@njit(inline="always")
def _advance(at_least: Floats, totals: Floats, per_day: float, time: int) -> None:
    gap = min(time - totals[_TIME], _LONGEST_GAP_SECONDS) if totals[_TIME] else 0.0
    decay = math.exp(-gap / _MEMORY_SECONDS)
    for level in range(LEVELS):
        at_least[level] = at_least[level] * decay if at_least[level] > 1e-6 else 0.0
    totals[_TIME] = time
    totals[_ELAPSED] = totals[_ELAPSED] * decay + gap
    totals[_OWED] = max(totals[_OWED] - gap / _DAY, -_MOST_UNSPENT_DAYS)


@njit(inline="always")
def _repeats(recent: Integers, sender: int, act: int, since: float, level: int) -> bool:
    """Whether this sender, or this behaviour on this callee, lately passed at about this level."""
    found = False
    for entry in range(_REMEMBERED_ALERTS):
        same = (recent[entry, _SENDER] == sender) | (recent[entry, _ACT] == act)
        lately = recent[entry, _WHEN] > since
        found |= same & lately & (level < recent[entry, _LEVEL] + _FAR_LEVELS)
    return found
