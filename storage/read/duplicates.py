"""Showing a transaction once although it is stored at several heights.

A transaction mined again keeps its earlier row, because either block may yet be orphaned.
The later row supersedes the earlier one, which is hidden until the later row dies. A supersession
is four int64: the later row's seq, a stamp, and the hidden row's shard and seq. Two shards that
commit at the same moment supersede each other's row, and the later stamp wins.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from storage.files.manifest import Catalog
from storage.read.shard import Snapshot
from storage.types.batch import Indices
from storage.types.ranges import Ranges

NO_SUPERSESSIONS: Indices = np.empty((0, 4), np.int64)


def supersessions_of(catalog: Catalog) -> Indices:
    return np.frombuffer(catalog.supersessions, "<i8").reshape(-1, 4)


def make_supersessions(seqs: Indices, stamp: int, shard: int, hidden: Indices) -> Indices:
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
    return [
        replace(snapshot, hidden=Ranges.of(hidden[stands & (shards == number)]))
        for number, snapshot in enumerate(snapshots)
    ]
