import random

import msgspec
import pytest

from storage.files import journal
from storage.files.folds import Labels, Legacies, Watches
from storage.types import entries
from storage.types.entries import (
    CompactEntry,
    Entry,
    LabelEntry,
    LegacyEntry,
    UnlabelEntry,
    UnwatchEntry,
    WatchEntry,
)
from tests.storage.rig import open_store

STORED_FIELDS = {
    "label": "chain_id hash label note mute author features contracts score signals stakes "
    "from_address to_address outcome rare",
    "unlabel": "chain_id hash label",
    "feedback": "chain_id hash important features signals",
    "watch": "chain_id address note",
    "unwatch": "chain_id address",
    "compact": "",
    "prune": "keep_seconds",
    "regime_name": "name states",
    "outcome": "strategy regime outcome",
    "verdict": "case voter position confidence",
    "settlement": "case outcome",
    "legacy": "generations",
}


class Addressless(Entry, frozen=True):
    kind = "watch"
    chain_id: int


class FromALaterGolem(Entry, frozen=True):
    kind = "unheard of"
    chain_id: int


def test_the_kinds_and_their_fields_are_those_that_stores_hold():
    fields = {kind: " ".join(shape.__struct_fields__) for kind, shape in entries.BY_KIND.items()}
    assert STORED_FIELDS.items() <= fields.items()


def test_the_journal_keeps_order_and_values(store):
    label = LabelEntry(1, "0xa", "bot", note="é\n\0", features=[2**64 - 1])
    first, second = store.journal.append(label), store.journal.append(CompactEntry())
    assert (first.number, first.entry, store.journal.last()) == (1, label, 2)
    assert open_store(store.path).journal.read() == [first, second]
    assert store.journal.read(after=1) == store.journal.read(CompactEntry) == [second]


def test_an_entry_that_would_not_read_back_is_not_stored(store):
    with pytest.raises(msgspec.ValidationError, match="mute"):
        store.journal.append(LabelEntry(1, "0xa", "bot", mute="yes"))
    assert store.journal.last() == 0


def test_an_unreadable_entry_keeps_its_number_and_changes_nothing(store, caplog):
    for entry in (Addressless(1), FromALaterGolem(1), watch := WatchEntry(1, "0xa")):
        store.journal.append(entry)
    assert [each.entry for each in store.journal.read()] == [Entry(), Entry(), watch]
    assert "skipped journal entry 1 (watch)" in caplog.text
    assert store.journal.every(WatchEntry) == [watch]
    assert list(store.journal.fold(Watches()).in_force) == [(1, "0xa")]


def test_a_fold_stops_at_a_number_and_goes_on_from_there(store):
    bot, theft = LabelEntry(1, "0xa", "Bot"), LabelEntry(1, "0xb", "theft")
    again = LabelEntry(1, "0xa", "Bot", mute=True)
    watches = WatchEntry(None, "0xc"), WatchEntry(1, "0xc"), UnwatchEntry(None, "0xc")
    for entry in (bot, theft, again, UnlabelEntry(1, "0xa"), *watches):
        store.journal.append(entry)
    labels = Labels()
    assert store.journal.fold(labels, through=2).all() == [bot, theft]
    assert store.journal.fold(labels, through=3).all() == [theft, again]
    assert labels.spelling("BOT") == "Bot"
    assert store.journal.fold(labels).all() == [theft]
    assert (labels.spelling("BOT"), labels.changed_at) == ("BOT", 4)
    assert list(store.journal.fold(Watches()).in_force) == [(1, "0xc")]


def test_a_saved_fold_gives_what_the_entries_do(store, monkeypatch):
    pick, given = random.Random(1).choice, []
    monkeypatch.setattr(journal, "_SAVED_EVERY", 16)
    for _ in range(75):
        place, name = (1, pick("abcd")), pick("xyz")
        label = LabelEntry(*place, name, mute=pick([True, False]))
        others = UnlabelEntry(*place, pick([name, None])), WatchEntry(*place), UnwatchEntry(*place)
        legacy = LegacyEntry([{"store_id": name}])
        given.append(store.journal.append(pick([label, label, *others, legacy])).entry)
    for through in (10, 63, 64, 75):
        labels, watches = Labels(), Watches()
        for entry in given[:through]:
            labels.take(entry)
            watches.take(entry)
        folded = store.journal.fold(Labels(), through=through)
        assert (folded.all(), list(folded.muted)) == (labels.all(), list(labels.muted))
        assert folded.of(1, "a") == [one for one in labels.all() if one.hash == "a"]
        assert [*store.journal.fold(Watches(), through=through).in_force] == [*watches.in_force]
        legacies = [entry for entry in given[:through] if isinstance(entry, LegacyEntry)]
        assert store.journal.fold(Legacies(), through=through).all() == legacies
    taken = []
    monkeypatch.setattr(Labels, "take", lambda _, entry, time: taken.append(entry))
    store.journal.fold(Labels())
    assert taken == [entry for entry in given[64:] if isinstance(entry, Labels.reads)]
