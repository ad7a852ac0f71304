"""A shard's whole durable state as one value, which is what a backup or an upload copies.

The value is the shard's hot entries: the head and the catalog, which name every other file, and
the heights, tokens, alerts, outbox and waiting traces. A commit's `Changes` lead from one value
to the next. The look-alike index and `views.sql` are left out, since the rows give them.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from storage.files.checked import Checksum
from storage.files.hot import Changes, Hot
from storage.files.manifest import HEAD, Head, decode
from storage.files.source import Source
from storage.read.shard import Shard, Snapshot


class Manifest(msgspec.Struct):
    entries: dict[bytes, bytes]

    @property
    def head(self) -> Head:
        return decode(self.entries[HEAD], Head)

    def apply(self, changes: Changes) -> None:
        for key, value in changes.items():
            if value is None:
                self.entries.pop(key, None)
            else:
                self.entries[key] = value

    def restore(self, path: Path) -> None:
        """Write a new hot file. With the listed files in place, that makes the shard."""
        with Hot(path, create=True).write() as entries:
            for key, value in self.entries.items():
                entries.put(key, value)


class Listed(NamedTuple):
    """The first `size` bytes of a file, which never change."""

    name: Path  # below the store's folder
    size: int
    checksum: Checksum | None  # None for a warm log, whose frames carry their own
    source: Source


def export(shard: Shard) -> tuple[Manifest, list[Listed]]:
    """Give the state as of one commit, and its files, which stay readable while writers go on."""
    while True:
        shard.held_snapshot()  # the slow part, so that the next one is quick
        with shard.hot.read() as entries:
            snapshot = shard.snapshot_of(entries)
            snapshot.hold_all()
            if not shard.overtaken(snapshot):
                return Manifest(dict(entries.contents())), list(listed_files(snapshot))


def listed_files(snapshot: Snapshot) -> Iterator[Listed]:
    root = snapshot.shard.cold.parent
    for file in snapshot.checked_files():
        yield Listed(file.path.relative_to(root), file.checksum.size, file.checksum, file.source)
    for segment in snapshot.head.segments:
        warm = snapshot.warm[segment.number]
        yield Listed(warm.path.relative_to(root), segment.end, None, warm.source)
