"""Fixed rules that need no history: heavy gas, much work from little input, much ether sent."""

import math

import numpy as np

from pipeline.learning.triage.context import SignalContext
from pipeline.learning.triage.ragged import ramp
from pipeline.learning.triage.signals.base import Reading, Signal


class Heuristic(Signal):
    name = "heuristic"

    def measure(self, context: SignalContext) -> Reading:
        facts = context.facts
        heavy = ramp(context.log_gas, math.log(100_000), math.log(5_000_000))
        # A router or an airdrop is told its steps in the input; a one-off script has them built in.
        logs_per_word = (1 + np.maximum(facts.log_count, 0)) / (1 + np.abs(facts.input_size) / 32)
        scripted = ramp(np.log(logs_per_word), 1, 3.5) * context.is_call
        rich = ramp(np.log1p(facts.value), math.log(100e18), math.log(100_000e18))
        return Reading(np.minimum(0.7 * heavy + 0.3 * scripted + 0.7 * rich, 1))
