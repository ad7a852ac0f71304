"""Muting: look-alikes of muted examples raise no alert and leave the queue."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import msgspec
import numpy as np
from numpy.typing import NDArray

from pipeline.core.config import GolemConfig
from pipeline.core.errors import StoreError
from pipeline.engine.learner import Tick
from pipeline.teaching.lessons import LABEL_KINDS, Lesson
from pipeline.teaching.likeness import Behaviours
from pipeline.triage.weights import evidence_of
from storage import Control

if TYPE_CHECKING:
    from pipeline.facts.columns import Facts
    from pipeline.triage.model import Scores

NOT_MUTED = -1
MAX_EXAMPLES = 2000
_STATE_VERSION = 1
_PAIRS_AT_ONCE = 200_000


class MutedExamples:
    def __init__(self, lessons: Sequence[Lesson]) -> None:
        self.lessons = list(lessons)
        self._behaviours = Behaviours.from_lists(
            [lesson.features for lesson in lessons],
            [lesson.from_address for lesson in lessons],
            [lesson.to_address for lesson in lessons],
        )
        self._ceiling = evidence_of(np.array([lesson.score for lesson in lessons])) + 3

    def match(self, rows: Behaviours, score: NDArray[np.float64]) -> NDArray[np.int64]:
        found = np.full(len(rows), NOT_MUTED)
        hides = self._behaviours.alike(rows) & (evidence_of(score)[:, None] <= self._ceiling)
        return np.where(hides.any(axis=1), hides.argmax(axis=1), found)


class Mutes:
    """One chain's learner."""

    def __init__(self, config: GolemConfig, chain_id: int) -> None:
        self._chain_id = chain_id
        self._lessons: list[Lesson] = []

    def hidden(self, facts: "Facts", scores: "Scores") -> NDArray[np.bool_]:
        if not self._lessons:
            return np.zeros(len(facts), np.bool_)
        rows = Behaviours(facts.features, facts.feature_offsets, facts.sender, facts.callee)
        return MutedExamples(self._lessons).match(rows, scores.score) != NOT_MUTED

    def tick(self, tick: Tick) -> None:
        """A mute lasts until it is undone."""

    def apply(self, control: Control) -> None:
        body = control.body
        if control.kind not in LABEL_KINDS or body["chain_id"] != self._chain_id:
            return
        self._lessons = [
            lesson
            for lesson in self._lessons
            if lesson.hash != body["hash"] or body.get("label") not in (None, lesson.label)
        ]
        if control.kind == "label" and body.get("mute"):
            self._lessons.append(msgspec.convert(body, Lesson))

    def snapshot(self) -> dict[str, bytes]:
        return {"examples": msgspec.msgpack.encode([_STATE_VERSION, self._lessons])}

    def restore(self, state: Mapping[str, bytes]) -> None:
        if not state:
            return
        version, lessons = msgspec.msgpack.decode(state["examples"])
        if version != _STATE_VERSION:
            raise StoreError(f"the mutes were saved in format {version}; upgrade Golem")
        self._lessons = msgspec.convert(lessons, list[Lesson])
