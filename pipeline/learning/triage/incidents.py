"""Gathers the alerts of one actor, or of one victim, into an incident."""

from collections.abc import Mapping

import msgspec
import numpy as np

from pipeline.core.errors import StoreError
from pipeline.evm.facts.columns import Facts
from pipeline.evm.facts.keys import NO_ADDRESS
from pipeline.learning.triage.budget import times_of
from pipeline.learning.triage.flows import net_flows
from pipeline.learning.triage.ragged import owners
from pipeline.learning.triage.severity import is_exchange

_REMEMBERED_PARTIES = 1024

_Parties = dict[int, tuple[str, int]]  # each one's incident and last alert's time, oldest first


class Incidents:
    """An incident is named by its first transaction, and ends after `quiet_seconds` of no alert."""

    def __init__(self, quiet_seconds: int) -> None:
        self._quiet_seconds = quiet_seconds
        self._parties: _Parties = {}

    def join(self, alerted: Facts) -> str:
        """Name the incident of one row that raised an alert."""
        time = int(times_of(alerted)[0])
        parties = [key for key in (int(alerted.actor[0]), _victim(alerted)) if key != NO_ADDRESS]
        known = (self._parties[party] for party in parties if party in self._parties)
        recent = (name for name, last in known if abs(time - last) < self._quiet_seconds)
        incident: str = next(recent, None) or alerted.transactions["hash"][0].as_py()
        for party in parties:
            self._parties.pop(party, None)
            self._parties[party] = incident, time
        while len(self._parties) > _REMEMBERED_PARTIES:
            del self._parties[next(iter(self._parties))]
        return incident

    def snapshot(self) -> dict[str, bytes]:
        return {"parties": msgspec.msgpack.encode(self._parties)}

    def restore(self, state: Mapping[str, bytes]) -> None:
        try:
            self._parties = msgspec.msgpack.decode(state["parties"], type=_Parties)
        except (KeyError, msgspec.DecodeError) as error:
            raise StoreError(f"cannot read the checkpoint of the incidents: {error}") from error


def _victim(row: Facts) -> int:
    """Whoever lost the most and got nothing back, other than the actor."""
    if is_exchange(row.kind)[0] or not len(row.move_from):
        return int(NO_ADDRESS)
    flows = net_flows(row, owners(row.move_offsets))
    robbed = np.flatnonzero((flows.net < 0) & flows.one_way & ~flows.by_actor)
    if not len(robbed):
        return int(NO_ADDRESS)
    amounts = -flows.net[robbed]
    dollars = np.nan_to_num(row.usd(flows.move[robbed], amounts))
    return int(flows.party[robbed[np.lexsort((amounts, dollars))[-1]]])
