"""Name each row's protocol, and choose whose baselines judge it.

Busy contracts have running prototypes, grouped by likeness, and a newcomer borrows a group's
baselines. Likeness is no name, so the families that users see come from `Sorts` instead.
Groups change only at Delta ticks, and all else row by row, so batch ends change nothing.
"""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hdc.memory.families import Families
from pipeline.core.config import GolemConfig
from pipeline.evm.facts.columns import Facts
from pipeline.evm.facts.keys import address_key
from pipeline.evm.names import Names
from pipeline.learning.learner import Tick
from pipeline.learning.protocols import kernel
from pipeline.learning.protocols.kernel import NONE
from pipeline.learning.protocols.sorts import Sorts
from pipeline.learning.protocols.summary import STATE_VERSION, Summary, read_summary
from pipeline.learning.protocols.votes import FAMILIES as SORTS

# A tenth of a fingerprint tells families apart, at a tenth of the time and the checkpoint.
BITS = 1024
PROTOTYPES = 192
FAMILIES = 48
CALLEES = 16_384
# Real protocols share far more than random ones do, so the bar is well above the default.
FAMILY_BAR = 0.55

_SPARE_PROTOTYPES = 48
_SETTLED_WEIGHT = 8
_FEWEST_TO_GROUP = 4
_LONGEST_PAUSE = 20_000  # calls between two regroupings


@dataclass(frozen=True)
class Assigned:
    names: pa.Array  # null for a contract creation
    keys: NDArray[np.uint64]  # whose baselines triage uses
    groups: pa.Array  # the name of each key

    def slice(self, start: int, stop: int) -> "Assigned":
        return Assigned(self.names[start:stop], self.keys[start:stop], self.groups[start:stop])


def name_key(name: str) -> int:
    digest = hashlib.blake2b(name.encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") | 2


def family_name(founder: str) -> str:
    """A group's stored name, from which its key is made."""
    return f"like {founder}"


def _is_address(name: str) -> bool:
    return name.startswith("0x") and len(name) == 42


_CREATION_KEY = np.uint64(name_key("contract creation"))


class Protocols:
    """One chain's learner."""

    def __init__(self, config: GolemConfig, chain_id: int) -> None:
        self._chain_id = chain_id
        self._contracts = Names(config).contracts(chain_id)
        # The last entry stands for "no name", and keeps a search inside the array.
        named = sorted((address_key(address), name) for address, name in self._contracts.items())
        self._addresses = np.array([key for key, _ in named] + [2**64 - 1], np.uint64)
        self._names = pa.array([name for _, name in named] + [None], pa.string())
        self._name_keys = np.array([name_key(name) for _, name in named] + [0], np.uint64)

        self._callees = np.zeros(CALLEES, kernel.CALLEE)
        self._callees["prototype"] = self._callees["family"] = NONE
        self._prototypes = np.zeros(PROTOTYPES, kernel.PROTOTYPE)
        self._prototypes["first_row"] = NONE
        self._votes = np.zeros((PROTOTYPES, BITS), np.float32)
        self._prototype_names: list[str | None] = [None] * PROTOTYPES
        self._families = Families(bits=BITS, capacity=FAMILIES, bar=FAMILY_BAR)
        self._sorts = Sorts(chain_id, self._contracts)
        self._shown_names = pa.concat_arrays([pa.array(SORTS), self._names])
        self._members: dict[str, tuple[int, float]] = {}
        self._calls = self._next_regroup = 0
        self._families_changed()

    def assign(self, facts: Facts) -> Assigned:
        places = np.searchsorted(self._addresses, facts.callee)
        named = (self._addresses[places] == facts.callee) & ~facts.created
        keys = np.where(named, self._name_keys[places], facts.callee)
        keys[facts.created] = _CREATION_KEY
        # With no input and no logs, the callee is most likely no contract.
        learnable = ((facts.input_size > 0) | (facts.log_count > 0)) & ~facts.created
        families = kernel.assign(
            *(keys, named, learnable, facts.behaviour_id, facts.vector_row, facts.vectors),
            *(self._callees, self._prototypes, self._votes, self._guesses),
            *(self._families.centre, self._families.axes, FAMILY_BAR),
        )
        adopted = families != NONE
        self._calls += int(np.count_nonzero(learnable))

        callees = facts.batch.transactions["to_address"].slice(facts.first_row, len(facts))
        self._name_new_prototypes(callees)
        choices = pa.array(np.where(adopted, families, places + FAMILIES), mask=~(named | adopted))
        addresses = callees.combine_chunks()
        groups = pc.coalesce(self._all_names.take(choices), addresses)
        sorts = self._sorts.assign(facts, addresses, named)
        choices = pa.array(np.where(named, places + len(SORTS), sorts), mask=~named & (sorts < 0))
        names = pc.coalesce(self._shown_names.take(choices), addresses)
        return Assigned(names, np.where(adopted, self._family_keys[families], keys), groups)

    def tick(self, tick: Tick) -> None:
        if tick.delta and self._calls >= self._next_regroup:
            self._next_regroup = self._calls + min(self._calls // 4, _LONGEST_PAUSE)
            self._retire_idle_prototypes()
            self._regroup()

    def snapshot(self) -> dict[str, bytes]:
        summary = Summary(
            STATE_VERSION,
            self._calls,
            self._next_regroup,
            self._prototype_names,
            self._families.names,
            self._members,
            self._sorts.describe(),
        )
        arrays = {name: array.tobytes() for name, array in self._arrays().items()}
        return {"summary": msgspec.msgpack.encode(summary), **arrays}

    def restore(self, state: Mapping[str, bytes]) -> None:
        if not state:
            return
        summary = read_summary(state)
        self._calls, self._next_regroup = summary.calls, summary.next_regroup
        self._prototype_names, self._members = summary.prototype_names, summary.members
        self._families.names = summary.founders
        for name, array in self._arrays().items():
            if name in state or name not in self._sorts.arrays():  # format 1 has no sorts
                array[...] = np.frombuffer(state[name], array.dtype).reshape(array.shape)
        self._families_changed()

    def _arrays(self) -> dict[str, NDArray[np.generic]]:
        return {
            "callees": self._callees,
            "prototypes": self._prototypes,
            "votes": self._votes,
            "centre": self._families.centre,
            "axes": self._families.axes,
            **self._sorts.arrays(),
        }

    def _name_new_prototypes(self, callees: pa.ChunkedArray) -> None:
        first_rows = self._prototypes["first_row"]
        for place in np.flatnonzero(first_rows != NONE).tolist():
            address = callees[int(first_rows[place])].as_py()
            self._prototype_names[place] = self._contracts.get(address, address)
            first_rows[place] = NONE

    def _retire_idle_prototypes(self) -> None:
        """Free places for newcomers, and let old traffic count for less."""
        idle = np.lexsort((self._prototypes["key"] != 0, self._prototypes["calls"]))
        idle = idle[:_SPARE_PROTOTYPES]
        self._prototypes[idle] = (0, 0, 0, NONE)
        self._votes[idle] = 0
        self._callees["prototype"][np.isin(self._callees["prototype"], idle)] = NONE
        for place in idle.tolist():
            self._prototype_names[place] = None
        self._prototypes["calls"] *= 0.75

    def _regroup(self) -> None:
        weights = self._prototypes["weight"]
        # A named protocol makes a better namesake than an address, and a busy one than a quiet one.
        settled = sorted(
            (_is_address(name), -self._prototypes["calls"][at], name, at)
            for at, name in enumerate(self._prototype_names)
            if name is not None and weights[at] >= _SETTLED_WEIGHT
        )
        if len(settled) < _FEWEST_TO_GROUP:
            return
        places = {name: at for *_, name, at in settled}
        means = {name: self._votes[at] / weights[at] for name, at in places.items()}
        self._members = self._families.regroup(means)
        self._rename_after_named_members()
        self._tell_callees(places)
        self._families_changed()

    def _rename_after_named_members(self) -> None:
        founders = self._families.names
        for name, (place, _) in self._members.items():
            if (
                _is_address(founders[place] or "")
                and not _is_address(name)
                and name not in founders
            ):
                founders[place] = name

    def _tell_callees(self, places: Mapping[str, int]) -> None:
        """Bring the callees' families up to date, given the places of the grouped prototypes."""
        # Each table's last entry answers for NONE.
        alive = np.array([name is not None for name in self._families.names] + [False])
        family = self._callees["family"]
        family[~alive[family]] = NONE
        # A contract's own prototype overrules its first guess; a namesake keeps its own name.
        verdicts = np.full(PROTOTYPES + 1, NONE - 1, np.int16)
        for name, at in places.items():
            place, _ = self._members.get(name, (NONE, 0.0))
            verdicts[at] = NONE if self._families.names[place] == name else place
        verdict = verdicts[self._callees["prototype"]]
        np.copyto(family, verdict, where=verdict >= NONE)

    def _families_changed(self) -> None:
        names = [family_name(founder or "") for founder in self._families.names]
        self._family_keys = np.array([name_key(name) for name in names], np.uint64)
        self._all_names = pa.concat_arrays([pa.array(names), self._names])
        self._guesses = np.zeros(CALLEES, kernel.GUESS)
