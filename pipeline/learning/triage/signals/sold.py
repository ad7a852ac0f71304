"""A third party's tokens are sold, and it gets nothing for them.

That is how an allowance is abused through a router. A solver that fills an order logs the order,
and a vault that sells its own holdings logs something of its own or is paid.
"""

import numpy as np

from pipeline.evm.events import events
from pipeline.evm.facts.keys import MoveKind
from pipeline.learning.triage.context import SignalContext, weight_of_dollars
from pipeline.learning.triage.flows import among
from pipeline.learning.triage.ragged import marked, picked, strongest
from pipeline.learning.triage.signals.base import Reading, Signal

_SWAPS = np.array([event.key for event in events("swap")], np.uint64)
_CONSENTS = np.array([event.key for event in events("order", "liquidation")], np.uint64)
_ANY_SALE = 0.5
_LEAST_USD = 1000


class Sold(Signal):
    name = "sold"

    def measure(self, context: SignalContext) -> Reading:
        facts, flows = context.facts, context.flows
        lost = np.flatnonzero(
            context.silent_losses & (facts.move_kind[flows.move] == MoveKind.TOKEN)
        )
        logs = np.flatnonzero(marked(flows.row[lost], len(context))[context.log_row])
        swaps, consents = (logs[np.isin(facts.log_event[logs], e)] for e in (_SWAPS, _CONSENTS))
        pools = context.log_row[swaps], facts.log_address[swaps]
        bought = np.flatnonzero((flows.net > 0) & marked(pools[0], len(context))[flows.row])
        bought = bought[among(flows.row[bought], flows.party[bought], *pools)]
        token, rows = facts.move_token[flows.move], flows.row[lost]
        sold = among(rows, token[lost], flows.row[bought], token[bought])
        sold &= ~marked(context.log_row[consents], len(context))[rows]
        sold &= ~(context.flow_usd[lost] < _LEAST_USD)
        sizes = sold * (_ANY_SALE + (1 - _ANY_SALE) * weight_of_dollars(context.flow_usd[lost]))
        strength, best = strongest(sizes, rows, len(context))
        details = {
            "log": picked(facts.move_log[flows.move[lost]], best),
            "bits": picked(np.log2(-flows.net[lost]), best),
        }
        return Reading(strength, details)
