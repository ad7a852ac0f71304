"""What the reader has taught, applied to rows whose stored scores never change."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from pipeline.core.config import GolemConfig
from pipeline.evm.names import Names
from pipeline.evm.transaction import Transaction
from pipeline.learning.labels import teacher
from pipeline.learning.labels.authors import is_model
from pipeline.learning.labels.likeness import Behaviours
from pipeline.learning.labels.stakes import (
    MAX_EXAMPLES,
    NOT_MUTED,
    STAKE_COLUMNS,
    WATCH_COLUMN,
    MutedExamples,
    stakes_of,
)
from pipeline.learning.triage import reasons
from pipeline.learning.triage.weights import evidence_of, score_of, watch_points_of
from pipeline.query.queue.abridged import logs_for_reasons
from pipeline.query.queue.watched import Watched
from pipeline.query.rare_steps import RareSteps
from storage import Store
from storage.files.folds import Labels, Watches
from storage.types.entries import IMPORTANT, Entry, WatchEntry

BEHAVIOUR_COLUMNS = ("chain_id", "hash", "from_address", "to_address", "features")
MUTE_COLUMNS = (*BEHAVIOUR_COLUMNS, *STAKE_COLUMNS)

_MOST_WATCH_REASONS = 3


@dataclass(frozen=True)
class Reading:
    """A stored row under today's watches."""

    row: Mapping[str, Any]
    watched: list[str]
    reasons: list[str]

    @property
    def rarity(self) -> int | None:
        rarity = self.row.get("rarity")
        return None if rarity is None else round(float(f"{rarity:.2g}"))


class Reader:
    def __init__(self, store: Store, config: GolemConfig, journal_end: int | None = None) -> None:
        through = store.journal.last() if journal_end is None else journal_end
        self.labels = store.journal.fold(Labels(), through=through)
        watches = store.journal.fold(Watches(), through=through)
        self.watches = watches.in_force
        self.watched = Watched(self.watches)
        self.last_watch_change = watches.changed_at
        self.journal_end = max(self.labels.changed_at, watches.changed_at)
        self.names = Names(config, store, one_answer=True)
        self.watch_points = watch_points_of(config)
        self._rare_steps = RareSteps(store)

    @cached_property
    def muted(self) -> dict[int, MutedExamples]:
        by_chain = defaultdict(list)
        for key in self.labels.muted:
            by_chain[key[0]].append(key)
        return {
            chain_id: MutedExamples(self.labels.entries(keys[-MAX_EXAMPLES:]))
            for chain_id, keys in by_chain.items()
        }

    def under_watches(self, scores: ArrayLike, changes: ArrayLike) -> NDArray[np.float64]:
        """Give rows a watch's points (a change of 1), or take back those that they had (-1)."""
        scores, points = np.asarray(scores, np.float64), np.asarray(changes) * self.watch_points
        return np.where(points, score_of(np.maximum(evidence_of(scores) + points, 0)), scores)

    def read(self, stored: Transaction) -> Reading:
        row = dict(stored.row)
        watches = self.watches_on(stored)
        change = bool(watches) - (row.pop(WATCH_COLUMN, None) or 0.0)
        if change:
            row["score"] = float(self.under_watches(row["score"], change))
        others = reasons.reasons(row, logs_for_reasons(stored), self.names, stored.calls)
        if not watches:
            return Reading(row, [], others)
        told = [self._watch_reason(row["chain_id"], watch) for watch in watches.values()]
        told = told[:_MOST_WATCH_REASONS] + [r for r in others if r != "nothing stands out"]
        return Reading({**row, WATCH_COLUMN: 1.0}, list(watches), told)

    def as_read(self, stored: Transaction) -> Transaction:
        return Transaction(dict(self.read(stored).row), stored.logs)

    def entries_for(self, request: teacher.Request, stored: Transaction) -> list[Entry]:
        """List what to journal for a label. A model's makes no case: alerts would breed alerts."""
        is_case = request.name == IMPORTANT and not is_model(request.author)
        rare = self._rare_steps.of(stored.row) if is_case else None
        read = self.as_read(stored)
        return teacher.entries_for(request, read, self.labels, self.names, self.watch_points, rare)

    def muted_by(self, rows: pa.Table) -> list[str | None]:
        """Name the label that mutes each row. `rows` has `MUTE_COLUMNS`, and scores as read."""
        labels: list[str | None] = [None] * rows.num_rows
        for chain_id, examples in self.muted.items():
            places = np.flatnonzero(rows["chain_id"].to_numpy() == chain_id)
            if not len(places):
                continue
            part = rows.take(places)
            present = set(part.column_names).intersection(STAKE_COLUMNS)
            numbers = {name: part[name].cast(pa.float64()).to_numpy() for name in present}
            stakes = stakes_of(numbers.get, self.watch_points)
            found = examples.match(Behaviours.from_table(part), stakes)
            hashes = part["hash"].to_pylist()
            for place, example, tx_hash in zip(places, found.tolist(), hashes, strict=True):
                if example != NOT_MUTED and (chain_id, tx_hash, IMPORTANT) not in self.labels.times:
                    labels[place] = examples.labels[example].label
        return labels

    def watches_on(self, stored: Transaction) -> dict[str, WatchEntry]:
        """Give the watches that a row touches, oldest first, by address."""
        touched = stored.touches() if self.watches else set()
        here = {(chain, address) for chain in (None, stored.row["chain_id"]) for address in touched}
        keys = here & self.watches.keys()
        ordered = [key for key in self.watches if key in keys] if len(keys) > 1 else keys
        return {key[1]: self.watches[key][0] for key in ordered}

    def _watch_reason(self, chain_id: int, watch: WatchEntry) -> str:
        note = f" ({watch.note[:80]})" if watch.note else ""
        return f"touches the watched address {self.names.address(chain_id, watch.address)}{note}"
