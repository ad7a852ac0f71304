import numpy as np
import pytest

from hdc.memory import (
    RegimeAttention,
    RegimeClassifier,
    Spell,
    StateSpace,
    TransitionDetector,
    WorldModel,
)
from hdc.memory.world import prevailing

SPACE = StateSpace(dict.fromkeys("abcde", "0123"))


def state(levels):
    return dict(zip("abcde", levels, strict=False))


def test_each_level_further_is_evenly_less_alike():
    near = [
        SPACE.cosine(SPACE.votes(state("01111")), SPACE.votes(state(f"{n}1111"))) for n in "0123"
    ]
    assert near == pytest.approx([1, 14 / 15, 13 / 15, 12 / 15], abs=0.01)


def test_a_new_name_counts_at_once_and_a_strange_state_has_none():
    regimes = RegimeClassifier(SPACE)
    assert regimes.classify(state("11111")) is None
    for name, levels in (("calm", "11111"), ("rush", "33111"), ("rush", "33211")):
        regimes.label(name, state(levels))
        assert regimes.classify(state(levels))[0] == name
    assert regimes.classify(state("12111"))[0] == "calm"
    assert regimes.classify(state("00330")) is None


def test_flicker_and_brief_spikes_are_no_transition_but_a_lasting_move_is():
    detector, rng = TransitionDetector(SPACE), np.random.default_rng(0)
    assert [detector.observe(s) for s in ({}, state("111"), state("11111"))] == [False, True, False]
    flicker = ["".join(map(str, rng.integers(0, 3, 2))) + "111" for _ in range(200)]
    assert not any(detector.observe(state(s)) for s in [*flicker, "31111", "31111", "11111"])
    assert [detector.observe(state("31111")) for _ in range(5)] == [
        False,
        False,
        True,
        False,
        False,
    ]


def test_profiles_come_back_exactly_however_unevenly_they_were_recorded():
    attention, rng = RegimeAttention(SPACE), np.random.default_rng(0)
    regimes = ["00000", "33000", "00330", "30303", "33333"]
    profiles = [dict(enumerate(rng.dirichlet(np.ones(5)).tolist())) for _ in regimes]
    for times, (levels, profile) in enumerate(zip(regimes, profiles, strict=True)):
        for _ in range(3**times):
            attention.record(state(levels), profile)
    assert [attention.recall(state(levels)) for levels in regimes] == profiles
    assert attention.recall(state("10000")) == profiles[0]
    assert attention.recall(state("03030")) is None


def test_attention_is_bounded_and_refuses_nan():
    attention = RegimeAttention(SPACE, capacity=1)
    attention.record(state("00000"), {"gas": 2.0})
    attention.record(state("33333"), {"gas": 0.5})
    assert attention.recall(state("00000")) is None
    with pytest.raises(ValueError, match="finite"):
        attention.record(state("00000"), {"gas": float("nan")})


@pytest.mark.parametrize("signals", [1, 2, 5, 32])
def test_when_is_an_exact_conjunction(signals):
    levels = np.random.default_rng(signals).integers(2, size=(150, signals))
    world = WorldModel()
    for time, row in enumerate(levels):
        world.record(
            Spell(2 * time, 2 * time + 1, 0, 0, {f"s{i}": f"l{v}" for i, v in enumerate(row)})
        )
    for count in {1, min(2, signals), min(5, signals)}:
        runs = world.when({f"s{i}": "l1" for i in range(count)})
        expected = 2 * np.flatnonzero(levels[:, :count].all(axis=1))
        assert [run[0].start for run in runs] == expected.tolist() != []


def test_history_is_bounded_merges_repeats_and_does_not_bridge_holes():
    world = WorldModel(capacity=3)
    for start, level in ((0, "low"), (10, "high"), (20, "high"), (90, "high"), (100, "low")):
        world.record(Spell(start, start + 10, start, start, {"gas": level}))
    runs = world.when({"gas": "high"})
    assert [(run[0].start, run[-1].end) for run in runs] == [(10, 30), (90, 100)]
    assert len(world.when({"gas": "low"})) == 1
    assert prevailing(world.spells) == {"gas": "high"}
