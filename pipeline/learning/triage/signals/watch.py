"""The transaction touches a watched address: as sender, callee, log emitter or in a log's topic."""

import numpy as np

from pipeline.evm.facts.keys import NO_ADDRESS, address_key
from pipeline.learning.triage.context import Arrays, SignalContext
from pipeline.learning.triage.ragged import Flags, Keys, picked, strongest
from pipeline.learning.triage.signals.base import Reading, Signal
from pipeline.learning.triage.weights import MAX_WATCHES
from storage.types.entries import Entry, UnwatchEntry, WatchEntry

_THIS_CHAIN, _EVERY_CHAIN = range(2)


class Watch(Signal):
    name = "watch"

    def __init__(self) -> None:
        # Oldest first; a full list drops its oldest.
        self._lists = np.zeros((2, MAX_WATCHES), np.uint64)
        self.restored()

    def arrays(self) -> Arrays:
        return {"lists": self._lists}

    def restored(self) -> None:
        self._watched = np.unique(self._lists[self._lists != NO_ADDRESS])

    def apply(self, entry: Entry) -> None:
        if not isinstance(entry, WatchEntry | UnwatchEntry):
            return
        key = np.uint64(address_key(entry.address))
        keys = self._lists[_EVERY_CHAIN if entry.chain_id is None else _THIS_CHAIN]
        kept = keys[(keys != key) & (keys != NO_ADDRESS)]
        if isinstance(entry, WatchEntry):
            kept = np.append(kept, key)[-MAX_WATCHES:]
        keys[: len(kept)], keys[len(kept) :] = kept, NO_ADDRESS
        self.restored()

    def measure(self, context: SignalContext) -> Reading:
        facts = context.facts
        if not len(self._watched):
            return Reading(np.zeros(len(context)), {"topic": np.zeros(len(context))})
        # Four places a log: its emitter, then topics 1 to 3.
        places = np.flatnonzero(self._has(np.column_stack([facts.log_address, facts.log_topics])))
        rows = context.log_row[places // 4]
        logged, first = strongest(np.ones(len(places)), rows, len(context))
        sent, called = self._has(facts.sender), self._has(context.callee)
        place = picked(places - 4 * facts.log_offsets[rows], first)
        place = np.where(sent, -1, np.where(called, -2, place))
        return Reading(np.maximum(logged, sent | called), {"topic": place})

    def _has(self, keys: Keys) -> Flags:
        found: Flags = self._watched[np.searchsorted(self._watched[:-1], keys)] == keys
        return found
