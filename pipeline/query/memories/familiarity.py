"""For `explain`: is this transaction familiar, and did an ancestor see its like?"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hdc import Vector
from hdc.memory.legacy import Ancestors
from hdc.memory.novelty import CompositionalNovelty, Novelty
from pipeline.evm.facts.features import KIND_SHIFT, STEP_TYPES
from pipeline.evm.names import Names
from pipeline.learning.memories.episodes import vector_of
from pipeline.learning.memories.results import AncestorSighting, Familiarity
from pipeline.learning.memories.vocabulary import concepts_of
from pipeline.query.memories.legacy.imported import ancestors_of
from storage import Store
from storage.index.behaviours import behaviours_in
from storage.types.batch import offsets_of
from storage.types.selection import Selection

ROWS_BACK = 50_000
_FAMILIAR_COSINE = 0.65
_ANCESTOR_LIKENESS = 0.65
_SHOWN = 3


def familiarity(store: Store, names: Names, row: Mapping[str, Any]) -> Familiarity:
    """Compare a stored row with the rows of its chain that arrived just before it."""
    features = np.array(row["features"], np.uint64)
    known, earlier = _known_before(store, row)
    novelty = known.judge(features, telling=np.isin(features >> KIND_SHIFT, STEP_TYPES))
    unknown = [names.feature(part) for part in novelty.unknown_parts]
    seen_before = sightings(ancestors_of(store), vector_of(features))
    return Familiarity(
        verdict=novelty.verdict,
        novelty=round(novelty.score, 3),
        unknown_parts=unknown,
        concepts=concepts_of(row),
        ancestors=seen_before,
        lines=[
            _in_words(novelty, unknown, earlier),
            *(f"an ancestor saw this: {seen.lesson}" for seen in seen_before),
        ],
    )


def _known_before(store: Store, row: Mapping[str, Any]) -> tuple[CompositionalNovelty, int]:
    first = max(0, row["seq"] - ROWS_BACK)
    before = Selection(chain_id=row["chain_id"], from_seq=first, to_seq=row["seq"])
    lists, earlier = behaviours_in(store, row["shard"], before)
    if not earlier:
        return CompositionalNovelty(np.empty(0, np.uint64), np.zeros(1, np.int64)), 0
    features, offsets = lists.flatten().to_numpy(), offsets_of(lists.value_lengths().to_numpy())
    return CompositionalNovelty(features, offsets, familiar_cosine=_FAMILIAR_COSINE), earlier


def sightings(ancestors: Ancestors, vector: Vector) -> list[AncestorSighting]:
    if not ancestors.has_seen(vector):
        return []
    return [
        AncestorSighting(
            lesson=lesson.text,
            generations_back=lesson.generations_back,
            likeness=round(lesson.likeness, 2),
        )
        for lesson in ancestors.recall(vector, min_likeness=_ANCESTOR_LIKENESS)[:_SHOWN]
    ]


def _in_words(novelty: Novelty, unknown: list[str], earlier: int) -> str:
    if not earlier:
        return "unknown: no transaction of this chain came before it"
    before = f"the {earlier:,} transactions before it"
    more = f" and {len(unknown) - _SHOWN} more" if len(unknown) > _SHOWN else ""
    news = ", ".join(unknown[:_SHOWN]) + more
    if novelty.verdict == "familiar":
        return f"familiar: its like is among {before}"
    if novelty.verdict == "unknown":
        return f"unknown: none of {before} shows this: {news}"
    if unknown:
        return f"a new mix: {before} show its parts, except for: {news}"
    return f"a new mix of known parts: {before} show each, but never together"
