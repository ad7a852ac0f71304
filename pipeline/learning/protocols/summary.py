"""The readable part of a `Protocols` checkpoint."""

from collections.abc import Mapping

import msgspec

from pipeline.core.errors import StoreError
from pipeline.learning.protocols.results import Family

STATE_VERSION = 1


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
