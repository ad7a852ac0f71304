"""When one transaction is a look-alike of another, for muting and for folding the queue.

The measure is the Jaccard overlap of the two behaviours' features. It needs no history, so a
worker and a reader agree on it. The same callee or sender lowers the bar: a bot changes its
route from one call to the next, but not its contract.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.evm.facts.features import KIND_SHIFT, FeatureType
from pipeline.evm.facts.keys import NO_ADDRESS, address_key
from storage.types.batch import children_of, offsets_of

ANYONE = 0.75
SAME_ACTOR = 0.4
SAME_FUNCTION = 0.3

Keys = NDArray[np.uint64]
Integers = NDArray[np.int64]


@dataclass(frozen=True)
class Behaviours:
    """Row i has the features `features[offsets[i]:offsets[i + 1]]`. Addresses are keys."""

    features: Keys
    offsets: Integers
    sender: Keys
    callee: Keys

    @classmethod
    def from_lists(
        cls,
        features: Sequence[Sequence[int]],
        senders: Sequence[str | None],
        callees: Sequence[str | None],
    ) -> "Behaviours":
        return cls(
            np.array([feature for row in features for feature in row], np.uint64),
            offsets_of(np.array([len(row) for row in features], np.int64)),
            _address_keys(senders),
            _address_keys(callees),
        )

    @classmethod
    def from_table(cls, rows: pa.Table) -> "Behaviours":
        features = rows["features"].combine_chunks()
        return cls(
            features.flatten().to_numpy(),
            offsets_of(features.value_lengths().to_numpy()),
            _address_keys(rows["from_address"].to_pylist()),
            _address_keys(rows["to_address"].to_pylist()),
        )

    def __len__(self) -> int:
        return len(self.sender)

    def take(self, rows: Integers) -> "Behaviours":
        return Behaviours(
            self.features[children_of(self.offsets, rows)],
            offsets_of(np.diff(self.offsets)[rows]),
            self.sender[rows],
            self.callee[rows],
        )

    def alike(self, others: "Behaviours") -> NDArray[np.bool_]:
        """Mark, in an array of shape (others, self), the pairs that are look-alikes."""
        features, owners = self._postings
        first = np.searchsorted(features, others.features)
        counts = np.searchsorted(features, others.features, side="right") - first
        bounds = offsets_of(counts)
        matches = owners[np.repeat(first - bounds[:-1], counts) + np.arange(bounds[-1])]
        rows = np.repeat(np.arange(len(others)), np.diff(bounds[others.offsets]))
        shared = np.bincount(rows * len(self) + matches, minlength=len(others) * len(self))
        shared = shared.reshape(len(others), len(self))
        either = np.diff(others.offsets)[:, None] + np.diff(self.offsets) - shared
        same_callee = (others.callee[:, None] == self.callee) & (self.callee != NO_ADDRESS)
        bar = np.where(same_callee | (others.sender[:, None] == self.sender), SAME_ACTOR, ANYONE)
        bar[same_callee & (others._calls[:, None] == self._calls)] = SAME_FUNCTION
        return np.asarray(shared >= either * bar)

    @cached_property
    def _calls(self) -> Keys:
        """Each row's selector, or the feature that says it has none."""
        calls = np.zeros(len(self), np.uint64)
        places = np.flatnonzero(self.features >> KIND_SHIFT <= FeatureType.SELECTOR)
        calls[np.searchsorted(self.offsets, places, side="right") - 1] = self.features[places]
        return calls

    @cached_property
    def _postings(self) -> tuple[Keys, Integers]:
        order = np.argsort(self.features)
        return self.features[order], np.repeat(np.arange(len(self)), np.diff(self.offsets))[order]


def _address_keys(addresses: Sequence[str | None]) -> Keys:
    keys = {address: address_key(address) for address in set(addresses)}
    return np.array([keys[address] for address in addresses], np.uint64)
