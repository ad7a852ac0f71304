"""Showing a transaction once although it is stored at several heights.

A transaction mined again keeps its earlier row, because either block may yet be orphaned.
The later row makes a claim that hides the earlier one, and the claim ends when its row dies.
A claim is four int64: its own seq, a stamp, and the hidden row's shard and seq. Two shards that
commit at the same moment claim each other's row, and the later stamp wins.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from storage.files.manifest import Catalog
from storage.read.shard import Snapshot
from storage.types.batch import Indices
from storage.types.ranges import Ranges

NO_CLAIMS: Indices = np.empty((0, 4), np.int64)


def claims_of(catalog: Catalog) -> Indices:
    return np.frombuffer(catalog.claims, "<i8").reshape(-1, 4)


def make_claims(seqs: Indices, stamp: int, shard: int, hidden: Indices) -> Indices:
    return np.column_stack(np.broadcast_arrays(seqs, stamp, shard, hidden))


def update_claims(catalog: Catalog, shard: int, added: Indices, dead: Ranges) -> None:
    claims = np.concatenate([claims_of(catalog), added])
    ended = dead.holds(claims[:, 0]) | ((claims[:, 2] == shard) & dead.holds(claims[:, 3]))
    catalog.claims = np.unique(claims[~ended], axis=0).astype("<i8").tobytes()


def hide_twins(snapshots: Sequence[Snapshot]) -> list[Snapshot]:
    """Make the snapshots of all shards skip the rows that are claimed."""
    if not any(snapshot.catalog.claims for snapshot in snapshots):
        return list(snapshots)
    own = [claims_of(snapshot.catalog) for snapshot in snapshots]
    owners = np.repeat(np.arange(len(own)), [len(claims) for claims in own])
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
