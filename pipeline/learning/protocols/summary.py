"""The readable part of a `Protocols` checkpoint."""

from collections.abc import Mapping

import msgspec

from pipeline.core.errors import StoreError

STATE_VERSION = 1


class Family(msgspec.Struct, frozen=True, kw_only=True):
    """Contracts whose calls do one sort of thing."""

    name: str
    chain_id: int
    members: list[str]  # the busiest of those with three calls or more, by name or address
    provisional: int  # contracts that fewer calls placed here
    transactions: int  # stored under the family's name
    cohesion: float  # the share of its contracts' calls that are of the family's sort
    nearest: str | None  # the family that most of their other calls fit
    contracts: int = 0  # all those with three calls or more


class Summary(msgspec.Struct, frozen=True):
    version: int
    calls: int
    next_regroup: int
    prototype_names: list[str | None]
    founders: list[str | None]
    members: dict[str, tuple[int, float]]
    families: list[Family]


def read_summary(state: Mapping[str, bytes]) -> Summary:
    fields = msgspec.msgpack.decode(state["summary"])
    if fields["version"] != STATE_VERSION:
        raise StoreError(
            f"the protocol families were saved in format {fields['version']}, "
            f"and this Golem reads {STATE_VERSION}; upgrade Golem"
        )
    return msgspec.convert(fields, Summary)
