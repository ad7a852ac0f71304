"""The labels and watches in force, folded from the journal."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import msgspec

from pipeline.learning.labels.results import Label, Watch
from storage import JournalEntry

LABEL_KINDS = ("label", "unlabel")
WATCH_KINDS = ("watch", "unwatch")

# These two labels are verdicts on the ranking, not categories.
IMPORTANT = "important"
BORING = "boring"
VERDICTS = (IMPORTANT, BORING)


class Lesson(msgspec.Struct, frozen=True, kw_only=True):
    """The body of a `label` control. It holds all that is learned, so it outlives its row."""

    chain_id: int
    hash: str
    label: str
    note: str | None = None
    mute: bool = False
    author: str | None = None
    features: list[int] = []
    contracts: list[int] = []
    score: float = 0.0
    signals: dict[str, float] = {}
    stakes: dict[str, float] = {}
    from_address: str | None = None
    to_address: str | None = None
    outcome: list[str] = []

    @property
    def key(self) -> tuple[int, str, str]:
        return self.chain_id, self.hash, self.label


class Lessons:
    """The labels in force. A transaction may have several, each name once."""

    def __init__(self, controls: Iterable[JournalEntry] = ()) -> None:
        self._given: dict[tuple[int, str], dict[str, Lesson]] = defaultdict(dict)
        self.times: dict[tuple[int, str, str], int] = {}  # in the order given
        self._counts: Counter[str] = Counter()
        for control in controls:
            self._apply(control.kind, control.body, int(control.time))

    def foresee(self, entries: Iterable[tuple[str, dict[str, Any]]]) -> None:
        """Take in entries that are about to be journalled."""
        for kind, body in entries:
            self._apply(kind, body, 0)

    def all(self) -> list[Lesson]:
        """List them oldest first."""
        return [self._given[chain_id, tx_hash][label] for chain_id, tx_hash, label in self.times]

    def of(self, chain_id: int, tx_hash: str) -> list[Lesson]:
        return list(self._given.get((chain_id, tx_hash), {}).values())

    def spelling(self, name: str) -> str:
        """Spell a name as the label in force that differs only in case, if there is one."""
        return next((known for known in self._counts if known.lower() == name.lower()), name)

    def _apply(self, kind: str, body: dict[str, Any], time: int) -> None:
        if kind not in LABEL_KINDS:
            return
        given = self._given[body["chain_id"], body["hash"]]
        for name in [name for name in given if body.get("label") in (None, name)]:
            del self.times[given.pop(name).key]
            self._counts -= Counter([name])
        if kind == "label":
            lesson = given[body["label"]] = msgspec.convert(body, Lesson)
            self.times[lesson.key] = time
            self._counts[lesson.label] += 1


def describe_labels(lessons: Lessons, chosen: list[Lesson]) -> list[Label]:
    quarantined: set[tuple[int, str, str]] = set()
    # Only a second category can contradict, and loading the classifier takes a second.
    if chosen and len({label for *_, label in lessons.times} - set(VERDICTS)) > 1:
        from pipeline.learning.labels.categories import Classifier

        quarantined = Classifier(lessons.all()).quarantined
    return [
        Label(
            hash=lesson.hash,
            chain_id=lesson.chain_id,
            label=lesson.label,
            note=lesson.note,
            mute=lesson.mute,
            author=lesson.author,
            time=lessons.times[lesson.key],
            quarantined=lesson.key in quarantined,
        )
        for lesson in chosen
    ]


def watches_in_force(controls: Iterable[JournalEntry]) -> list[Watch]:
    watches: dict[tuple[int | None, str], Watch] = {}
    for control in controls:
        if control.kind in WATCH_KINDS:
            chain_id, address = key = control.body.get("chain_id"), control.body["address"]
            watches.pop(key, None)
            if control.kind == "watch":
                note, time = control.body.get("note"), int(control.time)
                watches[key] = Watch(address=address, chain_id=chain_id, note=note, time=time)
    return list(watches.values())
