"""The learner of kinds. Only sandwiches and poisoning need a memory of other rows."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import zstandard
from numpy.typing import NDArray

from pipeline.core.errors import StoreError
from pipeline.evm.facts.columns import Facts
from pipeline.evm.kinds import CODES, Kind
from pipeline.learning.kinds.money import Money
from pipeline.learning.kinds.poisoning import Payees
from pipeline.learning.kinds.rules import kinds_of
from pipeline.learning.kinds.sandwiches import Sandwiches
from pipeline.learning.triage.ragged import Flags


class Kinds:
    """What one chain's recent rows say of the next."""

    def __init__(self) -> None:
        self.sandwiches, self.payees = Sandwiches(), Payees()

    def snapshot(self) -> dict[str, bytes]:
        compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
        return {key: compressor.compress(array.tobytes()) for key, array in self._arrays().items()}

    def restore(self, state: Mapping[str, bytes]) -> None:
        try:
            for key, array in self._arrays().items():
                stored = np.frombuffer(zstandard.decompress(state[key]), array.dtype)
                array[...] = stored.reshape(array.shape)
        except (KeyError, ValueError, zstandard.ZstdError) as error:
            raise StoreError(f"cannot read the checkpoint of the kinds: {error}") from error

    def _arrays(self) -> dict[str, NDArray[Any]]:
        return {"legs": self.sandwiches.recent, "payees": self.payees.cells}


def with_kinds(money: Money, fresh: Iterable[tuple[Kinds, Flags]]) -> Facts:
    """Give a whole priced batch its kinds. `fresh` pairs each chain's learner with its new rows.

    Any other row has come again with more facts: what its neighbours showed at first still holds.
    """
    facts = money.facts
    sandwich, poisoning = (facts.kind == CODES[kind] for kind in (Kind.SANDWICH, Kind.POISONING))
    for learner, rows in fresh:
        sandwich[rows] = learner.sandwiches.observe(money, rows)[rows]
        poisoning[rows] = learner.payees.observe(money, rows)[rows]
    return facts.with_kinds(*kinds_of(money, sandwich, poisoning))
