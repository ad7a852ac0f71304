"""A Safe runs code that is none of Safe's libraries, and that few Safes have run.

Such code can rewrite the Safe's owners and its own code, and need log nothing. It is how signers
who were shown another transaction lose a treasury.
"""

from functools import cached_property

import numpy as np

from pipeline.evm.control import DELEGATED, SAFE_EXECUTIONS, SAFE_LIBRARIES, control_changes_of
from pipeline.evm.facts import text
from pipeline.evm.facts.columns import Facts
from pipeline.evm.facts.keys import address_key
from pipeline.evm.names import Names
from pipeline.evm.transaction import Transaction
from pipeline.learning.triage.baselines import Baselines
from pipeline.learning.triage.context import Arrays, SignalContext
from pipeline.learning.triage.flows import among
from pipeline.learning.triage.ragged import Integers, paired, picked, ramp, strongest
from pipeline.learning.triage.signals.base import Reading, Signal

_EXECUTIONS = np.array(sorted(int(selector, 16) for selector in SAFE_EXECUTIONS))
_LIBRARIES = np.array(sorted(map(address_key, SAFE_LIBRARIES)), np.uint64)
_OPERATION_WORD = 3
# A thief rehearses on a Safe or two; a product that runs in its users' Safes has many.
_FEW_SAFES, _MANY_SAFES = 2, 12
# For code that this Safe has run before.
_AGAIN = 0.25


class ForeignCode(Signal):
    name = "foreign_code"

    def __init__(self) -> None:
        self._runs = Baselines(bits=14)
        self._safes = Baselines(bits=12)

    def arrays(self) -> Arrays:
        return {"runs": self._runs.cells, "safes": self._safes.cells}

    @cached_property
    def _names(self) -> Names:
        return Names()

    def measure(self, context: SignalContext) -> Reading:
        facts = context.facts
        found = [
            (row, place, address_key(change.contract), address_key(change.party))
            for row in _suspects(context).tolist()
            for place, change in enumerate(
                control_changes_of(transaction_at(facts, row), self._names)
            )
            if change.did == DELEGATED
        ]
        found_in, places, safes, codes = np.array(found, np.uint64).reshape(-1, 4).T.copy()
        rows = found_in.view(np.int64)
        first = self._runs.count(paired(safes, codes), rows) == 0
        users = self._safes.observe(codes, np.zeros(len(rows)), rows, first).seen
        sizes = np.where(first, 1, _AGAIN) * (1 - ramp(users, _FEW_SAFES, _MANY_SAFES))
        strength, run = strongest(sizes, rows, len(context))
        return Reading(strength, {"change": picked(places, run)})


def _suspects(context: SignalContext) -> Integers:
    """The few rows that the exact decoder must read."""
    facts = context.facts
    asked = np.flatnonzero(np.isin(facts.selector, _EXECUTIONS) & ~facts.traced)
    if len(asked):
        offsets, characters = text.buffers(facts.transactions["input"])
        asked = asked[facts.input_size[asked] >= 4 + 32 * (_OPERATION_WORD + 1)]
        last_digit = offsets[asked] + 9 + text.WORD_DIGITS * (_OPERATION_WORD + 1)
        asked = asked[characters[last_digit] == ord("1")]
    if not facts.traced.any():
        return asked
    calls = context.calls
    executes = np.isin(calls.selector.view(np.int64), _EXECUTIONS)
    runs = np.flatnonzero(calls.delegates & ~executes)
    safes = np.flatnonzero(executes & calls.plain)
    runs = runs[among(calls.row[runs], calls.caller[runs], calls.row[safes], calls.callee[safes])]
    return np.union1d(asked, calls.row[runs[~np.isin(calls.callee[runs], _LIBRARIES)]])


def transaction_at(facts: Facts, row: int) -> Transaction:
    batch, at = facts.batch, facts.first_row + row
    return Transaction(
        batch.transactions[at : at + 1].to_pylist()[0],
        batch.logs[slice(*batch.log_offsets[at : at + 2])].to_pylist(),
        batch.calls[slice(*batch.call_offsets[at : at + 2])].to_pylist(),
    )
