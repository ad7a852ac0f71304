"""Showing a transaction once although it is stored at several heights.

A transaction mined again keeps its earlier row, because either block may yet be orphaned.
The row of higher standing, or else the later one, hides the other for as long as it lives. A
supersession is four int64: the shown row's seq, a stamp, and the hidden row's shard and seq. Two
shards that commit at the same moment supersede each other's row, and the later stamp wins. A shard
cannot write in another's catalog, so it notes that its own row is the hidden one with the stamp
`YIELDS`.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from storage.files.manifest import Catalog
from storage.read.shard import Snapshot
from storage.types.batch import Indices
from storage.types.ranges import Ranges
from storage.types.schema import numbers

NO_SUPERSESSIONS: Indices = np.empty((0, 4), np.int64)
YIELDS = -1
_NAMED_TWINS = 5  # in one commit
_log = logging.getLogger(__name__)


def standing(rows: pa.Table) -> Indices:
    """Rank rows by what they show to have moved: logs, then success, then a failure or nothing."""
    status, logs = numbers(rows["status"]), numbers(rows["log_count"])
    return np.where((logs > 0) & (status != 0), 2, status == 1)


def warn_of_twins(rows: pa.Table, stored: pa.Table) -> None:
    """Name the arriving rows that are stored at another height, and not by a known reorg."""
    yields = (standing(stored) > standing(rows)).tolist()
    for row in range(min(len(rows), _NAMED_TWINS)):
        heights = [table["block_number"][row].as_py() for table in (rows, stored)]
        _log.warning(
            "transaction %s is in blocks %d and %d; it is shown once, in block %d",
            *(rows["hash"][row].as_py(), *sorted(heights), heights[yields[row]]),
        )
    if len(rows) > _NAMED_TWINS:
        _log.warning("%d more transactions are in two blocks", len(rows) - _NAMED_TWINS)


def supersessions_of(catalog: Catalog) -> Indices:
    return np.frombuffer(catalog.supersessions, "<i8").reshape(-1, 4)


def make_supersessions(seqs: Indices, stamp: int | Indices, shard: int, hidden: Indices) -> Indices:
    return np.column_stack(np.broadcast_arrays(seqs, stamp, shard, hidden))


def update_supersessions(catalog: Catalog, shard: int, added: Indices, dead: Ranges) -> None:
    held = np.concatenate([supersessions_of(catalog), added])
    ended = dead.holds(held[:, 0]) | ((held[:, 2] == shard) & dead.holds(held[:, 3]))
    catalog.supersessions = np.unique(held[~ended], axis=0).astype("<i8").tobytes()


def hide_duplicates(snapshots: Sequence[Snapshot]) -> list[Snapshot]:
    """Make the snapshots of all shards skip the rows that are superseded."""
    if not any(snapshot.catalog.supersessions for snapshot in snapshots):
        return list(snapshots)
    own = [supersessions_of(snapshot.catalog) for snapshot in snapshots]
    owners = np.repeat(np.arange(len(own)), [len(each) for each in own])
    seqs, stamps, shards, hidden = np.concatenate(own).T
    across = np.flatnonzero(owners != shards)
    edges = np.column_stack([owners, seqs, shards, hidden, stamps])[across].tolist()
    stamp_of = {tuple(edge[:4]): edge[4] for edge in edges}
    stands = np.ones(len(seqs), np.bool_)
    stands[across] = [
        (stamp, owner) > (stamp_of.get((shard, other, owner, seq), -1), shard)
        for owner, seq, shard, other, stamp in edges
    ]
    for edge in np.flatnonzero(stamps == YIELDS).tolist():
        stands[edge] = len(snapshots[shards[edge]].fetch(hidden[edge : edge + 1], [])) > 0
        shards[edge], hidden[edge] = owners[edge], seqs[edge]
    return [
        replace(snapshot, hidden=Ranges.of(hidden[stands & (shards == number)]))
        for number, snapshot in enumerate(snapshots)
    ]
