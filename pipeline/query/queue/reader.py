"""What the reader has taught, applied to rows whose stored scores never change."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.core.config import GolemConfig
from pipeline.evm.names import Names
from pipeline.evm.transaction import Transaction
from pipeline.learning.labels.likeness import Behaviours
from pipeline.learning.labels.stakes import (
    NOT_MUTED,
    STAKE_COLUMNS,
    WATCH_COLUMN,
    MutedExamples,
    stakes_of,
)
from pipeline.learning.triage import reasons
from pipeline.learning.triage.weights import evidence_of, score_of, watch_points_of
from storage import Store
from storage.files.folds import Labels, Watches
from storage.types.entries import IMPORTANT, WatchEntry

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
        self.watches = [watch for watch, _ in watches.in_force.values()]
        self.last_watch_change = watches.changed_at
        self.journal_end = max(self.labels.changed_at, watches.changed_at)
        self.names = Names(config, store)
        self.watch_points = watch_points_of(config)
        muted = [label for label in self.labels.all() if label.mute]
        self.muted = {
            chain_id: MutedExamples([label for label in muted if label.chain_id == chain_id])
            for chain_id in {label.chain_id for label in muted}
        }

    def read(self, stored: Transaction) -> Reading:
        row = dict(stored.row)
        watches = self.watches_on(stored)
        change = bool(watches) - (row.pop(WATCH_COLUMN, None) or 0.0)
        if change:
            row["score"] = score_of(max(evidence_of(row["score"]) + change * self.watch_points, 0))
        others = reasons.reasons(row, stored.logs, self.names, stored.calls)
        if not watches:
            return Reading(row, [], others)
        told = [self._watch_reason(row["chain_id"], watch) for watch in watches.values()]
        told = told[:_MOST_WATCH_REASONS] + [r for r in others if r != "nothing stands out"]
        return Reading({**row, WATCH_COLUMN: 1.0}, list(watches), told)

    def as_read(self, stored: Transaction) -> Transaction:
        return Transaction(dict(self.read(stored).row), stored.logs)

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
        touched = stored.touches() if self.watches else set()
        here = (watch for watch in self.watches if watch.chain_id in (None, stored.row["chain_id"]))
        return {watch.address: watch for watch in here if watch.address in touched}

    def _watch_reason(self, chain_id: int, watch: WatchEntry) -> str:
        note = f" ({watch.note[:80]})" if watch.note else ""
        return f"touches the watched address {self.names.address(chain_id, watch.address)}{note}"
