"""What stands after the journal's entries. `Journal.fold` brings one up to date."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import ClassVar, Protocol, cast
from unicodedata import normalize

import msgspec

from storage.types.entries import (
    CASE_NOTE_LENGTH,
    IMPORTANT,
    AddressNameEntry,
    Case,
    Entry,
    LabelEntry,
    LegacyEntry,
    UnlabelEntry,
    UnwatchEntry,
    WatchEntry,
)

LabelKey = tuple[int, str, str]  # chain, hash and name
_WatchKey = tuple[int | None, str]

MAX_CASES = 256  # of a store's own, and again of those it inherited


class Source(Protocol):
    """What a fold may ask of its journal."""

    def at(self, numbers: Iterable[int]) -> list[Entry]: ...

    def saved(self, name: str) -> bytes | None: ...

    def save(self, name: str, data: bytes) -> None: ...


class Fold:
    reads: ClassVar[tuple[type[Entry], ...]]
    read_through = 0  # the number up to which the journal was read
    changed_at = 0  # the number of the last entry taken from it
    journal: Source | None = None

    def take(self, entry: Entry, time: int = 0) -> None:
        raise NotImplementedError


class SavedFold(Fold):
    """A fold that the journal saves now and then, so that a reader takes only the later entries."""

    name: ClassVar[str]

    def dump(self) -> bytes:
        raise NotImplementedError

    def load(self, data: msgspec.Raw) -> None:
        raise NotImplementedError


class Labels(SavedFold):
    """The labels in force. A transaction may have several, each name once.

    Entries are large, so those of a saved fold are read only when they are asked for.
    """

    name = "labels"
    reads = LabelEntry, UnlabelEntry

    def __init__(self) -> None:
        self.times: dict[LabelKey, int] = {}  # in the order given
        self.numbers: dict[LabelKey, int] = {}  # of their entries
        self.muted: dict[LabelKey, None] = {}  # in the order given
        self._entries: dict[LabelKey, LabelEntry] = {}
        self._counts: Counter[str] = Counter()

    def take(self, entry: Entry, time: int = 0) -> None:
        if not isinstance(entry, self.reads):
            return
        for name in list(self._counts) if entry.label is None else [entry.label]:
            if (key := (entry.chain_id, entry.hash, name)) in self.times:
                self._drop(key)
        if isinstance(entry, LabelEntry):
            key = entry.key
            self._entries[key], self.times[key], self.numbers[key] = entry, time, self.changed_at
            self._counts[entry.label] += 1
            if entry.mute:
                self.muted[key] = None

    def _drop(self, key: LabelKey) -> None:
        for held in (self.times, self.numbers, self.muted, self._entries):
            held.pop(key, None)
        self._counts[key[2]] -= 1
        if not self._counts[key[2]]:
            del self._counts[key[2]]

    def dump(self) -> bytes:
        listed = self.times, self.times.values(), self.numbers.values(), self.muted
        return msgspec.msgpack.encode([*map(list, listed), list(self._counts.items())])

    def load(self, data: msgspec.Raw) -> None:
        shape = tuple[list[LabelKey], list[int], list[int], list[LabelKey], list[tuple[str, int]]]
        keys, times, numbers, muted, counts = msgspec.msgpack.decode(data, type=shape)
        self.times = dict(zip(keys, times, strict=True))
        self.numbers = dict(zip(keys, numbers, strict=True))
        self.muted, self._counts = dict.fromkeys(muted), Counter(dict(counts))

    def entries(self, keys: Sequence[LabelKey]) -> list[LabelEntry]:
        if (unread := [key for key in keys if key not in self._entries]) and self.journal:
            read = cast(list[LabelEntry], self.journal.at(self.numbers[key] for key in unread))
            self._entries.update(zip(unread, read, strict=True))
        return [self._entries[key] for key in keys]

    def all(self) -> list[LabelEntry]:
        """List them oldest first."""
        return self.entries(list(self.times))

    def of(self, chain_id: int, tx_hash: str) -> list[LabelEntry]:
        keys = [key for name in self._counts if (key := (chain_id, tx_hash, name)) in self.times]
        return self.entries(sorted(keys, key=self.numbers.__getitem__))

    def names(self) -> set[str]:
        return set(self._counts)

    def spelling(self, name: str) -> str:
        """Spell a name as the label in force that differs only in case or in letters' forms."""
        plain = {normalize("NFKC", known).lower(): known for known in reversed(self._counts)}
        return plain.get(normalize("NFKC", name).lower(), name)


class _Ancestor(msgspec.Struct):
    store_id: str
    cases: list[Case] = []


class Cases(SavedFold):
    """The newest cases, oldest first: the inherited ones, and those that labels made."""

    name = "cases"
    reads = LabelEntry, UnlabelEntry, LegacyEntry

    def __init__(self) -> None:
        self.own: dict[tuple[int, str], Case] = {}  # by chain and hash
        self._inherited: list[tuple[str, Case]] = []  # each with its store's id

    def take(self, entry: Entry, time: int = 0) -> None:
        if isinstance(entry, LegacyEntry):
            for old in reversed(msgspec.convert(entry.generations, list[_Ancestor])):
                others = [held for held in self._inherited if held[0] != old.store_id]
                self._inherited = [*others, *((old.store_id, c) for c in old.cases)][-MAX_CASES:]
        elif isinstance(entry, LabelEntry) and entry.rare is not None:
            note = " ".join((entry.note or "").split())
            if len(note) > CASE_NOTE_LENGTH:
                note = note[: CASE_NOTE_LENGTH - 1] + "…"
            signals = {name: strength for name, strength in entry.signals.items() if strength}
            case = Case(entry.hash, note, entry.features, entry.rare, signals)
            self.own[entry.chain_id, entry.hash] = case
            if len(self.own) > MAX_CASES:
                del self.own[next(iter(self.own))]
        elif isinstance(entry, LabelEntry | UnlabelEntry) and entry.label in (None, IMPORTANT):
            self.own.pop((entry.chain_id, entry.hash), None)

    def all(self) -> list[Case]:
        return [*(case for _, case in self._inherited), *self.own.values()]

    def dump(self) -> bytes:
        return msgspec.msgpack.encode([list(self.own.items()), self._inherited])

    def load(self, data: msgspec.Raw) -> None:
        shape = tuple[list[tuple[tuple[int, str], Case]], list[tuple[str, Case]]]
        own, self._inherited = msgspec.msgpack.decode(data, type=shape)
        self.own = dict(own)


class Watches(SavedFold):
    name = "watches"
    reads = WatchEntry, UnwatchEntry

    def __init__(self) -> None:
        # By chain and address, oldest first, each with the time when it was set.
        self.in_force: dict[_WatchKey, tuple[WatchEntry, int]] = {}

    def take(self, entry: Entry, time: int = 0) -> None:
        if isinstance(entry, self.reads):
            self.in_force.pop((entry.chain_id, entry.address), None)
        if isinstance(entry, WatchEntry):
            self.in_force[entry.chain_id, entry.address] = entry, time

    def dump(self) -> bytes:
        return msgspec.msgpack.encode(list(self.in_force.items()))

    def load(self, data: msgspec.Raw) -> None:
        shape = list[tuple[_WatchKey, tuple[WatchEntry, int]]]
        self.in_force = dict(msgspec.msgpack.decode(data, type=shape))


class AddressNames(SavedFold):
    name = "address_names"
    reads = (AddressNameEntry,)

    def __init__(self) -> None:
        self.in_force: dict[tuple[int | None, str], str] = {}  # by chain and address, oldest first

    def take(self, entry: Entry, time: int = 0) -> None:
        if isinstance(entry, AddressNameEntry):
            self.in_force.pop((entry.chain_id, entry.address), None)
            if entry.name is not None:
                self.in_force[entry.chain_id, entry.address] = entry.name

    def dump(self) -> bytes:
        return msgspec.msgpack.encode(list(self.in_force.items()))

    def load(self, data: msgspec.Raw) -> None:
        self.in_force = dict(msgspec.msgpack.decode(data, type=list[tuple[_WatchKey, str]]))


class Legacies(SavedFold):
    """Where the few legacies lie among the entries."""

    name = "legacies"
    reads = (LegacyEntry,)

    def __init__(self) -> None:
        self._numbers: list[int] = []

    def take(self, entry: Entry, time: int = 0) -> None:
        if isinstance(entry, LegacyEntry):
            self._numbers.append(self.changed_at)

    def dump(self) -> bytes:
        return msgspec.msgpack.encode(self._numbers)

    def load(self, data: msgspec.Raw) -> None:
        self._numbers = msgspec.msgpack.decode(data, type=list[int])

    def all(self) -> list[LegacyEntry]:
        return cast(list[LegacyEntry], self.journal.at(self._numbers) if self.journal else [])
