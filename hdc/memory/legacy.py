"""What one generation hands to the next: situations bound to lessons, many to a vector.

A vector holds about 100 such pairs, so a legacy is cut into shards. Generations are never
bundled together, because the heavier one would win every bit.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from hdc.algebra import bind, bundle
from hdc.codebook import Codebook
from hdc.encoder import items
from hdc.memory.measures import COSINE_NOISE, cosine, member_cosine
from hdc.vectors import Vector

MAX_SHARD_PAIRS = 100
_FALSE_HITS_PER_QUERY = 0.01
_GENERATION_DECAY = 0.85


@dataclass(frozen=True)
class LegacyShard:
    pairs: Vector  # each situation bound to the tag of its lesson
    situations: Vector  # the bare situations, since binding hides what they look like
    lessons: tuple[str, ...]


@dataclass(frozen=True)
class Lesson:
    text: str
    generations_back: int
    likeness: float  # the estimated cosine between the query and the ancestor's situation

    @property
    def weight(self) -> float:
        return self.likeness * _GENERATION_DECAY**self.generations_back


def compress(
    situations: Vector, lessons: Sequence[str], *, shard_pairs: int = MAX_SHARD_PAIRS
) -> list[LegacyShard]:
    """Fold situations and their lessons into shards. Smaller shards give a sharper likeness."""
    if len(situations) != len(lessons):
        raise ValueError(f"got {len(situations)} situations for {len(lessons)} lessons")
    if shard_pairs < 1:
        raise ValueError(f"a shard must hold at least one pair, got {shard_pairs}")
    shards = []
    for start in range(0, len(lessons), shard_pairs):
        part = slice(start, start + shard_pairs)
        keys, texts = situations[part], tuple(lessons[part])
        shards.append(LegacyShard(bundle(bind(keys, _tags(texts))), bundle(keys), texts))
    return shards


class Ancestors:
    """The legacies of earlier generations.

    >>> theft = Codebook().atom("a flash loan, then a drain")
    >>> ancestors = Ancestors()
    >>> ancestors.absorb(compress(theft[None], ["oracle attack"]), generations_back=2)
    >>> ancestors.recall(theft)
    [Lesson(text='oracle attack', generations_back=2, likeness=1.0)]
    """

    def __init__(self) -> None:
        self._shards: list[tuple[int, LegacyShard, Vector]] = []

    def absorb(self, shards: Sequence[LegacyShard], *, generations_back: int = 1) -> None:
        if generations_back < 1:
            raise ValueError(f"a parent is 1 generation back, got {generations_back}")
        self._shards += [(generations_back, shard, _tags(shard.lessons)) for shard in shards]

    def has_seen(self, situation: Vector) -> bool:
        """Whether some ancestor's situations resemble this one by more than chance."""
        bar = _chance_bar(len(self._shards))
        return any(cosine(shard.situations, situation) > bar for _, shard, _ in self._shards)

    def recall(self, situation: Vector, *, min_likeness: float = 0.0) -> list[Lesson]:
        """The lessons of like situations; closer likeness and nearer generations come first."""
        bar = _chance_bar(sum(len(tags) for _, _, tags in self._shards))
        found = []
        for back, shard, tags in self._shards:
            heard = cosine(tags, bind(shard.pairs, situation))
            likeness = heard / member_cosine(len(tags))
            for row in np.flatnonzero((heard > bar) & (likeness >= min_likeness)):
                found.append(Lesson(shard.lessons[row], back, min(1.0, float(likeness[row]))))
        return sorted(found, key=lambda lesson: -lesson.weight)


def _tags(lessons: Sequence[str]) -> Vector:
    # The place is part of the tag: like situations with one text would drown out the rest.
    keys = [Codebook().key(f"lesson {place}:{text}") for place, text in enumerate(lessons)]
    return items(np.array(keys, np.uint64))


def _chance_bar(candidates: int) -> float:
    """The cosine that chance passes once in 100 queries, over all the candidates."""
    return COSINE_NOISE * NormalDist().inv_cdf(1 - _FALSE_HITS_PER_QUERY / max(candidates, 1))
