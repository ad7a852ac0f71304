"""Tokens go back and forth between the same parties, or the same way many times.

Trades, payouts and airdrops use each route once. Price manipulation goes in and out of the same
pool, and re-entrancy repeats one withdrawal.
"""

import numpy as np

from pipeline.facts.keys import ZERO_ADDRESS, MoveKind
from pipeline.triage.ragged import ramp, strongest
from pipeline.triage.scene import Scene
from pipeline.triage.signals.base import Reading, Signal


class Cycles(Signal):
    name = "cycles"

    def measure(self, scene: Scene) -> Reading:
        facts, (same, back) = scene.facts, scene.routes
        real = (facts.move_kind == MoveKind.TOKEN) & (facts.move_amount > 0)
        real &= facts.move_from != facts.move_to
        uses = np.bincount(same[real], minlength=len(same)).astype(np.float64)
        repeats, _ = strongest(uses, scene.move_row, len(scene))
        two_way = (uses > 0) & (back > same)
        two_way &= (facts.move_from != ZERO_ADDRESS) & (facts.move_to != ZERO_ADDRESS)
        round_trips = np.bincount(scene.move_row[two_way], minlength=len(scene))
        strength = 0.65 * ramp(np.log1p(round_trips), 0, 1.6)
        strength += 0.35 * ramp(np.log1p(repeats), 1, 2.6)
        return Reading(strength, {"round_trips": round_trips, "repeats": repeats})
