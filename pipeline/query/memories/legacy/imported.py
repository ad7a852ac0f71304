"""The generations that a store has inherited. The journal holds them."""

import functools
from collections.abc import Mapping
from pathlib import Path

import msgspec
import numpy as np

from hdc import Codebook, Vector
from hdc.memory.legacy import Ancestors, LegacyShard
from hdc.memory.resonator import Resonator
from pipeline.core.errors import InputError
from pipeline.learning.memories.scales import SCALES, UNKNOWN
from pipeline.query.memories.legacy.file import MAX_GENERATIONS, Generation, LegacyFile
from storage import Store
from storage.files.folds import Legacies
from storage.types.entries import OutcomeEntry, RegimeNameEntry

# An ancestor's long record counts as this many outcomes, so that the heir's own soon prevail.
_INHERITED_OUTCOMES = 5
_LEVELS = {signal: (*levels, UNKNOWN) for signal, levels in SCALES.items()}


def inherited(store: Store) -> list[Generation]:
    """Each ancestor's latest legacy, the nearest first. A parent is 1 back."""
    latest: dict[str, Generation] = {}
    for entry in store.journal.fold(Legacies()).all():
        latest |= {g.store_id: g for g in msgspec.convert(entry.generations, list[Generation])}
    newest_first = reversed(latest.values())
    return sorted(newest_first, key=lambda generation: generation.back)[:MAX_GENERATIONS]


def news_in(legacy: LegacyFile, store: Store, path: Path) -> list[Generation]:
    """The generations of a file that this store does not have yet, as its ancestors."""
    known = {generation.store_id: generation for generation in inherited(store)}
    news = []
    for generation in legacy.generations:
        for name, product in generation.regimes:
            if state_of(product) is None:
                raise InputError(
                    f"{path} is refused, and nothing was changed: its regime {name!r} is "
                    "spelled in another codebook than this Golem's"
                )
        old = known.get(generation.store_id)
        own = store.exists and generation.store_id == store.id
        if not own and (old is None or generation.progress > old.progress):
            back = min(generation.back + 1, old.back if old else MAX_GENERATIONS)
            news.append(msgspec.structs.replace(generation, back=back))
    return news


def ancestors_of(store: Store) -> Ancestors:
    ancestors = Ancestors()
    for generation in inherited(store):
        shards = [
            LegacyShard(_vector(shard.pairs), _vector(shard.situations), tuple(shard.lessons))
            for shard in generation.shards
        ]
        ancestors.absorb(shards, generations_back=generation.back)
    return ancestors


def inherited_namings(store: Store) -> list[RegimeNameEntry]:
    regimes = (regime for g in reversed(inherited(store)) for regime in g.regimes)
    return [RegimeNameEntry(name, [(state_of(product) or {}, 1.0)]) for name, product in regimes]


def inherited_outcomes(store: Store) -> list[OutcomeEntry]:
    return [
        OutcomeEntry(strategy, regime, mean)
        for generation in reversed(inherited(store))
        for strategy, regime, mean, count in generation.strategies
        for _ in range(min(count, _INHERITED_OUTCOMES))
    ]


def product_of(state: Mapping[str, str]) -> bytes:
    """A regime as one vector. Only an heir with the same codebook can factor it again."""
    levels = (_atom(signal, state.get(signal, UNKNOWN)) for signal in SCALES)
    return packed(functools.reduce(np.bitwise_xor, levels))


def packed(vector: Vector) -> bytes:
    return vector.astype("<u8").tobytes()


def state_of(product: bytes) -> dict[str, str] | None:
    if (rows := _resonator().factor(_vector(product))) is None:
        return None
    levels = zip(_LEVELS.items(), rows, strict=True)
    return {signal: scale[row] for (signal, scale), row in levels if scale[row] != UNKNOWN}


@functools.cache
def _resonator() -> Resonator:
    books = [np.array([_atom(signal, level) for level in _LEVELS[signal]]) for signal in _LEVELS]
    return Resonator(books, starts=8)


def _atom(signal: str, level: str) -> Vector:
    return Codebook().atom(f"{signal}={level}")


def _vector(content: bytes) -> Vector:
    return np.frombuffer(content, "<u8").astype(np.uint64)
