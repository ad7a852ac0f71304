"""The actor takes control of a contract that it did not make.

An owner hands control to someone else, so a sender that names itself usually had none. With a
trace it also counts when another's contract runs code that the actor has only just deployed.
"""

import numpy as np

from pipeline.evm.events import events, topic
from pipeline.evm.facts.keys import FIRST_CALL_PLACE, ZERO_ADDRESS
from pipeline.learning.triage.context import SignalContext
from pipeline.learning.triage.flows import among, on_actors_side
from pipeline.learning.triage.ragged import Flags, Floats, Keys, marked, owners, picked, strongest
from pipeline.learning.triage.signals.base import Reading, Signal

(_OWNERSHIP,) = (np.uint64(e.key) for e in events("owner_change") if "from" in e.places)
_GRANT = np.uint64(int(topic("RoleGranted(bytes32,address,address)")[:18], 16))
_SET_UP = np.array([event.key for event in events("set_up")], np.uint64)
# The second step of a hand-over, which the new owner must send.
_ACCEPTANCES = [
    int(topic(f"{name}()")[:10], 16)
    for name in ("acceptOwnership", "claimOwnership", "acceptDefaultAdminTransfer")
]
# An admin may well give itself another role.
_ROLE = 0.5


class Takeover(Signal):
    name = "takeover"

    def measure(self, context: SignalContext) -> Reading:
        logged, log = _named(context)
        if not context.facts.traced.any():
            return Reading(logged, {"place": log})
        ran, call = _ran(context)
        return Reading(np.maximum(logged, ran), {"place": np.where(logged >= ran, log, call)})


def _named(context: SignalContext) -> tuple[Floats, Floats]:
    facts, event = context.facts, context.facts.log_event
    logs = np.flatnonzero((event == _OWNERSHIP) | (event == _GRANT))
    rows, contract, granted = context.log_row[logs], facts.log_address[logs], event[logs] == _GRANT
    old, new = facts.log_topics[logs, 0], facts.log_topics[logs, 1]

    def ours(party: Keys) -> Flags:
        return on_actors_side(facts, context.agent, rows, party)

    # A contract that gets its first owner here may have been made here, out of sight.
    first = logs[~granted & (old == ZERO_ADDRESS)]
    new_here = marked(context.log_row[first], len(context))
    new_here |= marked(context.log_row[np.isin(event, _SET_UP)], len(context))
    existed = (contract == facts.callee[rows]) & (context.earlier_calls[rows] > 0)
    taken = ours(new) & ~ours(contract) & (granted | ~ours(old)) & (existed | ~new_here[rows])
    taken &= ~np.isin(facts.selector[rows], _ACCEPTANCES)
    taken &= ~among(rows, contract, owners(facts.made_offsets), facts.made)
    strength, best = strongest(taken * np.where(granted, _ROLE, 1), rows, len(context))
    return strength, picked(logs - facts.log_offsets[rows], best)


def _ran(context: SignalContext) -> tuple[Floats, Floats]:
    facts, calls = context.facts, context.calls
    runs = np.flatnonzero(calls.delegates)
    rows = calls.row[runs]
    theirs = on_actors_side(facts, context.agent, rows, calls.callee[runs])
    theirs &= ~on_actors_side(facts, context.agent, rows, calls.caller[runs])
    theirs &= ~among(rows, calls.caller[runs], owners(facts.made_offsets), facts.made)
    strength, best = strongest(theirs.astype(np.float64), rows, len(context))
    return strength, picked(FIRST_CALL_PLACE - calls.index[runs], best)
