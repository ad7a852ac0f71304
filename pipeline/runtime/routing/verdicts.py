"""A verdict goes back into the store as a person's would: labels, and feedback for Hedge."""

from pipeline.core.config import GolemConfig
from pipeline.core.messages import Verdict
from pipeline.evm.names import Names
from pipeline.evm.transaction import Transaction
from pipeline.learning.labels import teacher
from pipeline.learning.labels.authors import is_model
from pipeline.learning.triage.weights import watch_points_of
from storage import Store
from storage.files.folds import Labels
from storage.types.entries import BORING, IMPORTANT


class VerdictWriter:
    def __init__(self, store: Store, config: GolemConfig) -> None:
        self._journal = store.journal
        self._names, self._watch_points = Names(config), watch_points_of(config)
        self._labels = Labels()

    def write(self, verdict: Verdict, stored: Transaction, *, author: str) -> None:
        """What a person has labelled is left as it is. A bad label is a `UsageError`."""
        tx_hash, note = stored.row["hash"], verdict.note or None
        mutes = {}
        if verdict.important is not None:
            mutes[IMPORTANT if verdict.important else BORING] = False
        if verdict.label:
            mutes[teacher.label_name(verdict.label)] = verdict.mute
        requests = [
            teacher.Request(tx_hash, name, note, mute, author=author)
            for name, mute in mutes.items()
        ]
        labels = self._journal.fold(self._labels)
        if all(is_model(old.author) for old in labels.of(stored.row["chain_id"], tx_hash)):
            for request in requests:
                new = teacher.entries_for(request, stored, labels, self._names, self._watch_points)
                for entry in new:
                    self._journal.append(entry)
