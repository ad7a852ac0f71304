"""Tokens go back and forth between the same parties, or the same way many times.

Trades, payouts and airdrops use each route once. Price manipulation goes in and out of the same
pool, and re-entrancy repeats one withdrawal.
"""

import numpy as np

from pipeline.evm.facts.keys import ZERO_ADDRESS, MoveKind
from pipeline.learning.triage.context import SignalContext
from pipeline.learning.triage.ragged import ramp, strongest
from pipeline.learning.triage.signals.base import Reading, Signal


class Cycles(Signal):
    name = "cycles"

    def measure(self, context: SignalContext) -> Reading:
        facts, (same, back) = context.facts, context.routes
        token = facts.move_kind == MoveKind.TOKEN
        real = (token | (facts.move_kind == MoveKind.COIN)) & (facts.move_amount > 0)
        real &= facts.move_from != facts.move_to
        uses = np.bincount(same[real], minlength=len(same)).astype(np.float64)
        repeats, _ = strongest(uses, context.move_row, len(context))
        # Coin that goes there and back is change.
        two_way = (uses > 0) & (back > same) & token & token[back]
        two_way &= (facts.move_from != ZERO_ADDRESS) & (facts.move_to != ZERO_ADDRESS)
        round_trips = np.bincount(context.move_row[two_way], minlength=len(context))
        strength = 0.65 * ramp(np.log1p(round_trips), 0, 1.6)
        strength += 0.35 * ramp(np.log1p(repeats), 1, 2.6)
        return Reading(strength, {"round_trips": round_trips, "repeats": repeats})
