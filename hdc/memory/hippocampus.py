"""Episodes wait in staging, then pass into long-term memory or fade.

Every bar here is a cosine. Read as a share of equal bits, any random cue would pass them.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

from hdc.memory.measures import cosine, require_share
from hdc.vectors import Vector

T = TypeVar("T")

SEVERE_CHARGE = 0.6
_MIN_COHERENCE = 0.35
_MIN_STRENGTH, _MIN_SEVERE_STRENGTH = 0.55, 0.45
_CYCLES_TO_SURVIVE = 2
_REPEAT_COSINE, _REPEAT_GAIN = 0.9, 0.08
_KNOWN_COSINE, _KNOWN_GAIN = 0.65, 0.1
_FADE, _FADED = 0.9, 0.1
_LONG_TERM_FADE = 0.9999  # enough for the old to give way when memory is full
_COMPLETION_COSINE, _MIN_COMPLETION_STRENGTH = 0.35, 0.3


@dataclass(eq=False)
class Trace(Generic[T]):
    vector: Vector
    episode: T
    strength: float
    charge: float = 0.0  # how severe it was
    kind: str = ""  # traces merge only within a kind
    survived: int = 0  # cycles in a row above the strength bar
    repeated: bool = False  # since the last cycle


@dataclass(frozen=True)
class Recalled(Generic[T]):
    trace: Trace[T]
    cosine: float
    completed: bool  # from staging, because long-term memory had no good match


@dataclass
class Consolidation(Generic[T]):
    promoted: list[Trace[T]] = field(default_factory=list)
    reinforced: int = 0
    faded: int = 0
    blocked: bool = False


class Hippocampus(Generic[T]):
    """Two bounded stores of traces; when one is full its weakest trace goes.

    `recall` ignores a match under `min_cosine`, and is content with one over `good_cosine`.
    `staging` and `long_term` are the whole state.

    >>> from hdc import Codebook
    >>> memory, theft = Hippocampus[str](), Codebook().atom("theft")
    >>> memory.store(theft, "the bridge was drained", strength=0.5, charge=0.9)
    >>> [trace.episode for trace in memory.consolidate().promoted]
    ['the bridge was drained']
    """

    def __init__(
        self,
        *,
        staging_size: int = 256,
        long_term_size: int = 512,
        min_cosine: float = 0.25,
        good_cosine: float = 0.4,
    ) -> None:
        if min(staging_size, long_term_size) < 1:
            raise ValueError(f"sizes must be positive, got {staging_size} and {long_term_size}")
        self.staging: list[Trace[T]] = []
        self.long_term: list[Trace[T]] = []
        self._staging_size, self._long_term_size = staging_size, long_term_size
        self._min_cosine, self._good_cosine = min_cosine, good_cosine

    def store(
        self, vector: Vector, episode: T, *, strength: float, charge: float = 0.0, kind: str = ""
    ) -> None:
        """Stage an episode. A near repeat strengthens the trace that is there instead."""
        require_share(strength, "strength")
        require_share(charge, "charge")
        trace = Trace(vector, episode, strength, charge, kind)
        if (same := _nearest(self.staging, trace, _REPEAT_COSINE)) is None:
            _insert(self.staging, trace, self._staging_size)
            return
        if charge > same.charge:
            same.vector, same.episode, same.charge = vector, episode, charge
        same.strength = min(1.0, max(same.strength + _REPEAT_GAIN, strength))
        same.repeated = True

    def consolidate(self, coherence: float = 1.0) -> Consolidation[T]:
        """Run one cycle. Under a coherence of 0.35 nothing moves, and nothing fades."""
        require_share(coherence, "coherence")
        done = Consolidation[T](blocked=coherence < _MIN_COHERENCE)
        if done.blocked:
            return done
        for trace in self.long_term:
            trace.strength *= _LONG_TERM_FADE
        waiting = []
        # One at a time, so that a trace meets the look-alike promoted just before it.
        for trace in self.staging:
            if _is_ready(trace):
                self._promote(trace, done)
                continue
            trace.survived = trace.survived + 1 if _is_strong(trace) else 0
            trace.strength *= 1.0 if trace.repeated else _FADE
            trace.repeated = False
            if trace.strength > _FADED:
                waiting.append(trace)
            else:
                done.faded += 1
        self.staging = waiting
        return done

    def recall(self, cue: Vector | Callable[[T], float]) -> list[Recalled[T]]:
        """Long-term matches, best first; staging joins in when none of them is good.

        A cue in other terms than the stored vectors is a function that gives an episode's cosine.
        """

        def matches(traces: list[Trace[T]], bar: float, completed: bool) -> list[Recalled[T]]:
            cosines = (cue(t.episode) if callable(cue) else cosine(t.vector, cue) for t in traces)
            pairs = zip(traces, cosines, strict=True)
            return [Recalled(trace, near, completed) for trace, near in pairs if near > bar]

        found = matches(self.long_term, self._min_cosine, False)
        if all(match.cosine < self._good_cosine for match in found):
            vivid = [t for t in self.staging if t.strength >= _MIN_COMPLETION_STRENGTH]
            found += matches(vivid, max(_COMPLETION_COSINE, self._min_cosine), True)
        return sorted(found, key=lambda match: (-match.cosine, -match.trace.strength))

    def forget(self, unwanted: Callable[[T], bool]) -> None:
        self.staging = [trace for trace in self.staging if not unwanted(trace.episode)]
        self.long_term = [trace for trace in self.long_term if not unwanted(trace.episode)]

    def _promote(self, trace: Trace[T], done: Consolidation[T]) -> None:
        if (known := _nearest(self.long_term, trace, _KNOWN_COSINE)) is not None:
            known.strength = min(1.0, known.strength + _KNOWN_GAIN)
            done.reinforced += 1
            return
        trace.strength *= 1.0 if trace.charge >= 0.4 else 0.85
        _insert(self.long_term, trace, self._long_term_size)
        done.promoted.append(trace)


def _is_strong(trace: Trace[T]) -> bool:
    severe = trace.charge >= SEVERE_CHARGE
    return trace.strength >= (_MIN_SEVERE_STRENGTH if severe else _MIN_STRENGTH)


def _is_ready(trace: Trace[T]) -> bool:
    waited = trace.charge >= SEVERE_CHARGE or trace.survived >= _CYCLES_TO_SURVIVE
    return waited and _is_strong(trace)


def _nearest(traces: list[Trace[T]], to: Trace[T], bar: float) -> Trace[T] | None:
    peers = [trace for trace in traces if trace.kind == to.kind]
    if not peers:
        return None
    cosines = cosine(np.array([trace.vector for trace in peers]), to.vector)
    best = int(cosines.argmax())
    return peers[best] if cosines[best] > bar else None


def _insert(traces: list[Trace[T]], trace: Trace[T], size: int) -> None:
    if len(traces) >= size:
        traces.remove(min(traces, key=lambda held: held.strength))
    traces.append(trace)
