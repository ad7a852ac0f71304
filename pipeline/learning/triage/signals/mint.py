"""New tokens are issued in an amount that is outsized for that token, and for its mints."""

import numpy as np

from pipeline.evm.facts.keys import ZERO_ADDRESS, MoveKind
from pipeline.learning.triage.baselines import Baselines, Usual
from pipeline.learning.triage.context import AMOUNT_SPREAD, Arrays, SignalContext
from pipeline.learning.triage.ragged import picked, ramp, strongest
from pipeline.learning.triage.signals.base import Reading, Signal


class Mint(Signal):
    name = "mint"

    def __init__(self) -> None:
        self._mints = Baselines(bits=14)

    def arrays(self) -> Arrays:
        return {"mints": self._mints.cells}

    def measure(self, context: SignalContext) -> Reading:
        facts = context.facts
        at = np.flatnonzero((facts.move_from == ZERO_ADDRESS) & (facts.move_kind == MoveKind.TOKEN))
        amounts = np.log1p(facts.move_amount[at])
        outsized = Usual(*(column[at] for column in context.token)).excess(amounts, AMOUNT_SPREAD)
        at, amounts = at[outsized > 0.5], amounts[outsized > 0.5]
        rows = context.move_row[at]
        # An issuer that often mints this much, such as a dollar token's, is doing its job.
        usual = self._mints.observe(facts.move_token[at], amounts, rows, np.ones(len(at), np.bool_))
        routine = ramp(usual.seen, 2, 20) * (1 - ramp(usual.excess(amounts, AMOUNT_SPREAD), 1.5, 3))
        strength, move = strongest(context.move_size[at] * (1 - routine), rows, len(context))
        return Reading(strength * context.unpaid, {"log": picked(facts.move_log[at], move)})
