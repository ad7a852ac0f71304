"""The actor has sent few transactions. Attackers start clean; bots and exchanges cannot."""

import numpy as np

from pipeline.learning.triage.context import SignalContext
from pipeline.learning.triage.ragged import ramp
from pipeline.learning.triage.signals.base import Reading, Signal


class Newcomer(Signal):
    name = "newcomer"

    def measure(self, context: SignalContext) -> Reading:
        # Full up to nonce 3, and nothing from about 1,100.
        return Reading(ramp(-np.log1p(context.facts.actor_nonce), -7, -1.4))
