"""The readable part of a `Protocols` checkpoint."""

from collections.abc import Mapping

import msgspec

from pipeline.core.errors import StoreError

STATE_VERSION = 1


class Family(msgspec.Struct, frozen=True, kw_only=True):
    """Protocols and contracts whose transactions look alike."""

    name: str
    chain_id: int
    members: list[str]  # those with a prototype of their own, the most typical first
    provisional: int  # unknown contracts that one transaction placed here
    transactions: int  # stored under the family's name since it formed
    cohesion: float  # the members' mean cosine with the family
    nearest: str | None  # the family most like this one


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
