"""A verdict goes back into the store as a person's would: labels, and feedback for Hedge."""

from pipeline.core.messages import Verdict
from pipeline.evm.names import Names
from pipeline.evm.transaction import Transaction
from pipeline.learning.labels import teacher
from pipeline.learning.labels.authors import is_model
from pipeline.learning.labels.lessons import BORING, IMPORTANT, LABEL_KINDS, Lessons
from storage import Store


class Scribe:
    def __init__(self, store: Store, names: Names) -> None:
        self._journal = store.journal
        self._names = names
        self._lessons = Lessons()
        self._read_through = 0

    def write(self, verdict: Verdict, stored: Transaction, *, author: str) -> None:
        """A case that a person has labelled is left as it is. A bad label is a `UsageError`."""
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
        for control in self._journal.read(after=self._read_through, kinds=LABEL_KINDS):
            self._lessons.foresee([(control.kind, control.body)])
            self._read_through = control.number
        if all(is_model(old.author) for old in self._lessons.of(stored.row["chain_id"], tx_hash)):
            for request in requests:
                for kind, body in teacher.entries_for(request, stored, self._lessons, self._names):
                    self._journal.append(kind, body)
