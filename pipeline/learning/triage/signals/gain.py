"""The actor, with the contracts that act for it, ends up richer and has paid nothing."""

import numpy as np

from pipeline.evm.facts.keys import MINT_PLACE
from pipeline.learning.triage.context import SignalContext
from pipeline.learning.triage.ragged import marked, picked, strongest
from pipeline.learning.triage.signals.base import Reading, Signal

# A gain in a token with no history still counts a little.
_ANY_GAIN = 0.15


class Gain(Signal):
    name = "gain"

    def measure(self, context: SignalContext) -> Reading:
        facts, flows = context.facts, context.flows
        # Each account of a bundle pays for itself.
        paid = marked(flows.holder[context.payments], 2 * len(facts.move_log))[flows.holder]
        free = flows.by_actor & flows.fungible & (flows.net > 0)
        # A deposit's coin was paid for on another chain.
        free &= ~paid & ~context.paid_unseen[flows.row] & (facts.move_log[flows.move] != MINT_PLACE)
        sizes = free * (_ANY_GAIN + (1 - _ANY_GAIN) * context.flow_size)
        strength, flow = strongest(sizes, flows.row, len(context))
        details = {
            "log": picked(facts.move_log[flows.move], flow),
            "bits": np.log2(1 + np.abs(picked(flows.net, flow))),
        }
        return Reading(strength * context.unaccounted, details)
