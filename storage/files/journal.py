"""The store-wide journal, to which any process may append.

Beside the entries lies what was saved of their folds. It is derived, and may be lacking.
"""

import logging
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from storage.files.folds import AddressNames, Cases, Fold, Labels, Legacies, SavedFold, Watches
from storage.files.hot import Entries, Hot
from storage.types.entries import BY_KIND, Entry, GapEntry, Journalled
from storage.types.errors import DiskError
from storage.types.values import Gap

MOST_GAPS = 1000
_ENTRY, _GAP, _SAVED = b"C", b"G", b"S"
_SAVED_EVERY = 256  # entries
_LAST_SAVED = "through"

E = TypeVar("E", bound=Entry)
F = TypeVar("F", bound=Fold)

_log = logging.getLogger(__name__)


class _Stored(msgspec.Struct, frozen=True, array_like=True):
    kind: str
    time: float
    body: msgspec.Raw


class _Saved(msgspec.Struct, frozen=True, array_like=True):
    read_through: int
    changed_at: int
    state: msgspec.Raw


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
        number = self._add(msgspec.msgpack.encode(stored))
        self._save_folds(number)
        return Journalled(number, stored.kind, stored.time, entry)

    def _add(self, packed: bytes) -> int:
        with self._writable().write() as entries:
            last = entries.last(_ENTRY)
            number = int.from_bytes(last[0]) + 1 if last else 1
            entries.put(_ENTRY + number.to_bytes(8), packed)
        return number

    def _save_folds(self, through: int) -> None:
        if through - int.from_bytes(self.saved(_LAST_SAVED) or b"") < _SAVED_EVERY:
            return
        # The entries stand already, so a full disk must not make an author try again.
        with suppress(DiskError):
            for fold in (Labels(), Watches(), AddressNames(), Cases(), Legacies()):
                self.fold(fold, through=through)
                saved = _Saved(through, fold.changed_at, msgspec.Raw(fold.dump()))
                self.save(fold.name, msgspec.msgpack.encode(saved))
            self.save(_LAST_SAVED, through.to_bytes(8))

    def packed(self, numbers: Iterable[int]) -> list[bytes]:
        """Give entries as they are stored, for another copy of the journal."""
        with self._writable().read() as entries:
            return [entries.require(_ENTRY + number.to_bytes(8)) for number in numbers]

    def copy_in(self, packed: Mapping[int, bytes]) -> int | None:
        """Take another copy's entries, or else give the first number at which the two differ."""
        with self._writable().write() as entries:
            own = {number: entries.get(_ENTRY + number.to_bytes(8)) for number in packed}
            if unlike := [number for number in packed if own[number] not in (None, packed[number])]:
                return min(unlike)
            for number, value in packed.items():
                if own[number] is None:
                    entries.put(_ENTRY + number.to_bytes(8), value)
                    if isinstance(told := _decoded(number, _decode_stored(value)).entry, GapEntry):
                        _keep_gap(entries, told.gap)
        self._save_folds(max(packed, default=0))
        return None

    def reach(self, number: int) -> None:
        """Fetch the entries up to one that a shard has had, if other hosts share the journal."""

    def saved(self, name: str) -> bytes | None:
        if (hot := self._open(False)) is None:
            return None
        with hot.read() as entries:
            return entries.get(_SAVED + name.encode())

    def save(self, name: str, data: bytes) -> None:
        """Keep something that was derived from the entries, in place of its last version."""
        with self._writable().write() as entries:
            entries.put(_SAVED + name.encode(), data)

    def at(self, numbers: Iterable[int]) -> list[Entry]:
        """Give the entries with these numbers."""
        if (hot := self._open(False)) is None:
            return []
        with hot.read() as entries:
            values = ((n, entries.require(_ENTRY + n.to_bytes(8))) for n in numbers)
            return [_decoded(number, _decode_stored(value)).entry for number, value in values]

    def read(self, *shapes: type[Entry], after: int = 0) -> list[Journalled]:
        """List the entries of these types, or all of them, oldest first."""
        if (hot := self._open(False)) is None:
            return []
        found = []
        with hot.read() as entries:
            for key, value in entries.items(_ENTRY, (max(after, 0) + 1).to_bytes(8)):
                stored = _decode_stored(value)
                if not shapes or BY_KIND.get(stored.kind) in shapes:
                    found.append(_decoded(int.from_bytes(key), stored))
        return found

    def every(self, shape: type[E]) -> list[E]:
        return [each.entry for each in self.read(shape) if isinstance(each.entry, shape)]

    def fold(self, fold: F, *, through: int | None = None) -> F:
        """Give a fold the entries that it has not had, up to a number or else the newest."""
        through = self.last() if through is None else through
        fold.journal = self
        if isinstance(fold, SavedFold) and not fold.read_through:
            self._load(fold, through)
        if through > fold.read_through:
            for each in self.read(*fold.reads, after=fold.read_through):
                if each.number <= through:
                    fold.changed_at = each.number
                    fold.take(each.entry, int(each.time))
            fold.read_through = through
        return fold

    def _load(self, fold: SavedFold, through: int) -> None:
        if data := self.saved(fold.name):
            saved = msgspec.msgpack.decode(data, type=_Saved)
            if saved.changed_at <= through:
                fold.load(saved.state)
                fold.read_through = min(saved.read_through, through)
                fold.changed_at = saved.changed_at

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
        if gap.last_block is None:
            gap = msgspec.structs.replace(gap, last_block=gap.first_block)
        with self._writable().write() as entries:
            _keep_gap(entries, gap)

    def recorded_gaps(self) -> list[Gap]:
        if (hot := self._open(False)) is None:
            return []
        with hot.read() as entries:
            return [_decode_gap(value) for _, value in entries.items(_GAP)]


def last_entry(keys: Iterable[bytes]) -> int:
    """Give the newest entry's number, from all of a journal's keys."""
    return max((int.from_bytes(key[1:]) for key in keys if key[:1] == _ENTRY), default=0)


def _keep_gap(entries: Entries, gap: Gap) -> None:
    def place(each: Gap) -> tuple[object, ...]:
        cause = each.cause if each.first_block is None else None
        return each.chain_id, each.first_block, each.last_block, cause

    held = [(key, _decode_gap(value)) for key, value in entries.items(_GAP)]
    for position, (key, other) in enumerate(held):
        if place(other) == place(gap) or position <= len(held) - MOST_GAPS:
            entries.delete(_GAP + key)
    number = int.from_bytes(held[-1][0]) + 1 if held else 0
    entries.put(_GAP + number.to_bytes(8), msgspec.msgpack.encode(gap))


def _decoded(number: int, stored: _Stored) -> Journalled:
    try:
        entry = msgspec.msgpack.decode(stored.body, type=BY_KIND.get(stored.kind, Entry))
    except msgspec.ValidationError as error:
        # The journal is never edited, so a malformed entry must not stop its readers.
        _log.warning("skipped journal entry %d (%s): %s", number, stored.kind, error)
        entry = Entry()
    return Journalled(number, stored.kind, stored.time, entry)


_decode_stored = msgspec.msgpack.Decoder(_Stored).decode
_decode_gap = msgspec.msgpack.Decoder(Gap).decode
