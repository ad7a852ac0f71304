"""What stands after the journal's entries. `Journal.fold` brings one up to date."""

from collections import Counter, defaultdict
from typing import ClassVar
from unicodedata import normalize

from storage.types.entries import Entry, LabelEntry, UnlabelEntry, UnwatchEntry, WatchEntry


class Fold:
    reads: ClassVar[tuple[type[Entry], ...]]
    read_through = 0  # the number up to which the journal was read
    changed_at = 0  # the number of the last entry taken from it

    def take(self, entry: Entry, time: int = 0) -> None:
        raise NotImplementedError


class Labels(Fold):
    """The labels in force. A transaction may have several, each name once."""

    reads = LabelEntry, UnlabelEntry

    def __init__(self) -> None:
        self._given: dict[tuple[int, str], dict[str, LabelEntry]] = defaultdict(dict)
        self.times: dict[tuple[int, str, str], int] = {}  # by key, in the order given
        self._counts: Counter[str] = Counter()

    def take(self, entry: Entry, time: int = 0) -> None:
        if not isinstance(entry, self.reads):
            return
        place = entry.chain_id, entry.hash
        given = self._given[place]
        for name in [name for name in given if entry.label in (None, name)]:
            del self.times[given.pop(name).key]
            self._counts -= Counter([name])
        if isinstance(entry, LabelEntry):
            given[entry.label], self.times[entry.key] = entry, time
            self._counts[entry.label] += 1
        if not given:
            del self._given[place]

    def all(self) -> list[LabelEntry]:
        """List them oldest first."""
        return [self._given[chain_id, tx_hash][label] for chain_id, tx_hash, label in self.times]

    def of(self, chain_id: int, tx_hash: str) -> list[LabelEntry]:
        return list(self._given.get((chain_id, tx_hash), {}).values())

    def spelling(self, name: str) -> str:
        """Spell a name as the label in force that differs only in case or in letters' forms."""
        plain = {normalize("NFKC", known).lower(): known for known in reversed(self._counts)}
        return plain.get(normalize("NFKC", name).lower(), name)


class Watches(Fold):
    reads = WatchEntry, UnwatchEntry

    def __init__(self) -> None:
        # By chain and address, oldest first, each with the time when it was set.
        self.in_force: dict[tuple[int | None, str], tuple[WatchEntry, int]] = {}

    def take(self, entry: Entry, time: int = 0) -> None:
        if isinstance(entry, self.reads):
            self.in_force.pop((entry.chain_id, entry.address), None)
        if isinstance(entry, WatchEntry):
            self.in_force[entry.chain_id, entry.address] = entry, time
