"""Which roles the events of each row play."""

import numpy as np

from pipeline.evm.events import EVENTS, events
from pipeline.evm.facts.columns import Facts
from pipeline.evm.facts.keys import ZERO_ADDRESS
from pipeline.learning.triage.ragged import Flags, Integers, owners

_ROLES = [*dict.fromkeys(event.role for event in EVENTS), "first_owner"]
_BITS = {role: 1 << place for place, role in enumerate(_ROLES)}
_KEYS = np.array(sorted({event.key for event in EVENTS}), np.uint64)
_MASKS = np.array([sum({_BITS[e.role] for e in EVENTS if e.key == key}) for key in _KEYS.tolist()])
(_OWNERSHIP,) = (np.uint64(e.key) for e in events("owner_change") if "from" in e.places)


class Roles:
    def __init__(self, facts: Facts) -> None:
        found = np.searchsorted(_KEYS[:-1], facts.log_event)
        masks = np.where(_KEYS[found] == facts.log_event, _MASKS[found], 0)
        first = (facts.log_event == _OWNERSHIP) & (facts.log_topics[:, 0] == ZERO_ADDRESS)
        masks[first] = _BITS["first_owner"]
        # A pool indexes who minted; a lender or a token that shares the signature does not.
        masks[(masks == _BITS["shared_mint"]) & (facts.log_topic_count != 2)] = 0
        # An exchange that shares the signature of a vault's deposit indexes nothing.
        masks[(masks == _BITS["position"]) & (facts.log_topic_count == 1)] = 0
        self.log_row = owners(facts.log_offsets)
        self._logs, self._rows = masks, np.zeros(len(facts), np.int64)
        filled = np.flatnonzero(np.diff(facts.log_offsets))
        self._rows[filled] = np.bitwise_or.reduceat(masks, facts.log_offsets[filled])

    def any(self, *roles: str) -> Flags:
        """Whether each row has an event of one of these roles."""
        return np.asarray(self._rows & _mask(roles) != 0)

    def logs(self, *roles: str) -> Integers:
        return np.flatnonzero(self._logs & _mask(roles))


def _mask(roles: tuple[str, ...]) -> int:
    return sum(_BITS[role] for role in roles)
