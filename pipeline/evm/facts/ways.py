"""The chain profiles of a batch, as tests on columns of address keys."""

import functools
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from pipeline.evm.chains import Chain, Chains
from pipeline.evm.facts.keys import address_key

Flags = NDArray[np.bool_]
Integers = NDArray[np.int64]
Keys = NDArray[np.uint64]


class Ways:
    def __init__(self, chains: Chains, chain_id: Integers) -> None:
        self._chain_id = chain_id
        mixed = (chain_id != chain_id[:1]).any()
        self._chains = [
            chains[i] for i in (np.unique(chain_id) if mixed else chain_id[:1]).tolist()
        ]

    def among(self, field: str, values: Keys | Integers, rows: Integers) -> Flags:
        """Whether the profile of each value's row names it in this field."""
        found = np.zeros(len(values), np.bool_)
        for chain in self._chains:
            for listed in _listed(chain, field):
                found |= (values == listed) & self._on(chain, rows)
        return found

    def has(self, field: str, value: object, rows: Integers) -> Flags:
        """Whether the profile of each row has this value in this field."""
        found = np.zeros(len(rows), np.bool_)
        for chain in self._chains:
            if getattr(chain, field) == value:
                found |= self._on(chain, rows)
        return found

    def _on(self, chain: Chain, rows: Integers) -> Flags | np.bool_:
        return np.True_ if len(self._chains) == 1 else self._chain_id[rows] == chain.id

    def wrapped(self, rows: Integers, otherwise: int) -> Keys:
        keys = np.full(len(rows), otherwise, np.uint64)
        for chain in self._chains:
            for key in _listed(chain, "wrapped"):
                keys[self._on(chain, rows)] = key
        return keys


@functools.lru_cache(1024)
def _listed(chain: Chain, field: str) -> list[np.uint64 | int]:
    value = getattr(chain, field) or ()
    items: Iterable[str | int] = [value] if isinstance(value, str) else value
    return [np.uint64(address_key(item)) if isinstance(item, str) else item for item in items]
