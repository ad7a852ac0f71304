"""The labels that a settled case gives its transaction."""

from pipeline.core.errors import UsageError
from pipeline.evm.transaction import checked_hex, find_all
from pipeline.learning.labels import teacher
from pipeline.learning.labels.authors import CONSENSUS, is_model
from pipeline.query.queue.reader import Reader
from storage import Store
from storage.types.entries import BORING, IMPORTANT, VERDICTS, Entry

_VERDICT_OF = {
    **dict.fromkeys(
        ("exploit", "attack", "hack", "theft", "scam", "phishing", "rug pull", "malicious"),
        IMPORTANT,
    ),
    **dict.fromkeys(("benign", "harmless", "ordinary", "safe", "false positive"), BORING),
}


def hash_in(case: str) -> str | None:
    try:
        return checked_hex(case, "transaction hash", 64)
    except UsageError:
        return None


def labels_of(outcome: str, important: bool | None) -> list[str]:
    """The outcome as a category, and the verdict that is given or that the word implies.

    >>> labels_of("exploit", None), labels_of("rescue", None), labels_of("boring", True)
    (['exploit', 'important'], ['rescue'], ['important'])
    """
    name = teacher.label_name(outcome[: teacher.MAX_NAME_LENGTH])
    implied = name if name in VERDICTS else _VERDICT_OF.get(name)
    verdict = implied if important is None else IMPORTANT if important else BORING
    return [label for label in (None if name in VERDICTS else name, verdict) if label]


def entries_to_teach(store: Store, reader: Reader, case: str, labels: list[str]) -> list[Entry]:
    """List what puts these labels in the place of an earlier settlement's."""
    tx_hash = hash_in(case)
    if tx_hash is None:
        return []
    entries: list[Entry] = []

    def add(new: list[Entry]) -> None:
        entries.extend(new)
        for entry in new:
            reader.labels.take(entry)

    wanted = [reader.labels.spelling(label) for label in labels]
    for stored in find_all(store, [tx_hash], None).get(tx_hash, []):
        chain_id = stored.row["chain_id"]
        given = {old.label: old.author for old in reader.labels.of(chain_id, tx_hash)}
        for label, author in given.items():
            if author == CONSENSUS and label not in wanted:
                add(teacher.entries_to_undo(chain_id, tx_hash, label))
        # A person's label that agrees stays theirs, with its note and its mute.
        for label in (name for name in wanted if name not in given or is_model(given[name])):
            request = teacher.Request(tx_hash, label, author=CONSENSUS)
            add(reader.entries_for(request, stored))
    return entries
