"""Sort contracts into families by what their calls do. No score depends on this.

Each call is a vote. A contract belongs to a family only while nearly all its votes say so.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hdc.compiling import kernel
from hdc.kernels import mix
from pipeline.evm.facts.columns import Facts
from pipeline.learning.protocols.summary import Family
from pipeline.learning.protocols.votes import FAMILIES, NO_VOTE, OTHER, TOKENS, votes_of

NONE = -1
PLACES = 8192

_SETTLED = 3  # votes; only a token shows itself in fewer
_AGREEMENT = 0.8
_HALVING = 64  # votes, so that a contract that changes its ways changes its family
_MAX_HOLD = 32
_MEMBERS_LISTED = 200

# A direct-mapped table. A rival for the place wears `hold` down, so regulars stay.
_CONTRACT = np.dtype(
    [("key", "<u8"), ("hold", "<i2"), ("family", "<i2"), ("votes", "<i2", OTHER + 1)]
)


class Sorts:
    def __init__(self, chain_id: int, names: Mapping[str, str]) -> None:
        self._chain_id, self._names = chain_id, names
        self._contracts = np.zeros(PLACES, _CONTRACT)
        self._addresses = np.zeros(PLACES, "S42")  # of the settled contracts
        self._rows = np.zeros(len(FAMILIES), np.int64)

    def assign(self, facts: Facts, callees: pa.Array, named: NDArray[np.bool_]) -> NDArray[Any]:
        """Give each row's place in `FAMILIES`, or NONE. A named contract votes, and gets none."""
        families, places, rows = _count(facts.callee, votes_of(facts), self._contracts)
        if len(places):
            changes = dict(zip(places.tolist(), rows.tolist(), strict=True))
            for place, row in changes.items():
                self._addresses[place] = b"" if row == NONE else callees[row].as_py()
        families[named | facts.created] = NONE
        self._rows += np.bincount(families[families != NONE], minlength=len(FAMILIES))
        return families

    def arrays(self) -> dict[str, NDArray[np.generic]]:
        return {"sorts": self._contracts, "sorted": self._addresses, "sort_rows": self._rows}

    def describe(self) -> list[Family]:
        found = [self._family(sort) for sort in range(len(FAMILIES))]
        return [family for family in found if family.members or family.transactions]

    def _family(self, sort: int) -> Family:
        places = np.flatnonzero((self._contracts["family"] == sort) & (self._contracts["key"] != 0))
        votes = self._contracts["votes"][places].astype(np.int64)
        settled = votes.sum(axis=1) >= _SETTLED
        busiest = places[settled][np.argsort(-votes[settled, sort], kind="stable")]
        addresses = (address.decode() for address in self._addresses[busiest[:_MEMBERS_LISTED]])
        others = votes[:, :OTHER].sum(axis=0) * (np.arange(OTHER) != sort)
        return Family(
            name=FAMILIES[sort],
            chain_id=self._chain_id,
            members=list(dict.fromkeys(self._names.get(each, each) for each in addresses)),
            contracts=len(busiest),
            provisional=len(places) - len(busiest),
            transactions=int(self._rows[sort]),
            cohesion=round(float(votes[:, sort].sum() / max(votes.sum(), 1)), 3),
            nearest=FAMILIES[int(others.argmax())] if others.any() else None,
        )


@kernel
def _count(
    callees: NDArray[np.uint64], votes: NDArray[np.int64], contracts: Any
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]:
    """Give each row's family, then the places whose address changes and the row that has it."""
    families = np.empty(len(callees), np.int64)
    places, rows, changes = np.empty_like(families), np.empty_like(families), 0
    for row in range(len(callees)):
        place = np.int64(mix(callees[row]) % np.uint64(len(contracts)))
        contract, vote = contracts[place], votes[row]
        families[row] = contract.family if contract.key == callees[row] else NONE
        if vote == NO_VOTE:
            continue
        total = 0
        for sort in range(OTHER + 1):
            total += contract.votes[sort]
        if contract.key != callees[row]:
            contract.hold -= 1
            if contract.hold > 0:
                families[row] = TOKENS if vote == TOKENS else NONE
                continue
            if total >= _SETTLED:
                places[changes], rows[changes], changes = place, NONE, changes + 1
            contract.key, contract.hold, total = callees[row], 0, 0
            for sort in range(OTHER + 1):
                contract.votes[sort] = 0
        contract.hold, total = min(contract.hold + 1, _MAX_HOLD), total + 1
        contract.votes[vote] += 1
        if total == _SETTLED:
            places[changes], rows[changes], changes = place, row, changes + 1
        contract.family = NONE
        for sort in range(OTHER + 1):
            enough = total >= _SETTLED or sort == TOKENS
            if sort != OTHER and enough and contract.votes[sort] >= _AGREEMENT * total:
                contract.family = sort
            if total >= _HALVING:
                contract.votes[sort] //= 2
        families[row] = contract.family
    return families, places[:changes], rows[:changes]
