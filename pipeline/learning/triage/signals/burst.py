"""A contract is suddenly called far more often than its share of the traffic so far.

As in MIDAS, count-min sketches hold recent and long-run counts. Each is
divided by an equally decayed number of rows, so steady traffic scores 0 at any block height, and
a busier chain is no burst. Neither is a backfill, whose rows are not counted.
"""

import math

import numpy as np

from hdc.compiling import kernel
from hdc.kernels import mix
from pipeline.learning.triage.context import Arrays, SignalContext
from pipeline.learning.triage.ragged import Flags, Floats, Keys, ramp
from pipeline.learning.triage.signals.base import Reading, Signal

_WIDTH = 2048
_STEP_ROWS = 256
# A step; the counts reach back about 1,000 and 100,000 rows.
_RECENT_DECAY, _LONG_DECAY = 0.75, 0.9975
_RECENT, _LONG, _ALL = range(3)


class Burst(Signal):
    name = "burst"

    def __init__(self) -> None:
        self._counts = np.zeros((2, 2 * _WIDTH))
        self._rows = np.zeros(3)

    def arrays(self) -> Arrays:
        return {"counts": self._counts, "rows": self._rows}

    def measure(self, context: SignalContext) -> Reading:
        callees, live = context.facts.callee, ~context.facts.off_head
        nats, ratio = np.zeros((2, len(live)))
        nats[live], ratio[live] = _count(
            self._counts, self._rows, callees[live], context.is_call[live]
        )
        return Reading(ramp(nats, 10, 100) * context.maturity, {"times": np.rint(ratio)})


@kernel
def _count(counts: Floats, rows: Floats, callees: Keys, is_call: Flags) -> tuple[Floats, Floats]:
    """Each call's Poisson log-likelihood ratio, and its recent count over the expected one."""
    nats, ratios = np.zeros(len(callees)), np.zeros(len(callees))
    for row in range(len(callees)):
        if is_call[row]:
            hashed = np.int64(mix(callees[row]))
            first, second = hashed & (_WIDTH - 1), _WIDTH + (hashed >> 32 & (_WIDTH - 1))
            recent = min(counts[_RECENT, first], counts[_RECENT, second])
            long_run = min(counts[_LONG, first], counts[_LONG, second])
            expected = (long_run + 1) * (rows[_RECENT] + 1) / (rows[_LONG] + 1)
            if recent > 2 * expected:
                ratios[row] = recent / expected
                nats[row] = recent * math.log(ratios[row]) - (recent - expected)
            for window in (_RECENT, _LONG):
                counts[window, first] += 1
                counts[window, second] += 1
        for window in range(3):
            rows[window] += 1
        if rows[_ALL] % _STEP_ROWS == 0:
            for window, decay in ((_RECENT, _RECENT_DECAY), (_LONG, _LONG_DECAY)):
                rows[window] *= decay
                for cell in range(2 * _WIDTH):
                    # Left alone, an idle count would decay into slow subnormal numbers.
                    held = counts[window, cell]
                    counts[window, cell] = held * decay if held > 1e-3 else 0.0
    return nats, ratios
