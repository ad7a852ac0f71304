"""The contract, or the function, has seldom or never been called before."""

import numpy as np

from pipeline.learning.triage.baselines import Baselines
from pipeline.learning.triage.context import Arrays, SignalContext
from pipeline.learning.triage.ragged import ramp
from pipeline.learning.triage.signals.base import Reading, Signal

_FAMILIAR_CALLS = 50


class Fresh(Signal):
    name = "fresh"

    def __init__(self) -> None:
        self._selectors = Baselines(bits=16)

    def arrays(self) -> Arrays:
        return {"selectors": self._selectors.cells}

    def measure(self, context: SignalContext) -> Reading:
        facts = context.facts
        uses = self._selectors.count(facts.selector.view(np.uint64), context.rows)
        contract = ramp(-np.log1p(context.earlier_calls), -np.log(_FAMILIAR_CALLS), 0)
        function = (facts.selector >= 0) / (1 + uses)
        strength = np.where(
            facts.created | context.new_account_takes,
            0.75,
            (0.6 * contract + 0.4 * function) * context.is_call,
        )
        calls = np.minimum(context.earlier_calls, _FAMILIAR_CALLS)
        return Reading(strength * context.maturity, {"calls": calls})
