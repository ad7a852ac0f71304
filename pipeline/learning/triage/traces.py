"""The calls of the traced rows, as columns. Only what every tracer reports is here."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.evm.facts import text
from pipeline.evm.facts.columns import Facts
from pipeline.learning.triage.ragged import Flags, Integers, Keys, owners

NO_SELECTOR = np.uint64(0)


@dataclass(frozen=True)
class Calls:
    """One entry a call, in the order of the trace."""

    row: Integers
    index: Integers  # within its transaction
    depth: Integers
    caller: Keys
    callee: Keys
    selector: Keys
    plain: Flags  # a CALL that was not reverted
    delegates: Flags  # a DELEGATECALL that was not

    @classmethod
    def of(cls, facts: Facts) -> "Calls":
        offsets = facts.batch.call_offsets[facts.first_row : facts.first_row + len(facts) + 1]
        calls = facts.batch.calls[offsets[0] : offsets[-1]]
        offsets = offsets - offsets[0]
        row = owners(offsets)
        return cls(
            row=row,
            index=np.arange(len(row)) - offsets[row],
            depth=np.array(calls["depth"], np.int64),
            caller=text.addresses(calls["from_address"]),
            callee=text.addresses(calls["to_address"]),
            selector=text.leading_numbers(*text.buffers(calls["input"]), 8),
            plain=_lasting(calls, "CALL"),
            delegates=_lasting(calls, "DELEGATECALL"),
        )


def _lasting(calls: pa.Table, call_type: str) -> Flags:
    return np.array(pc.and_not(pc.equal(calls["call_type"], call_type), calls["reverted"]), bool)
