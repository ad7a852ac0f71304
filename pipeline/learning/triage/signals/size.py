"""The largest transfer, in dollars and against its asset's own history."""

import numpy as np

from pipeline.learning.triage.context import SignalContext
from pipeline.learning.triage.ragged import picked, strongest
from pipeline.learning.triage.signals.base import Reading, Signal


class Size(Signal):
    name = "size"

    def measure(self, context: SignalContext) -> Reading:
        strength, move = strongest(context.move_size, context.move_row, len(context))
        facts = context.facts
        doublings = (np.log1p(facts.move_amount) - context.token.mean) / np.log(2)
        doublings *= context.token.seen > 0
        details = {"log": picked(facts.move_log, move), "doublings": picked(doublings, move)}
        return Reading(strength * context.unpaid, details)
