"""Millions of dollars leave one holder within an hour, by others' transactions, for nothing.

Stolen keys empty a bridge in several ordinary withdrawals. What comes in is set against what goes
out, and the sum against that holder's earlier hours, so a busy vault's usual day is no outflow.
"""

import numpy as np

from hdc.compiling import kernel
from hdc.kernels import mix
from pipeline.learning.triage.baselines import Baselines
from pipeline.learning.triage.context import AMOUNT_SPREAD, Arrays, SignalContext
from pipeline.learning.triage.ragged import Floats, Integers, Keys, picked, ramp, strongest
from pipeline.learning.triage.signals.base import Reading, Signal

_HOLDERS = 2**14
_HOUR = 3600
_LEAST_USD = 10_000
_LOW_USD, _HIGH_USD = 1e6, 3e7
# One large payment is a treasury at work far more often than a run of them is.
_SINGLE = 0.5
_HOLDER, _SINCE, _USD, _COUNT, _LAST = range(5)


class Outflow(Signal):
    name = "outflow"

    def __init__(self) -> None:
        self._hours = np.zeros((_HOLDERS, 5), np.int64)
        self._usual = Baselines(bits=14)

    def arrays(self) -> Arrays:
        return {"hours": self._hours, "usual": self._usual.cells}

    def measure(self, context: SignalContext) -> Reading:
        facts, flows = context.facts, context.flows
        usd = facts.usd(flows.move, flows.net)
        lost = context.losses & flows.one_way
        at = np.flatnonzero((np.abs(usd) >= _LEAST_USD) & (lost | (usd > 0) & flows.one_way))
        times = facts.timestamp[flows.row[at]]
        hashes = facts.hash_prefix[flows.row[at]]
        totals, counts = _add(self._hours, flows.party[at], -usd[at], times, hashes)
        out = usd[at] < 0
        at, totals, counts = at[out], totals[out], counts[out]
        rows, sizes = flows.row[at], np.log(totals)
        usual = self._usual.observe(flows.party[at], sizes, rows, np.ones(len(at), np.bool_))
        routine = ramp(usual.seen, 5, 25) * (1 - ramp(usual.excess(sizes, AMOUNT_SPREAD), 1.5, 3))
        sizes = ramp(sizes, np.log(_LOW_USD), np.log(_HIGH_USD)) * (1 - routine)
        # A small payment after a large one is not the story.
        sizes *= np.where(counts > 1, 1, _SINGLE) * ramp(-usd[at] / totals, 0, 0.1)
        strength, best = strongest(sizes * context.unaccounted[rows], rows, len(context))
        details = {
            "log": picked(facts.move_log[flows.move[at]], best),
            "bits": picked(np.log2(-flows.net[at]), best),
            "usd": picked(totals, best),
            "count": picked(counts, best),
        }
        return Reading(strength, details)


@kernel
def _add(hours: Integers, holders: Keys, usd: Floats, times: Integers, hashes: Keys) -> Floats:
    """Each holder's net outflow in its current hour, and in how many transactions."""
    sums = np.zeros((2, len(holders)))
    for item in range(len(holders)):
        holder = np.int64(holders[item])
        hour = hours[np.int64(mix(holders[item])) & (_HOLDERS - 1)]
        within = hour[_HOLDER] == holder and 0 <= times[item] - hour[_SINCE] < _HOUR
        if not within or times[item] <= 0 or hour[_USD] <= 0:
            if usd[item] < 0:
                continue
            hour[_HOLDER], hour[_SINCE], hour[_USD], hour[_COUNT] = holder, times[item], 0, 0
        hour[_USD] += int(usd[item])
        if usd[item] > 0 and (hour[_COUNT] == 0 or hour[_LAST] != np.int64(hashes[item])):
            hour[_COUNT] += 1
            hour[_LAST] = np.int64(hashes[item])
        sums[0, item], sums[1, item] = hour[_USD], hour[_COUNT]
    return sums
