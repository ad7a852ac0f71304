"""The actor's side gains by no ordinary mechanism; the more dollars, the stronger."""

import numpy as np

from pipeline.evm.kinds import Kind
from pipeline.learning.triage.context import SignalContext, weight_of_dollars
from pipeline.learning.triage.signals.base import Reading, Signal

# Stolen tokens often have no price.
_ANY_GAIN = 0.5


class Unexplained(Signal):
    name = "unexplained"

    def measure(self, context: SignalContext) -> Reading:
        size = _ANY_GAIN + (1 - _ANY_GAIN) * weight_of_dollars(context.facts.at_stake)
        return Reading(np.where(context.is_kind(Kind.UNEXPLAINED_GAIN), size, 0.0))
