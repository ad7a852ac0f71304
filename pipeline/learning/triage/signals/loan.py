"""A flash loan, from any lender: tokens go out, are put to work, and come back with a small fee."""

import numpy as np

from pipeline.evm.facts.keys import ZERO_ADDRESS, MoveKind
from pipeline.learning.triage.context import SignalContext
from pipeline.learning.triage.ragged import first_match, paired, picked, strongest
from pipeline.learning.triage.signals.base import Reading, Signal

_HIGHEST_FEE = 0.011
_LEAST_MOVES_BETWEEN = 2
_ANY_LOAN = 0.5


class Loan(Signal):
    name = "loan"

    def measure(self, context: SignalContext) -> Reading:
        facts, amount = context.facts, context.facts.move_amount
        _, back = context.routes
        repaid = np.flatnonzero((back >= 0) & (np.arange(len(back)) - back > _LEAST_MOVES_BETWEEN))
        lent = back[repaid]
        loan = (amount[lent] <= amount[repaid]) & (amount[lent] > 0)
        loan &= amount[repaid] <= amount[lent] * (1 + _HIGHEST_FEE)
        loan &= (facts.move_kind[lent] == MoveKind.TOKEN) & (
            facts.move_kind[repaid] == MoveKind.TOKEN
        )
        lender, rows = facts.move_from[lent], context.move_row[lent]
        loan &= (lender != facts.move_to[lent]) & (lender != context.agent[rows])
        if loan.any():
            # A router that was handed the tokens a moment ago is passing them on, not lending.
            receipts = paired(facts.move_token, facts.move_to)
            payments = paired(facts.move_token, facts.move_from)
            funded = first_match(receipts, payments, facts.move_offsets)[lent]
            loan &= (funded >= lent) | (lender == ZERO_ADDRESS)
        sizes = loan * (_ANY_LOAN + (1 - _ANY_LOAN) * context.move_size[lent])
        strength, best = strongest(sizes, rows, len(context))
        return Reading(strength, {"log": picked(facts.move_log[lent], best)})
