"""Someone other than the actor loses coin or tokens and gets nothing back.

The loss is set against the token's history, and against that holder's own earlier outflows: a
small vault can be emptied by an amount that is ordinary for the token.
"""

import numpy as np

from pipeline.learning.triage.baselines import Baselines
from pipeline.learning.triage.context import AMOUNT_SPREAD, Arrays, SignalContext
from pipeline.learning.triage.ragged import paired, picked, ramp, strongest
from pipeline.learning.triage.signals.base import Reading, Signal

_ANY_LOSS = 0.15
_MANY_LOSSES = 0.25


class Drain(Signal):
    name = "drain"

    def __init__(self) -> None:
        self._outflows = Baselines(bits=16)

    def arrays(self) -> Arrays:
        return {"outflows": self._outflows.cells}

    def measure(self, context: SignalContext) -> Reading:
        facts, flows = context.facts, context.flows
        lost = np.flatnonzero(context.losses)
        rows, moves, amounts = flows.row[lost], flows.move[lost], np.log1p(-flows.net[lost])
        holding = paired(flows.party[lost], facts.move_token[moves])
        usual = self._outflows.observe(holding, amounts, rows, np.ones(len(lost), np.bool_))
        for_holder = ramp(usual.excess(amounts, AMOUNT_SPREAD), 1.5, 5)
        # A holder that often pays out this much, such as a bridge, is doing its job.
        routine = ramp(usual.seen, 0, 20) * (for_holder == 0)
        size = np.maximum(context.flow_size[lost] * (1 - routine / 2), for_holder)
        sizes = flows.one_way[lost] * (_ANY_LOSS + (1 - _ANY_LOSS) * size)
        strength, loss = strongest(sizes, rows, len(context))
        # One holder may be paying out; several at once have usually had their approvals abused.
        victims = np.bincount(rows[flows.one_way[lost]], minlength=len(context))
        strength = np.minimum(strength + _MANY_LOSSES * ramp(victims, 1, 6), 1)
        details = {
            "topic": picked(4 * facts.move_log[moves] + 1, loss),
            "bits": picked(amounts, loss) / np.log(2),
        }
        return Reading(strength * context.unpaid, details)
