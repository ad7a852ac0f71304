import numpy as np
import pytest

import hdc
from hdc.memory import Hippocampus


def fields(*keys):
    return hdc.bundle(hdc.items(np.array(keys, np.uint64)))


EPISODE = fields(*range(9))


def cycle_of_promotion(memory, before_each=lambda: None, cycles=40):
    for cycle in range(1, cycles + 1):
        before_each()
        if memory.consolidate().promoted:
            return cycle
    return None


def test_a_third_of_an_episode_completes_it_from_staging():
    memory = Hippocampus()
    memory.store(fields(*range(20, 29)), "other", strength=0.6)
    memory.store(EPISODE, "wanted", strength=0.6)
    (match,) = memory.recall(fields(0, 1, 2))
    assert (match.trace.episode, match.completed) == ("wanted", True)
    assert match.cosine == pytest.approx(0.43, abs=0.04)


def test_a_random_cue_brings_back_nothing_though_half_its_bits_agree():
    memory = Hippocampus()
    memory.store(EPISODE, "severe", strength=0.9, charge=1.0)
    memory.consolidate()
    memory.store(fields(*range(20, 29)), "staged", strength=0.9)
    for key in range(100, 150):
        assert hdc.similarity(fields(key), EPISODE) > 0.35
        assert memory.recall(fields(key)) == []


def test_staging_is_asked_only_when_long_term_memory_has_no_good_match():
    memory = Hippocampus()
    memory.store(EPISODE, "old", strength=0.9, charge=1.0)
    memory.consolidate()
    memory.store(fields(*range(5, 14)), "staged", strength=0.6)
    assert [m.trace.episode for m in memory.recall(fields(*range(2, 11)))] == ["old"]
    assert memory.recall(fields(*range(8, 14)))[0].trace.episode == "staged"


def test_a_trace_that_has_nearly_faded_completes_nothing():
    memory = Hippocampus()
    memory.store(EPISODE, "faint", strength=0.25)
    assert memory.recall(EPISODE) == []


def test_time_alone_does_not_promote_a_middling_trace():
    memory = Hippocampus()
    memory.store(EPISODE, "middling", strength=0.6)
    assert cycle_of_promotion(memory, cycles=18) is None
    assert memory.staging == memory.long_term == []


def test_a_strong_trace_and_a_repeated_one_are_promoted_on_the_third_cycle():
    strong, repeated = Hippocampus(), Hippocampus()
    strong.store(EPISODE, "strong", strength=0.9)
    assert cycle_of_promotion(strong) == 3
    repeated.store(EPISODE, "repeated", strength=0.6)
    assert cycle_of_promotion(repeated, lambda: repeated.store(EPISODE, "", strength=0.6)) == 3
    assert [trace.episode for trace in repeated.long_term] == ["repeated"]


def test_cycles_spent_too_weak_do_not_count_as_survived():
    memory = Hippocampus()
    memory.store(EPISODE, "late", strength=0.5)
    assert cycle_of_promotion(memory, cycles=5) is None
    memory.store(EPISODE, "late", strength=0.9)
    assert cycle_of_promotion(memory) == 3


def test_the_fast_track_skips_the_wait_but_not_the_strength_and_novelty_gates():
    memory = Hippocampus()
    memory.store(EPISODE, "weak", strength=0.4, charge=0.9)
    memory.store(fields(*range(20, 29)), "severe", strength=0.46, charge=0.9)
    assert [trace.episode for trace in memory.consolidate().promoted] == ["severe"]
    memory.store(fields(*range(20, 28), 99), "one field changed", strength=0.9, charge=0.9)
    memory.store(fields(*range(20, 27), 97, 98), "two changed", strength=0.9, charge=0.9)
    done = memory.consolidate()
    assert ([trace.episode for trace in done.promoted], done.reinforced) == (["two changed"], 1)


def test_twenty_look_alikes_in_one_cycle_promote_one():
    memory = Hippocampus()
    for last in range(100, 120):
        memory.store(fields(*range(8), last), last, strength=0.9, charge=0.9)
    assert len(memory.staging) == 20
    done = memory.consolidate()
    assert (len(done.promoted), done.reinforced, len(memory.long_term)) == (1, 19, 1)


def test_low_coherence_blocks_the_cycle_and_loses_nothing():
    memory = Hippocampus()
    memory.store(EPISODE, "severe", strength=0.9, charge=0.9)
    assert memory.consolidate(0.34).blocked
    assert [trace.strength for trace in memory.staging] == [0.9]
    assert len(memory.consolidate(0.35).promoted) == 1


def test_kinds_never_merge_and_a_full_store_drops_its_weakest():
    memory = Hippocampus(staging_size=3)
    for kind, strength in zip("abcd", (0.7, 0.3, 0.6, 0.5), strict=True):
        memory.store(EPISODE, kind, strength=strength, kind=kind)
    assert [trace.episode for trace in memory.staging] == ["a", "c", "d"]


@pytest.mark.parametrize("bad", [float("nan"), -0.1, 1.1])
def test_a_strength_out_of_range_is_refused(bad):
    with pytest.raises(ValueError, match="strength must be between 0 and 1"):
        Hippocampus().store(EPISODE, "", strength=bad)
