import numpy as np
import pytest

import pipeline.core
from pipeline.core import CognitiveTier, GolemId, TickArena
from pipeline.core.errors import ConfigError, UsageError
from pipeline.core.tiers import deliberation_threshold, surprise_of, tier_for


def test_every_public_name_loads():
    assert [
        getattr(pipeline.core, n).__name__ for n in pipeline.core.__all__
    ] == pipeline.core.__all__


def test_an_id_survives_its_text():
    made = GolemId.new()
    assert GolemId.parse(str(made)) == made != GolemId.new()
    with pytest.raises(UsageError, match="UUID"):
        GolemId.parse("golem")


def test_the_default_gate_splits_alerts_80_16_4():
    tiers = [tier_for(surprise_of((rank + 0.5) / 100), 0.3) for rank in range(100)]
    assert [tiers.count(tier) for tier in CognitiveTier] == [80, 16, 4]
    with pytest.raises(ConfigError, match="3 is not a cognitive tier"):
        CognitiveTier(3)


def test_the_threshold_follows_confidence_vitality_and_arousal():
    moved = deliberation_threshold(0.3, confidence=1, vitality=0, arousal=-1)
    assert moved == pytest.approx(0.3 * 1.5 * 0.7 * 0.8)
    assert (deliberation_threshold(0), deliberation_threshold(1)) == (0.05, 0.8)


def test_arena_arrays_are_apart_and_aligned_even_past_its_capacity():
    arena = TickArena(initial_bytes=256)
    arrays = [arena.copy(np.full((size, 3), size, np.uint16)) for size in (1, 5, 500, 7)]
    assert all((array == len(array)).all() and array.ctypes.data % 64 == 0 for array in arrays)


def test_the_arena_grows_to_a_batch_but_not_past_its_bound():
    arena = TickArena(initial_bytes=64, max_bytes=4096)
    batches = []
    for size in (1000, 1000, 1000, 10**6):
        batches.append(arena.alloc(size, np.uint8))
        arena.reset()
    assert np.shares_memory(batches[1], batches[2])
    assert arena.capacity_bytes == 4096
