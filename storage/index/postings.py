"""Sorted arrays that relate 64-bit keys to their owners, in both directions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from storage.types.batch import Indices, offsets_of, positions_of

Keys = NDArray[np.uint64]
Narrow = NDArray[Any]
"""Unsigned integers in the smallest type that holds them. Widen before any arithmetic."""


def narrowed(values: NDArray[Any]) -> Narrow:
    return values.astype(np.min_scalar_type(int(values.max(initial=0))))


@dataclass(frozen=True, eq=False)
class Postings:
    """Owners are numbered from 0, and a key's place in the sorted `keys` is its slot.

    Slot s belongs to `owners[starts[s]:starts[s + 1]]`, in rising order. Owner o has the slots
    `slots[offsets[o]:offsets[o + 1]]`; `offsets` is empty if each has exactly one.

    >>> postings = Postings.of(pa.array([[7, 9], [], [9]], pa.list_(pa.uint64())))
    >>> postings.owners_of(postings.find(np.array([9], np.uint64))).tolist()
    [0, 2]
    """

    keys: Keys
    starts: Narrow
    owners: Narrow
    offsets: Narrow
    slots: Narrow

    @classmethod
    def of(cls, column: pa.Array) -> "Postings":
        """Index a column of uint64 keys, or of lists of distinct ones."""
        owners, offsets = np.arange(len(column)), np.empty(0, np.int64)
        if pa.types.is_list(column.type):
            lengths = column.value_lengths().fill_null(0).to_numpy()
            owners, offsets = np.repeat(owners, lengths), offsets_of(lengths)
            column = column.flatten()
        encoded = column.dictionary_encode()
        keys, ranks = np.unique(encoded.dictionary.to_numpy(), return_inverse=True)
        slots = ranks[encoded.indices.to_numpy()]
        starts = offsets_of(np.bincount(slots, minlength=len(keys)))
        # Sorting the pairs as single numbers is several times faster than a stable argsort.
        by_slot = np.sort(slots << 32 | owners) & 0xFFFF_FFFF
        return cls(keys, *map(narrowed, (starts, by_slot, offsets, slots)))

    def find(self, keys: Keys) -> Indices:
        """The slot of each key, or -1."""
        if not len(self.keys):
            return np.full(len(keys), -1)
        slots = np.searchsorted(self.keys, keys)
        return np.where(self.keys.take(slots, mode="clip") == keys, slots, -1)

    def counts(self, slots: Indices) -> Indices:
        """How many owners each slot has; 0 for -1."""
        return np.where(slots < 0, 0, self.starts[slots + 1].astype(np.int64) - self.starts[slots])

    def owners_of(self, slots: Indices) -> Indices:
        """The owners of the slots, one slot after the other."""
        return self.owners[positions_of(self.starts[slots], self.counts(slots))].astype(np.int64)

    def keys_of(self, owners: Indices) -> pa.Array:
        """Part of the column that these postings were made of."""
        if not len(self.offsets):
            return pa.array(self.keys[self.slots[owners]])
        first = self.offsets[owners]
        lengths = self.offsets[owners + 1].astype(np.int64) - first
        keys = self.keys[self.slots[positions_of(first, lengths)]]
        return pa.ListArray.from_arrays(offsets_of(lengths).astype(np.int32), keys)

    def lengths(self) -> Indices:
        """How many keys each owner has, in postings made of lists."""
        offsets: Indices = self.offsets.astype(np.int64)
        return offsets[1:] - offsets[:-1]

    def sums(self, weights: NDArray[np.float64]) -> NDArray[np.float64]:
        """For each owner, the sum of its slots' weights."""
        if not len(self.offsets):
            return weights[self.slots]
        lengths = self.lengths()
        owners = np.repeat(np.arange(len(lengths)), lengths)
        return np.bincount(owners, weights[self.slots], len(lengths)).astype(np.float64)

    def newest(
        self,
        keys: Keys,
        quotas: Indices,
        allowed: Callable[[Indices], NDArray[np.bool_]] | None = None,
    ) -> tuple[Indices, Indices]:
        """Take the last allowed owners of each key, up to its quota; also say how many that is.

        The lists are read backwards in doubling steps, so the work follows what is turned down.
        """
        slots = self.find(keys)
        unread, taken, steps = self.counts(slots), np.zeros_like(quotas), quotas
        found = [np.empty(0, np.int64)]
        while len(active := np.flatnonzero((unread > 0) & (taken < quotas))):
            lengths = np.minimum(steps, unread)[active]
            unread[active] -= lengths
            places = positions_of(self.starts[slots[active]] + unread[active], lengths)
            owners, lists = self.owners[places].astype(np.int64), np.repeat(active, lengths)
            if allowed is not None:
                passed = allowed(owners)
                owners, lists = owners[passed], lists[passed]
            from_end = np.searchsorted(lists, lists, side="right") - np.arange(len(lists))
            kept = from_end <= (quotas - taken)[lists]
            found.append(owners[kept])
            taken += np.bincount(lists[kept], minlength=len(keys))
            steps = steps * 2
        return np.concatenate(found), taken
