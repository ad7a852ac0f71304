"""Muting: look-alikes of muted examples raise no alert and leave the queue."""

from collections.abc import Mapping

import msgspec
import numpy as np
from numpy.typing import NDArray

from pipeline.core.config import GolemConfig
from pipeline.core.errors import StoreError
from pipeline.evm.facts.columns import Facts
from pipeline.evm.facts.keys import NO_ADDRESS
from pipeline.learning.labels.likeness import Behaviours
from pipeline.learning.labels.stakes import MAX_EXAMPLES, NOT_MUTED, MutedExamples, stakes_of
from pipeline.learning.triage.triage import Scores
from pipeline.learning.triage.weights import watch_points_of
from storage.files.folds import Labels
from storage.types.entries import Entry, LabelEntry, UnlabelEntry

_STATE_VERSION = 1


class Mutes:
    """One chain's learner."""

    def __init__(self, config: GolemConfig, chain_id: int) -> None:
        self._chain_id, self._watch_points = chain_id, watch_points_of(config)
        self._muted = Labels()
        self._examples: MutedExamples | None = None

    def hidden(self, facts: Facts, scores: Scores) -> NDArray[np.bool_]:
        if not self._muted.times:
            return np.zeros(len(facts), np.bool_)
        self._examples = self._examples or MutedExamples(self._muted.all())
        # As in a stored row, a creation has no callee.
        callees = np.where(facts.created, np.uint64(NO_ADDRESS), facts.callee)
        rows = Behaviours(facts.features, facts.feature_offsets, facts.sender, callees)
        columns = {"score": scores.score, "value": facts.value, **scores.columns}
        found = self._examples.match(rows, stakes_of(columns.get, self._watch_points))
        return np.asarray(found != NOT_MUTED)

    def apply(self, entry: Entry) -> None:
        if not isinstance(entry, Labels.reads) or entry.chain_id != self._chain_id:
            return
        if isinstance(entry, LabelEntry) and not entry.mute:
            entry = UnlabelEntry(*entry.key)
        self._muted.take(entry)
        if len(self._muted.times) > MAX_EXAMPLES:
            self._muted.take(UnlabelEntry(*next(iter(self._muted.times))))
        self._examples = None

    def snapshot(self) -> dict[str, bytes]:
        return {"examples": msgspec.msgpack.encode([_STATE_VERSION, self._muted.all()])}

    def restore(self, state: Mapping[str, bytes]) -> None:
        version, labels = msgspec.msgpack.decode(state["examples"])
        if version != _STATE_VERSION:
            raise StoreError(f"the mutes were saved in format {version}; upgrade Golem")
        self._muted, self._examples = Labels(), None
        for label in msgspec.convert(labels, list[LabelEntry]):
            self._muted.take(label)
