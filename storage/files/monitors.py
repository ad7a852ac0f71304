"""What monitors keep in the hot tier: values that only they can read, under keys of their own."""

from collections.abc import Mapping

from storage.files.hot import Entries

_PREFIX = b"M"


def read_monitor_state(entries: Entries, prefix: bytes) -> dict[bytes, bytes]:
    return {prefix + rest: value for rest, value in entries.items(_PREFIX + prefix)}


def change_monitor_state(entries: Entries, changes: Mapping[bytes, bytes | None]) -> None:
    for key, value in changes.items():
        if value is not None:
            entries.put(_PREFIX + key, value)
        elif entries.get(_PREFIX + key) is not None:
            entries.delete(_PREFIX + key)
