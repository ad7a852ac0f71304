"""Muting: look-alikes of muted examples raise no alert and leave the queue."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import msgspec
import numpy as np
from numpy.typing import NDArray

from pipeline.core.config import GolemConfig
from pipeline.core.errors import StoreError
from pipeline.evm.facts.keys import NO_ADDRESS
from pipeline.learning.labels.lessons import LABEL_KINDS, Lesson
from pipeline.learning.labels.likeness import Behaviours
from pipeline.learning.labels.stakes import MARGINS, stakes_of
from storage import JournalEntry

if TYPE_CHECKING:
    from pipeline.evm.facts.columns import Facts
    from pipeline.learning.triage.triage import Scores

NOT_MUTED = -1
MAX_EXAMPLES = 1000
_STATE_VERSION = 1
_PAIRS_AT_ONCE = 200_000


class MutedExamples:
    """One chain's muted examples. Only the newest `MAX_EXAMPLES` count."""

    def __init__(self, lessons: Sequence[Lesson]) -> None:
        self.lessons = lessons = lessons[-MAX_EXAMPLES:]
        self._behaviours = Behaviours.from_lists(
            [lesson.features for lesson in lessons],
            [lesson.from_address for lesson in lessons],
            [lesson.to_address for lesson in lessons],
        )
        self._ceilings = np.array(
            [
                [lesson.stakes.get(measure, 0.0) + margin for measure, margin in MARGINS.items()]
                for lesson in lessons
            ]
        )

    def match(self, rows: Behaviours, stakes: NDArray[np.float64]) -> NDArray[np.int64]:
        """Give, for each row, the first example that it resembles without far more at stake."""
        found = np.full(len(rows), NOT_MUTED)
        step = _PAIRS_AT_ONCE // len(self.lessons)
        for start in range(0, len(rows), step):
            part = np.arange(start, min(start + step, len(rows)))
            alike, examples = np.nonzero(self._behaviours.alike(rows.take(part)))
            within = (stakes[part[alike]] <= self._ceilings[examples]).all(axis=1)
            muted, first = np.unique(part[alike[within]], return_index=True)
            found[muted] = examples[within][first]
        return found


class Mutes:
    """One chain's learner."""

    def __init__(self, config: GolemConfig, chain_id: int) -> None:
        self._chain_id = chain_id
        self._lessons: dict[tuple[int, str, str], Lesson] = {}
        self._examples: MutedExamples | None = None

    def hidden(self, facts: "Facts", scores: "Scores") -> NDArray[np.bool_]:
        if not self._lessons:
            return np.zeros(len(facts), np.bool_)
        self._examples = self._examples or MutedExamples(list(self._lessons.values()))
        # As in a stored row, a creation has no callee.
        callees = np.where(facts.created, np.uint64(NO_ADDRESS), facts.callee)
        rows = Behaviours(facts.features, facts.feature_offsets, facts.sender, callees)
        columns = {"score": scores.score, "value": facts.value, **scores.columns}
        muted: NDArray[np.bool_] = self._examples.match(rows, stakes_of(columns.get)) != NOT_MUTED
        return muted

    def apply(self, control: JournalEntry) -> None:
        body = control.body
        if control.kind not in LABEL_KINDS or body["chain_id"] != self._chain_id:
            return
        for key in [key for key in self._lessons if key[1] == body["hash"]]:
            if body.get("label") in (None, key[2]):
                del self._lessons[key]
        if control.kind == "label" and body.get("mute"):
            lesson = msgspec.convert(body, Lesson)
            self._lessons[lesson.key] = lesson
            if len(self._lessons) > MAX_EXAMPLES:
                del self._lessons[next(iter(self._lessons))]
        self._examples = None

    def snapshot(self) -> dict[str, bytes]:
        return {"examples": msgspec.msgpack.encode([_STATE_VERSION, list(self._lessons.values())])}

    def restore(self, state: Mapping[str, bytes]) -> None:
        if not state:
            return
        version, lessons = msgspec.msgpack.decode(state["examples"])
        if version != _STATE_VERSION:
            raise StoreError(f"the mutes were saved in format {version}; upgrade Golem")
        self._lessons = {lesson.key: lesson for lesson in msgspec.convert(lessons, list[Lesson])}
        self._examples = None
