"""Turns what a user asks into journal entries that need no look-up when they are applied."""

import unicodedata
from dataclasses import dataclass
from pathlib import Path

import msgspec

from pipeline.core.errors import InputError, UsageError
from pipeline.core.sheets import Row, read_table
from pipeline.evm.names import Names
from pipeline.evm.transaction import Transaction, checked_hex
from pipeline.learning.labels.outcomes import outcome_of
from pipeline.learning.labels.stakes import MARGINS, stakes_of
from pipeline.learning.triage.weights import SIGNAL_PREFIX
from storage.files.folds import Labels
from storage.types.entries import (
    BORING,
    IMPORTANT,
    VERDICTS,
    Entry,
    FeedbackEntry,
    LabelEntry,
    UnlabelEntry,
)

MAX_NAME_LENGTH = 80
MAX_NOTE_LENGTH = 4000

_COLUMNS = {
    "hash": ("tx_hash", "transaction_hash", "txn_hash", "txid", "tx", "transaction"),
    "label": ("category", "class", "tag", "name"),
    "note": ("notes", "comment"),
    "mute": ("muted",),
    "chain_id": ("chain",),
}
_YES, _NO = ("true", "yes", "y", "1", "x", "t"), ("false", "no", "n", "0", "f")


@dataclass(frozen=True)
class Request:
    """One label to give."""

    hash: str
    name: str
    note: str | None = None
    mute: bool = False
    chain_id: int | None = None
    author: str | None = None

    def __post_init__(self) -> None:
        _check_text(self.name, "label", MAX_NAME_LENGTH)
        _check_text(self.author or "", "author", MAX_NAME_LENGTH)
        check_note(self.note)
        if not self.name:
            raise UsageError("a label needs a name")
        if self.name == IMPORTANT and self.mute:
            raise UsageError("a transaction cannot be both important and muted")


def label_name(text: str) -> str:
    """Tidy the spaces in a label's name. The two verdicts are known in any case."""
    name = " ".join(text.split())
    verdict = unicodedata.normalize("NFKC", name).lower()
    return verdict if verdict in VERDICTS else name


def check_note(note: str | None) -> None:
    _check_text(note or "", "note", MAX_NOTE_LENGTH)


def _check_text(text: str, what: str, longest: int) -> None:
    if len(text) > longest:
        raise UsageError(f"the {what} has {len(text):,} characters; at most {longest:,} are kept")
    if text.encode(errors="replace").decode() != text:
        raise UsageError(f"the {what} is not valid Unicode")


def read_requests(
    path: Path, *, mute: bool, chain_id: int | None, author: str | None
) -> list[Request]:
    """Read a whole CSV of labels. `mute` and `chain_id` stand in for empty cells."""
    requests = []
    for row in read_table(path, _COLUMNS, ("hash", "label")):
        try:
            tx_hash = checked_hex(row.text("hash").lstrip("'"), "transaction hash", 64)
            name, note = label_name(row.text("label")), row.cells.get("note") or None
            chain = chain_id if row.chain_id() is None else row.chain_id()
            requests.append(Request(tx_hash, name, note, _muted(row, mute), chain, author))
        except UsageError as error:
            raise row.error(str(error)) from None
    if not requests:
        raise InputError(f"{path} has a header and no labels")
    return requests


def _muted(row: Row, default: bool) -> bool:
    cell = row.cells.get("mute", "").lower()
    if cell and cell not in _YES + _NO:
        raise row.error(f"mute must be yes or no, not {cell!r:.80}")
    return cell in _YES if cell else default


def label_entry(stored: Transaction, names: Names, label: str = "") -> LabelEntry:
    row = stored.row
    return LabelEntry(
        chain_id=row["chain_id"],
        hash=row["hash"],
        label=label,
        features=row["features"],
        contracts=row["contracts"],
        score=row["score"],
        # NaN, an extension's "no opinion", is not equal to itself.
        signals={k: v for k, v in row.items() if k.startswith(SIGNAL_PREFIX) and v == (v or 0)},
        from_address=row["from_address"],
        to_address=row["to_address"],
        outcome=outcome_of(stored, names.chain(row["chain_id"])),
    )


def entries_for(
    request: Request,
    stored: Transaction,
    labels: Labels,
    names: Names,
    watch_points: float,
    rare: list[int] | None = None,
) -> list[Entry]:
    """List what to journal: nothing if the label stands already, and a verdict's feedback once.

    With `rare`, the label makes a case of its transaction.
    """
    new = msgspec.structs.replace(
        label_entry(stored, names, labels.spelling(request.name)),
        note=request.note or None,
        mute=request.mute,
        author=request.author,
        rare=rare,
        stakes=dict(zip(MARGINS, stakes_of(stored.row.get, watch_points)[0].tolist(), strict=True)),
    )
    given = {old.label: old for old in labels.of(new.chain_id, new.hash)}
    old = given.get(new.label)
    if old and request.note is None:
        new = msgspec.structs.replace(new, note=old.note)
    same = old and (old.note, old.mute, old.author) == (new.note, new.mute, new.author)
    if old and same and (old.rare is None) == (rare is None):
        return []
    entries: list[Entry] = [new]
    if new.label in VERDICTS and not old:
        important = new.label == IMPORTANT
        if (opposite := BORING if important else IMPORTANT) in given:
            entries.insert(0, UnlabelEntry(new.chain_id, new.hash, opposite))
        entries.append(FeedbackEntry(new.chain_id, new.hash, important, new.features, new.signals))
    return entries


def entries_to_undo(chain_id: int, tx_hash: str, label: str) -> list[Entry]:
    """List what to journal to take a label back. Feedback with no signals withdraws a verdict's."""
    entries: list[Entry] = [UnlabelEntry(chain_id, tx_hash, label)]
    if label in VERDICTS:
        entries.append(FeedbackEntry(chain_id, tx_hash, label == IMPORTANT, [], {}))
    return entries
