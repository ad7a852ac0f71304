"""How far a shard has read the journal. It is kept in the shard's checkpoint.

The entries' places among the rows are also kept beside the journal, to outlive the checkpoint.
"""

from collections.abc import Mapping

import msgspec

from storage import DamageError, Store
from storage.read.layout import JOURNAL_FILE
from storage.types.entries import LOST, Journalled

KEY = "journal"
_KEPT_PLACES = 10_000
_KEPT_FAILURES = 16

Places = list[tuple[int, int]]


class JournalProgress(msgspec.Struct):
    applied: int = 0  # the last entry's number
    # For replay: entries up to a number were applied just before the row with this seq.
    places: Places = []
    # Why a request to compact or prune was given up, for the command that waits for it.
    failures: list[tuple[int, str]] = []
    blanks: int = 0  # how many of the entries were lost already when it had them

    @classmethod
    def of(cls, checkpoint: Mapping[str, bytes]) -> "JournalProgress":
        return msgspec.json.decode(checkpoint[KEY], type=cls) if KEY in checkpoint else cls()

    def advance(self, entry: Journalled, seq: int) -> None:
        if self.places and self.places[-1][1] == seq:
            self.places.pop()
        self.applied = entry.number
        self.blanks += entry.kind == LOST
        self.places = [*self.places[1 - _KEPT_PLACES :], (entry.number, seq)]

    def give_up(self, number: int, cause: str) -> None:
        self.failures = [*self.failures[1 - _KEPT_FAILURES :], (number, cause)]

    def snapshot(self) -> dict[str, bytes]:
        return {KEY: msgspec.json.encode(self)}


def keep_places(store: Store, shard: int, places: Places) -> None:
    if places != kept_places(store, shard):
        store.journal.save(f"places/{shard}", msgspec.msgpack.encode(places))


def kept_places(store: Store, shard: int) -> Places:
    data = store.journal.saved(f"places/{shard}")
    return msgspec.msgpack.decode(data, type=Places) if data else []


def require_no_lost_lesson(store: Store, shard: int) -> None:
    """A lost watch or mute would go on acting, though nobody could list it or take it back."""
    progress = JournalProgress.of(store.checkpoint(shard, KEY))
    lost = (each.number for each in store.journal.read() if each.kind == LOST)
    if sum(number <= progress.applied for number in lost) > progress.blanks:
        problem = "it has learned from entries that the journal has lost"
        raise DamageError(store.shard_path(shard) / "state", problem)


def entries_applied(store: Store, shard: int) -> int:
    """Give the last entry that a shard has had, or 0 if damage hides it."""
    try:
        return JournalProgress.of(store.checkpoint(shard, KEY)).applied
    except DamageError:
        return 0


def require_whole_journal(store: Store) -> None:
    """A shard that is ahead would pass over the next entries. A plain copy can leave one so."""
    applied = max(entries_applied(store, shard) for shard in range(store.shards))
    store.journal.reach(applied)
    if applied > (last := store.journal.last()):
        problem = f"a shard is ahead of it: it has had entry {applied}, and the last is {last}"
        raise DamageError(store.path / JOURNAL_FILE, problem)


def by_chain(checkpoint: Mapping[str, bytes]) -> dict[int, dict[str, dict[str, bytes]]]:
    """Unfold the keys `<chain>/<learner>/<key>`."""
    chains: dict[int, dict[str, dict[str, bytes]]] = {}
    for name, value in checkpoint.items():
        if name != KEY:
            chain_id, learner, key = name.split("/", 2)
            chains.setdefault(int(chain_id), {}).setdefault(learner, {})[key] = value
    return chains
