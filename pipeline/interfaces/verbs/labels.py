"""Teaching: labels, mutes, categories and watches, and the families that Golem learned itself."""

import os
from collections.abc import Iterable
from pathlib import Path

import msgspec

from pipeline.core.errors import NotFoundError, UsageError
from pipeline.evm.names import Names
from pipeline.evm.transaction import checked_hex, find_all, find_each, only, sample
from pipeline.interfaces.verbs.access import Access
from pipeline.learning.labels import teacher
from pipeline.learning.labels.likeness import Behaviours
from pipeline.learning.labels.results import Classification, Label, LabelImport, Watch
from pipeline.learning.labels.stakes import stakes_of
from pipeline.learning.protocols.summary import Family, read_summary
from pipeline.learning.triage.weights import MAX_WATCHES
from pipeline.query.queue.reader import Reader
from storage.files.folds import Labels, Watches
from storage.types.entries import Entry, UnwatchEntry, WatchEntry


def label(
    access: Access,
    tx_hash: str,
    name: str,
    *,
    note: str | None = None,
    mute: bool = False,
    author: str | None = None,
    chain_id: int | None = None,
) -> Label:
    """Label a stored transaction. With `mute`, its look-alikes leave the queue.

    "important" and "boring" are verdicts: they move the signals' weights. Giving a label again
    keeps its note, unless there is a new one; an empty note clears it.
    """
    from pipeline.learning.labels.categories import describe_labels

    request = teacher.Request(tx_hash, teacher.label_name(name), note, mute, chain_id, author)
    (stored,) = find_each(access.store, [tx_hash], chain_id)
    reader = Reader(access.store, access.config)
    access.append(reader.entries_for(request, stored))
    in_force = access.store.journal.fold(reader.labels)
    given = in_force.of(stored.row["chain_id"], stored.row["hash"])
    name = in_force.spelling(request.name)
    return describe_labels(in_force, [one for one in given if one.label == name], save=True)[0]


def label_file(
    access: Access,
    path: str | os.PathLike[str],
    *,
    mute: bool = False,
    author: str | None = None,
    chain_id: int | None = None,
) -> LabelImport:
    """Label from a CSV with the columns hash and label, and perhaps note, mute and chain_id.

    If any row is malformed, nothing is labelled.
    """
    requests = teacher.read_requests(Path(path), mute=mute, chain_id=chain_id, author=author)
    found = find_all(access.store, (request.hash for request in requests), None)
    reader = Reader(access.store, access.config)
    entries: list[Entry] = []
    added, missing = 0, []
    for request in requests:
        copies = found.get(request.hash, [])
        copies = [copy for copy in copies if request.chain_id in (None, copy.row["chain_id"])]
        if not copies:
            missing.append(request.hash)
        elif new := reader.entries_for(request, only(copies)):
            for entry in new:
                reader.labels.take(entry)
            entries += new
            added += 1
    if entries:
        access.append(entries)
        _save_categories(access)
    unchanged = len(requests) - added - len(missing)
    return LabelImport(added=added, unchanged=unchanged, missing=missing)


def labels(access: Access, name: str | None = None, *, chain_id: int | None = None) -> list[Label]:
    """List the labels in force, newest first."""
    return _labels(access, name, chain_id, None)


def _labels(
    access: Access, name: str | None, chain_id: int | None, tx_hash: str | None
) -> list[Label]:
    from pipeline.learning.labels.categories import describe_labels

    in_force = access.store.journal.fold(Labels())
    name = name and in_force.spelling(teacher.label_name(name))
    chosen = [
        key
        for key in reversed(in_force.times)
        if chain_id in (None, key[0]) and tx_hash in (None, key[1]) and name in (None, key[2])
    ]
    return describe_labels(in_force, in_force.entries(chosen))


def _save_categories(access: Access) -> None:
    from pipeline.learning.labels.categories import describe_labels

    describe_labels(access.store.journal.fold(Labels()), [], save=True)


def unlabel(
    access: Access, tx_hash: str, name: str | None = None, *, chain_id: int | None = None
) -> list[Label]:
    """Take back a transaction's label, or all of them, mutes and weights included.

    Returns those taken.
    """
    tx_hash = checked_hex(tx_hash, "transaction hash", 64)
    taken = _labels(access, name, chain_id, tx_hash)
    if not taken:
        raise NotFoundError(f"{tx_hash} has no label{f' {name!r}' if name else ''}")
    undoing = (teacher.entries_to_undo(old.chain_id, old.hash, old.label) for old in taken)
    access.append([entry for entries in undoing for entry in entries])
    _save_categories(access)
    return taken


def mutes_of(access: Access, tx_hash: str, *, chain_id: int | None = None) -> list[Label]:
    """List the muted examples that cover a transaction. Each of them keeps it out of the queue."""
    from pipeline.learning.labels.categories import describe_labels

    (stored,) = find_each(access.store, [tx_hash], chain_id)
    reader = Reader(access.store, access.config)
    row = reader.as_read(stored).row
    examples = reader.muted.get(row["chain_id"])
    if examples is None:
        return []
    behaviour = Behaviours.from_lists([row["features"]], [row["from_address"]], [row["to_address"]])
    covering = examples.covering(behaviour, stakes_of(row.get, reader.watch_points)[0])
    return describe_labels(reader.labels, covering)


def classify(
    access: Access, hashes: str | Iterable[str], *, chain_id: int | None = None
) -> list[Classification]:
    """Say which labelled category each transaction belongs to; None when unsure."""
    from pipeline.learning.labels.categories import Classifier

    asked = find_each(access.store, [hashes] if isinstance(hashes, str) else hashes, chain_id)
    names = Names(access.config)
    everyday = (teacher.label_entry(row, names) for row in sample(access.store))
    classifier = Classifier(access.store.journal.fold(Labels()).all(), everyday)
    return [classifier.classify(teacher.label_entry(stored, names)) for stored in asked]


def watch(
    access: Access, address: str, *, chain_id: int | None = None, note: str | None = None
) -> Watch:
    """Raise every transaction that touches an address, those stored already too."""
    address = checked_hex(address, "address", 40)
    teacher.check_note(note)
    others = access.store.journal.fold(Watches()).in_force.keys() - {(chain_id, address)}
    if len(others) >= MAX_WATCHES:
        raise UsageError(f"at most {MAX_WATCHES:,} addresses can be watched; remove one first")
    (given,) = access.append([WatchEntry(chain_id, address, note)])
    return Watch(address=address, chain_id=chain_id, note=note, time=int(given.time))


def unwatch(access: Access, address: str, *, chain_id: int | None = None) -> list[Watch]:
    """End an address's watch on one chain, or all its watches. Returns those ended."""
    address = checked_hex(address, "address", 40)
    ended = [w for w in watches(access) if w.address == address and chain_id in (None, w.chain_id)]
    if not ended:
        where = "" if chain_id is None else f" for chain {chain_id} alone"
        raise NotFoundError(f"{address} has no watch{where}")
    access.append([UnwatchEntry(w.chain_id, address) for w in ended])
    return ended


def watches(access: Access) -> list[Watch]:
    """List the watches in force, oldest first."""
    in_force = access.store.journal.fold(Watches()).in_force.values()
    return [Watch(**msgspec.structs.asdict(entry), time=time) for entry, time in in_force]


def families(access: Access, *, chain_id: int | None = None) -> list[Family]:
    """List the learned protocol families, the largest first."""
    states = access.learned("protocols")
    chains = [chain for chain in states if chain_id in (None, chain)]
    found = [family for chain in chains for family in read_summary(states[chain]).families]
    return sorted(found, key=lambda f: (-f.contracts - f.provisional, f.chain_id, f.name))
