"""One chain's drift and regimes, from all the shards that it is spread over.

They are joined on reading. Drift and regimes move scores, and a score must not depend on how far
another shard has got.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from msgspec.structs import replace

from hdc.memory.regimes import TransitionDetector
from hdc.memory.world import Spell, WorldModel
from pipeline.learning.memories.regimes import SPACE, RegimesState
from pipeline.learning.memories.results import Drift
from pipeline.learning.memories.scales import SCALES

_SEVERITIES = ("healthy", "warning", "critical")


def joined_drift(shards: Sequence[list[Drift]]) -> list[Drift]:
    """Make one window of the shards' windows that cover mostly the same blocks, oldest first."""
    if len(shards) == 1:
        return shards[0]
    closings = [
        (time, shard, list(reports))
        for shard, own in enumerate(shards)
        for time, reports in groupby(own, lambda drift: drift.time)
    ]
    windows: list[dict[int, list[Drift]]] = []
    for _, shard, reports in sorted(closings, key=lambda closing: closing[:2]):
        last = windows[-1] if windows else {}
        if shard not in last and any(_coincide(reports[0], each[0]) for each in last.values()):
            last[shard] = reports
        else:
            windows.append({shard: reports})
    return [d for window in windows for d in _worst([d for own in window.values() for d in own])]


def _coincide(one: Drift, other: Drift) -> bool:
    shared = min(one.to_block, other.to_block) - max(one.from_block, other.from_block)
    return 2 * shared >= min(each.to_block - each.from_block for each in (one, other))


def _worst(reports: list[Drift]) -> Iterator[Drift]:
    for protocol in dict.fromkeys(drift.protocol for drift in reports):
        own = [drift for drift in reports if drift.protocol == protocol]
        yield replace(
            max(own, key=lambda drift: (_SEVERITIES.index(drift.severity), drift.distance)),
            time=max(drift.time for drift in reports),
            from_block=min(drift.from_block for drift in own),
            to_block=max(drift.to_block for drift in own),
            transactions=sum(drift.transactions for drift in own),
        )


def joined_regimes(shards: Sequence[RegimesState], theta_seconds: int) -> RegimesState:
    """Give each signal the median of the shards' levels, and find the regimes in those."""
    shards = [state for state in shards if state.spells]
    if len(shards) < 2:
        return shards[0] if shards else RegimesState()
    spells = [spell for state in shards for spell in state.spells]
    heights = {s.end: s.last + 1 for s in spells} | {
        s.start: s.first for s in spells if s.start < s.end
    }
    waiting = sorted(spells, key=lambda spell: spell.start, reverse=True)
    world, held = WorldModel(), list[Spell]()
    for start, end in pairwise(sorted(heights)):
        while waiting and waiting[-1].start <= start:
            held.append(waiting.pop())
        if held := [spell for spell in held if spell.end >= end]:
            state = _median(held, world.spells[-1].state if world.spells else {})
            first = heights[start]
            world.record(Spell(start, end, first, max(heights[end] - 1, first), state))
    newest = max(shards, key=lambda state: state.spells[-1].end)
    if (last := newest.spells[-1]).start == last.end:  # a producer's signals, just heard
        world.record(last)
    joined = list(world.spells)
    return replace(
        newest,
        spells=joined,
        regime_starts=list(_starts(joined, theta_seconds)),
        profiles=shards[0].profiles,
    )


def _median(spells: list[Spell], previous: dict[str, str]) -> dict[str, str]:
    """Between two middle levels, the one nearest to the previous level stands."""
    state = {}
    for signal in dict.fromkeys(signal for spell in spells for signal in spell.state):
        levels = [spell.state[signal] for spell in spells if signal in spell.state]
        if scale := SCALES.get(signal):
            steps = sorted(map(scale.index, levels))
            low, high = steps[(len(steps) - 1) // 2], steps[len(steps) // 2]
            was = scale.index(previous[signal]) if signal in previous else (len(scale) - 1) // 2
            state[signal] = scale[min(max(was, low), high)]
        else:
            state[signal] = Counter(levels).most_common(1)[0][0]
    return state


def _starts(spells: list[Spell], theta_seconds: int) -> Iterator[int]:
    transitions, since = TransitionDetector(SPACE), 0
    for spell in spells:
        ticks = spell.end // theta_seconds - spell.start // theta_seconds
        for _ in range(min(ticks, transitions.patience)):
            since = since if transitions.away else spell.start
            if transitions.observe(spell.state):
                yield since
