"""The store-wide journal, to which any process may append."""

import logging
import time
from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from storage.files.folds import Fold, Labels
from storage.files.hot import Hot
from storage.types.entries import BY_KIND, Entry, Journalled
from storage.types.values import Gap

MOST_GAPS = 1000
_ENTRY, _GAP = b"C", b"G"

E = TypeVar("E", bound=Entry)
F = TypeVar("F", bound=Fold)

_log = logging.getLogger(__name__)


class _Stored(msgspec.Struct, frozen=True, array_like=True):
    kind: str
    time: float
    body: msgspec.Raw


class Journal:
    def __init__(self, open_file: Callable[[bool], Hot | None]) -> None:
        """`open_file(create)` gives the file, or None if there is no store and none is made."""
        self._open = open_file

    def _writable(self) -> Hot:
        hot = self._open(True)
        if hot is None:
            raise RuntimeError("the store was not created")
        return hot

    def append(self, entry: Entry) -> Journalled:
        """Add an entry durably. One that would not read back raises `msgspec.ValidationError`."""
        stored = _Stored(entry.kind, time.time(), msgspec.Raw(msgspec.msgpack.encode(entry)))
        entry = msgspec.msgpack.decode(stored.body, type=type(entry))
        with self._writable().write() as entries:
            last = entries.last(_ENTRY)
            number = int.from_bytes(last[0]) + 1 if last else 1
            entries.put(_ENTRY + number.to_bytes(8), msgspec.msgpack.encode(stored))
        return Journalled(number, stored.kind, stored.time, entry)

    def read(self, *shapes: type[Entry], after: int = 0) -> list[Journalled]:
        """List the entries of these types, or all of them, oldest first."""
        if (hot := self._open(False)) is None:
            return []
        found = []
        with hot.read() as entries:
            for key, value in entries.items(_ENTRY, (max(after, 0) + 1).to_bytes(8)):
                stored = msgspec.msgpack.decode(value, type=_Stored)
                if not shapes or BY_KIND.get(stored.kind) in shapes:
                    found.append(_decoded(int.from_bytes(key), stored))
        return found

    def every(self, shape: type[E]) -> list[E]:
        return [each.entry for each in self.read(shape) if isinstance(each.entry, shape)]

    def fold(self, fold: F, *, through: int | None = None) -> F:
        """Give a fold the entries that it has not had, up to a number or else the newest."""
        through = self.last() if through is None else through
        if through > fold.read_through:
            for each in self.read(*fold.reads, after=fold.read_through):
                if each.number <= through:
                    fold.take(each.entry, int(each.time))
                    fold.changed_at = each.number
            fold.read_through = through
        return fold

    def last(self) -> int:
        """Give the newest entry's number, or 0."""
        if (hot := self._open(False)) is None:
            return 0
        with hot.read() as entries:
            last = entries.last(_ENTRY)
        return int.from_bytes(last[0]) if last else 0

    def labels(self) -> list[dict[str, Any]]:
        """List the labels in force, oldest first, as rows: each entry's fields and `time`."""
        labels = self.fold(Labels())
        return [
            msgspec.structs.asdict(one) | {"time": labels.times[one.key]} for one in labels.all()
        ]

    def record_gap(self, gap: Gap) -> None:
        """Keep a gap's cause; a later cause for the same heights replaces it."""

        def place(each: Gap) -> tuple[object, ...]:
            cause = each.cause if each.first_block is None else None
            return each.chain_id, each.first_block, each.last_block, cause

        if gap.last_block is None:
            gap = msgspec.structs.replace(gap, last_block=gap.first_block)
        with self._writable().write() as entries:
            held = [(key, _decode_gap(value)) for key, value in entries.items(_GAP)]
            for position, (key, other) in enumerate(held):
                if place(other) == place(gap) or position <= len(held) - MOST_GAPS:
                    entries.delete(_GAP + key)
            number = int.from_bytes(held[-1][0]) + 1 if held else 0
            entries.put(_GAP + number.to_bytes(8), msgspec.msgpack.encode(gap))

    def recorded_gaps(self) -> list[Gap]:
        if (hot := self._open(False)) is None:
            return []
        with hot.read() as entries:
            return [_decode_gap(value) for _, value in entries.items(_GAP)]


def _decoded(number: int, stored: _Stored) -> Journalled:
    try:
        entry = msgspec.msgpack.decode(stored.body, type=BY_KIND.get(stored.kind, Entry))
    except msgspec.ValidationError as error:
        # The journal is never edited, so a malformed entry must not stop its readers.
        _log.warning("skipped journal entry %d (%s): %s", number, stored.kind, error)
        entry = Entry()
    return Journalled(number, stored.kind, stored.time, entry)


_decode_gap = msgspec.msgpack.Decoder(Gap).decode
