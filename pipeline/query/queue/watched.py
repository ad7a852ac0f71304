"""Which stored rows touch a watched address, from the store's index."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.query.sieve import TOUCHING, Flags
from storage import Store
from storage.files.keys import Keys
from storage.files.terms import NO_POSTINGS, Postings, address_keys, joined
from storage.read.shard import Snapshot
from storage.read.touching import distinct, is_among, postings
from storage.types.batch import Indices
from storage.types.schema import numbers
from storage.types.selection import Selection


class Touched:
    """One shard's watched rows, by the chain of their watch. None is every chain."""

    def __init__(self, by_chain: dict[int | None, Indices]) -> None:
        self._by_chain = by_chain
        # A frame's index covers all its chains, so these may be too many.
        self.seqs = distinct(np.concatenate([np.empty(0, np.int64), *by_chain.values()]))

    def holds(self, rows: pa.Table) -> Flags:
        seqs, chains = numbers(rows["seq"]), numbers(rows["chain_id"])
        found = np.zeros(len(seqs), np.bool_)
        for chain_id, own in self._by_chain.items():
            found |= is_among(seqs, own) & (chain_id is None or chains == chain_id)
        return found


class Watched:
    def __init__(self, watches: Iterable[tuple[int | None, str]]) -> None:
        self._watches = watches
        # By shard and chain: what `within` last found, and the row at which it stopped.
        self._found: dict[tuple[int, int | None], tuple[Postings, int]] = {}

    @cached_property
    def _keys(self) -> dict[int | None, Keys]:
        """Each chain's keys, with a row for each of `TOUCHING` and a column for each address."""
        by_chain = defaultdict(list)
        for chain_id, address in self._watches:
            by_chain[chain_id].append(address)
        return {
            chain_id: address_keys(addresses, TOUCHING).reshape(len(TOUCHING), -1)
            for chain_id, addresses in by_chain.items()
        }

    def within(self, snapshot: Snapshot, selection: Selection) -> Touched:
        found = {}
        for chain_id, keys in self._keys.items():
            own = selection if chain_id is None else replace(selection, chain_id=chain_id)
            touches = postings(snapshot, keys.ravel(), own, TOUCHING)
            self._found[snapshot.shard.number, chain_id] = touches, selection.to_seq
            found[chain_id] = distinct(touches[1])
        return Touched(found)

    def addresses_of(self, store: Store, rows: pa.Table) -> list[frozenset[int]]:
        """Give each row of the latest ranking the watched addresses that it touches, as numbers."""
        found: dict[tuple[int, int, int | None], set[int]] = defaultdict(set)
        for snapshot in store.snapshots():
            shard = snapshot.shard.number
            seqs = np.sort(numbers(rows.filter(pc.equal(rows["shard"], shard))["seq"]))
            for chain_id, keys in self._keys.items():
                (named, owners), stop = self._found.get((shard, chain_id), (NO_POSTINGS, 0))
                own, later = is_among(owners, seqs), Selection(seqs=seqs[seqs >= stop])
                rest = postings(snapshot, keys.ravel(), later, TOUCHING)
                named, owners = joined([(named[own], owners[own]), rest])
                order = np.argsort(keys, axis=None)
                places = order[keys.ravel()[order].searchsorted(named)] % keys.shape[1]
                for seq, address in zip(owners.tolist(), keys[0, places].tolist(), strict=True):
                    found[shard, seq, chain_id].add(address)
        asked = zip(*(rows[name].to_pylist() for name in ("shard", "seq", "chain_id")), strict=True)
        return [frozenset(found[s, n, None] | found[s, n, chain]) for s, n, chain in asked]
