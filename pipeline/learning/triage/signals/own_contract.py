"""The sender acts on other contracts through one that it has only just deployed.

An exploit usually needs code of its own, written for the occasion. Ordinary users call other
people's contracts, and developers mostly set up their own, which then logs its own events.
"""

import numpy as np

from pipeline.evm.actors import LOOK_BACK
from pipeline.evm.facts.keys import MINT_PLACE, MoveKind
from pipeline.evm.kinds import Kind
from pipeline.learning.triage.context import SignalContext
from pipeline.learning.triage.flows import among, on_actors_side
from pipeline.learning.triage.ragged import Flags, marked, owners, ramp
from pipeline.learning.triage.signals.base import Reading, Signal

# The callee that made such a contract may be anyone's.
_MADE_INSIDE = 0.75


class OwnContract(Signal):
    name = "own_contract"

    def measure(self, context: SignalContext) -> Reading:
        facts, ago = context.facts, context.deployed_ago
        foreign = facts.move_token != context.callee[context.move_row]
        foreign &= (facts.move_kind != MoveKind.NFT) | ~facts.created[context.move_row]
        # The value that the sender hands to its contract reaches no one else.
        foreign &= facts.move_log != MINT_PLACE
        foreign &= (facts.move_kind < MoveKind.COIN) | (
            facts.move_from != facts.sender[context.move_row]
        )
        moves_tokens = marked(context.move_row[foreign], len(context))
        # Work with no logs may be moving ether, which receipts do not show.
        silent = np.where(facts.created, 0.0, 0.5)
        reach = np.where(moves_tokens, 1.0, np.where(context.others_log, silent + 0.25, silent))
        reach *= np.where(context.callee_logs, 0.4, 1.0)
        recent = (ago >= 0) * (1 - 0.4 * ramp(ago, 8, LOOK_BACK))
        # A launch or a wrap takes nothing from anyone.
        reach *= np.where(context.is_kind(Kind.LAUNCH, Kind.WRAP), 0.5, 1.0)
        strength = np.maximum(reach * recent, _MADE_INSIDE * _helper_pays(context))
        return Reading(np.maximum(strength, context.new_account_takes), {"ago": ago})


def _helper_pays(context: SignalContext) -> Flags:
    """Whether a contract that the sender's side made inside a call pays tokens to anyone else."""
    facts, agent = context.facts, context.agent
    made_row = owners(facts.made_offsets)
    own = on_actors_side(facts, agent, made_row, facts.made)
    own &= (facts.actor == facts.sender)[made_row]
    at = np.flatnonzero(marked(made_row[own], len(context))[context.move_row])
    at = at[facts.move_kind[at] == MoveKind.TOKEN]
    rows = context.move_row[at]
    pays = among(rows, facts.move_from[at], made_row[own], facts.made[own])
    pays &= ~on_actors_side(facts, agent, rows, facts.move_to[at])
    return marked(rows[pays], len(context))
