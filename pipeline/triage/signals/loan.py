"""A flash loan, from any lender: tokens go out, are put to work, and come back with a small fee."""

import numpy as np

from pipeline.facts.keys import ZERO_ADDRESS, MoveKind
from pipeline.triage.ragged import first_match, paired, picked, strongest
from pipeline.triage.scene import Scene
from pipeline.triage.signals.base import Reading, Signal

_HIGHEST_FEE = 0.011
_LEAST_MOVES_BETWEEN = 2
_ANY_LOAN = 0.5


class Loan(Signal):
    name = "loan"

    def measure(self, scene: Scene) -> Reading:
        facts, amount = scene.facts, scene.facts.move_amount
        _, back = scene.routes
        repaid = np.flatnonzero((back >= 0) & (np.arange(len(back)) - back > _LEAST_MOVES_BETWEEN))
        lent = back[repaid]
        loan = (amount[lent] <= amount[repaid]) & (amount[lent] > 0)
        loan &= amount[repaid] <= amount[lent] * (1 + _HIGHEST_FEE)
        loan &= (facts.move_kind[lent] == MoveKind.TOKEN) & (
            facts.move_kind[repaid] == MoveKind.TOKEN
        )
        lender, rows = facts.move_from[lent], scene.move_row[lent]
        loan &= (lender != facts.move_to[lent]) & (lender != scene.agent[rows])
        if loan.any():
            # A router that was handed the tokens a moment ago is passing them on, not lending.
            receipts = paired(facts.move_token, facts.move_to)
            payments = paired(facts.move_token, facts.move_from)
            funded = first_match(receipts, payments, facts.move_offsets)[lent]
            loan &= (funded >= lent) | (lender == ZERO_ADDRESS)
        sizes = loan * (_ANY_LOAN + (1 - _ANY_LOAN) * scene.move_size[lent])
        strength, best = strongest(sizes, rows, len(scene))
        return Reading(strength, {"log": picked(facts.move_log[lent], best)})
