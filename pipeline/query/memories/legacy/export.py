"""Gather what a store has learned, for its legacy file."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from hdc import Vector
from hdc.memory.legacy import compress
from pipeline.evm.facts.features import ENCODER_VERSION
from pipeline.evm.names import Names
from pipeline.learning.memories.episodes import vector_of
from pipeline.learning.memories.results import Legacy
from pipeline.query.memories.legacy.file import (
    MAX_GENERATIONS,
    MAX_LESSON_CHARACTERS,
    MAX_REGIMES,
    MAX_STRATEGIES,
    Generation,
    LegacyFile,
    Shard,
)
from pipeline.query.memories.legacy.imported import inherited, packed, product_of
from pipeline.query.memories.recall import Learned, memories_of
from pipeline.query.memories.taught import namings, strategies
from storage import Store
from storage.files.folds import Labels

# Real behaviours resemble each other, so a likeness must be read more finely than 100 pairs allow.
SHARD_PAIRS = 16
_MAX_LESSONS = 2048
_MIN_STRENGTH = 0.4


def legacy_of(store: Store, names: Names, learned: Learned) -> LegacyFile:
    """This store's generation, then those it inherited."""
    lessons = [*_labelled(store, names), *_alerted(names, learned)][:_MAX_LESSONS]
    pairs = sorted(strategies(store).rank(), key=lambda pair: -pair.count)[:MAX_STRATEGIES]
    own = Generation(
        store_id=str(store.id),
        progress=store.journal.last() + sum(map(store.next_seq, range(store.shards))),
        back=0,
        encoder_version=ENCODER_VERSION,
        shards=shards_of(lessons),
        regimes=[(n.name, product_of(n.states[0][0])) for n in namings(store)][-MAX_REGIMES:],
        strategies=[(p.left, p.right, round(p.mean, 6), p.count) for p in pairs],
        cases=list(store.cases().own.values()),
    )
    return LegacyFile([own, *inherited(store)][:MAX_GENERATIONS])


def shards_of(lessons: Sequence[tuple[Vector, str]]) -> list[Shard]:
    situations = np.array([situation for situation, _ in lessons])
    texts = [text[:MAX_LESSON_CHARACTERS] for _, text in lessons]
    return [
        Shard(packed(shard.pairs), packed(shard.situations), list(shard.lessons))
        for shard in compress(situations, texts, shard_pairs=SHARD_PAIRS)
    ]


def summary(path: Path, size_bytes: int, legacy: LegacyFile, new_generations: int) -> Legacy:
    generations = legacy.generations
    return Legacy(
        path=str(path),
        size_bytes=size_bytes,
        generations=len(generations),
        lessons=sum(len(shard.lessons) for g in generations for shard in g.shards),
        regimes=sum(len(generation.regimes) for generation in generations),
        strategies=sum(len(generation.strategies) for generation in generations),
        new_generations=new_generations,
    )


def _labelled(store: Store, names: Names) -> Iterator[tuple[Vector, str]]:
    """Every label that stands, the newest first, whether or not its episode is still held."""
    for entry in reversed(store.journal.fold(Labels()).all()):
        text = f"{entry.label} ({names.chain(entry.chain_id).name} {entry.hash})"
        yield vector_of(entry.features), f"{text}: {entry.note}" if entry.note else text


def _alerted(names: Names, learned: Learned) -> Iterator[tuple[Vector, str]]:
    traces = [
        (chain, trace)
        for chain, memory in memories_of(learned)
        for trace in memory.long_term + memory.staging
        if trace.episode.label is None and trace.strength >= _MIN_STRENGTH
    ]
    for chain, trace in sorted(traces, key=lambda held: -held[1].strength):
        text = f"an alert ({names.chain(chain).name} {trace.episode.hash})"
        yield trace.vector, ": ".join(filter(None, [text, " + ".join(trace.episode.concepts)]))
