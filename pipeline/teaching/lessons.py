"""The labels and watches in force, folded from the journal."""

from collections.abc import Iterable

import msgspec

from pipeline.teaching.results import Label, Watch
from storage import Control

LABEL_KINDS = ("label", "unlabel")
WATCH_KINDS = ("watch", "unwatch")

# These two labels are verdicts on the ranking, not categories.
IMPORTANT = "important"
BORING = "boring"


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


class Lessons:
    """The labels in force, oldest first. A transaction may have several, each name once."""

    def __init__(self, controls: Iterable[Control] = ()) -> None:
        self._given: dict[tuple[int, str], dict[str, tuple[Control, Lesson]]] = {}
        for control in controls:
            self.apply(control)

    def apply(self, control: Control) -> None:
        if control.kind not in LABEL_KINDS:
            return
        body = control.body
        given = self._given.setdefault((body["chain_id"], body["hash"]), {})
        if control.kind == "label":
            given[body["label"]] = control, msgspec.convert(body, Lesson)
        elif body.get("label") is None:
            given.clear()
        else:
            given.pop(body["label"], None)

    def all(self) -> list[Lesson]:
        entries = (entry for given in self._given.values() for entry in given.values())
        return [lesson for _, lesson in sorted(entries, key=lambda entry: entry[0].number)]

    def of(self, chain_id: int, tx_hash: str) -> list[Lesson]:
        return [lesson for _, lesson in self._given.get((chain_id, tx_hash), {}).values()]

    def describe(self, lesson: Lesson, *, quarantined: bool = False) -> Label:
        control, _ = self._given[lesson.chain_id, lesson.hash][lesson.label]
        return Label(
            hash=lesson.hash,
            chain_id=lesson.chain_id,
            label=lesson.label,
            note=lesson.note,
            mute=lesson.mute,
            author=lesson.author,
            time=int(control.time),
            quarantined=quarantined,
        )


def watches_in_force(controls: Iterable[Control]) -> list[Watch]:
    watches: dict[tuple[int | None, str], Watch] = {}
    for control in controls:
        if control.kind in WATCH_KINDS:
            chain_id, address = key = control.body.get("chain_id"), control.body["address"]
            watches.pop(key, None)
            if control.kind == "watch":
                note, time = control.body.get("note"), int(control.time)
                watches[key] = Watch(address=address, chain_id=chain_id, note=note, time=time)
    return list(watches.values())
