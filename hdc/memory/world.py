"""A bounded history of states that answers: when did all of these hold?"""

import functools
from collections import Counter, deque
from collections.abc import Iterable
from typing import NamedTuple

from hdc.algebra import bind, bundle
from hdc.codebook import Codebook
from hdc.memory.measures import cosine, member_cosine
from hdc.memory.states import State
from hdc.vectors import Vector

MAX_SIGNALS = 32  # with more, a term that holds can no longer be told from chance


class Spell(NamedTuple):
    """One state, from `start` to `end` in time and from `first` to `last` in position."""

    start: int
    end: int
    first: int
    last: int
    state: dict[str, str]


class WorldModel:
    """`spells` is the whole state. A spell that goes on from the last one extends it.

    >>> world = WorldModel()
    >>> world.record(Spell(0, 60, 1, 5, {"gas": "spike", "volume": "quiet"}))
    >>> world.record(Spell(60, 120, 6, 10, {"gas": "spike", "volume": "frenzy"}))
    >>> [[spell.start for spell in run] for run in world.when({"gas": "spike"})]
    [[0, 60]]
    >>> world.when({"gas": "low", "volume": "frenzy"})
    []
    """

    def __init__(self, spells: Iterable[Spell] = (), *, capacity: int = 20_000) -> None:
        self.spells = deque(spells, maxlen=capacity)

    def record(self, spell: Spell) -> None:
        if len(spell.state) > MAX_SIGNALS:
            raise ValueError(f"a state holds up to {MAX_SIGNALS} signals, got {len(spell.state)}")
        last = self.spells[-1] if self.spells else None
        if last and last.state == spell.state and spell.start <= last.end:
            self.spells[-1] = last._replace(end=max(last.end, spell.end), last=spell.last)
        else:
            self.spells.append(spell)

    def when(self, terms: State) -> list[list[Spell]]:
        """The unbroken runs of spells in which every term held, oldest first."""
        if not terms:
            raise ValueError("a question needs at least one term")
        asked = [_term(*term) for term in terms.items()]

        @functools.cache
        def holds(state: tuple[tuple[str, str], ...]) -> bool:
            vector = bundle([_term(*term) for term in state])
            # Each term alone: against a bundle of all, missing one scores like a full match.
            return all(cosine(vector, term) > member_cosine(len(state)) / 2 for term in asked)

        runs: list[list[Spell]] = []
        previous = None
        for spell in self.spells:
            if not (spell.state and holds(tuple(spell.state.items()))):
                previous = None
                continue
            if previous is None or spell.start > previous.end:
                runs.append([])
            runs[-1].append(spell)
            previous = spell
        return runs


def prevailing(spells: Iterable[Spell]) -> dict[str, str]:
    """The level that each signal held for longest."""
    held = Counter[tuple[str, str]]()
    for spell in spells:
        held.update(dict.fromkeys(spell.state.items(), spell.end - spell.start + 1))
    return {signal: level for (signal, level), _ in reversed(held.most_common())}


@functools.lru_cache(maxsize=1024)
def _term(signal: str, level: str) -> Vector:
    # Unrelated atoms, not ordered levels: a neighbouring level must not pass for this one.
    return bind(Codebook().role(signal), Codebook().atom(level))
