"""The sender, with the contract that acts for it, ends up richer and has paid nothing."""

import numpy as np

from pipeline.learning.triage.context import SignalContext
from pipeline.learning.triage.ragged import picked, strongest
from pipeline.learning.triage.signals.base import Reading, Signal

# A gain in a token with no history still counts a little.
_ANY_GAIN = 0.15


class Gain(Signal):
    name = "gain"

    def measure(self, context: SignalContext) -> Reading:
        facts, flows = context.facts, context.flows
        free = flows.by_sender & flows.fungible & (flows.net > 0) & ~context.sender_paid[flows.row]
        sizes = free * (_ANY_GAIN + (1 - _ANY_GAIN) * context.flow_size)
        strength, flow = strongest(sizes, flows.row, len(context))
        details = {
            "log": picked(facts.move_log[flows.move], flow),
            "bits": np.log2(1 + np.abs(picked(flows.net, flow))),
        }
        return Reading(strength, details)
