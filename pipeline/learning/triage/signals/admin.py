"""Control of an existing contract changes hands, or its code changes."""

import numpy as np

from pipeline.evm.events import CONTROL, events
from pipeline.evm.facts.keys import VALUE_PLACE, ZERO_ADDRESS
from pipeline.learning.triage.baselines import Baselines
from pipeline.learning.triage.context import Arrays, SignalContext
from pipeline.learning.triage.ragged import (
    Floats,
    Integers,
    marked,
    owners,
    paired,
    picked,
    ramp,
    strongest,
)
from pipeline.learning.triage.signals.base import Reading, Signal

(_OWNERSHIP,) = (np.uint64(e.key) for e in events("owner_change") if "from" in e.places)
_EVENTS = np.array(sorted({event.key for event in events(*CONTROL, "set_up")}), np.uint64)
_SETS_UP = np.isin(_EVENTS, np.array([event.key for event in events("set_up")], np.uint64))
_MAY_BE_LISTED = marked(_EVENTS.astype(np.uint16).astype(np.int64), 2**16)  # a quick first sieve
# Wallets delegate under EIP-7702 all day, so it is told of but weighs little.
_DELEGATION = 0.125


class Admin(Signal):
    name = "admin"

    def __init__(self) -> None:
        self._contracts = Baselines(bits=16)

    def arrays(self) -> Arrays:
        return {"contracts": self._contracts.cells}

    def measure(self, context: SignalContext) -> Reading:
        logged, delegations = self._logged(context), context.facts.transactions["authorizations"]
        if delegations.null_count == len(delegations):
            return logged
        delegates = delegations.is_valid().to_numpy() & (logged.strength == 0)
        place = np.where(delegates, VALUE_PLACE, logged.details["log"])
        return Reading(np.where(delegates, _DELEGATION, logged.strength), {"log": place})

    def _logged(self, context: SignalContext) -> Reading:
        facts = context.facts
        contract_row = owners(facts.contract_offsets)
        uses = self._contracts.count(facts.contracts, contract_row)
        logs = np.flatnonzero(_MAY_BE_LISTED[facts.log_event.astype(np.uint16)])
        found = np.searchsorted(_EVENTS[:-1], facts.log_event[logs])
        listed = _EVENTS[found] == facts.log_event[logs]
        logs, found = logs[listed], found[listed]
        if not len(logs):
            return Reading(np.zeros(len(context)), {"log": np.zeros(len(context))})
        rows, sets_up = context.log_row[logs], _SETS_UP[found]
        ownership = facts.log_event[logs] == _OWNERSHIP
        first_owner = ownership & (facts.log_topics[logs, 0] == ZERO_ADDRESS)
        renounced = ownership & (facts.log_topics[logs, 1] == ZERO_ADDRESS)
        being_set_up = marked(rows[sets_up | first_owner], len(context)) | facts.created
        # The more the contract is used, the more rests on who controls it.
        earlier = _uses_of_emitters(context, contract_row, uses, logs)
        stakes = np.where(being_set_up[rows], 0.0, 0.5) * (earlier == 0)
        stakes += (earlier > 0) * (0.5 + 0.5 * ramp(np.log1p(earlier), 0, 4))
        strength, change = strongest(stakes * ~(sets_up | renounced), rows, len(context))
        return Reading(strength, {"log": picked(logs - facts.log_offsets[rows], change)})


def _uses_of_emitters(
    context: SignalContext, contract_row: Integers, uses: Floats, logs: Integers
) -> Floats:
    """Pick, from the uses of each row's contracts, those of the given logs' emitters."""
    facts = context.facts
    near = np.flatnonzero(marked(context.log_row[logs], len(context))[contract_row])
    keys = paired(facts.contracts[near], contract_row[near].view(np.uint64))
    wanted = paired(facts.log_address[logs], context.log_row[logs].view(np.uint64))
    order = np.argsort(keys)
    places = order[np.searchsorted(keys[order][:-1], wanted)]
    return np.where(keys[places] == wanted, uses[near[places]], 0.0)
