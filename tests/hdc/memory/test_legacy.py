import dataclasses

import numpy as np
import pytest

import hdc
from hdc.memory import Ancestors, compress


def situations(count, first=0):
    return hdc.items(np.arange(first, first + count, dtype=np.uint64))


def heir(keys, **options):
    ancestors = Ancestors()
    ancestors.absorb(compress(keys, [str(row) for row in range(len(keys))], **options))
    return ancestors


def recall_rate(ancestors, keys, step=1):
    rows = range(0, len(keys), step)
    return np.mean(
        [[x.text for x in ancestors.recall(keys[row])[:1]] == [str(row)] for row in rows]
    )


def test_a_thousand_pairs_need_shards():
    keys = situations(1000)
    assert recall_rate(heir(keys), keys, 10) >= 0.99
    assert recall_rate(heir(keys, shard_pairs=1000), keys, 10) < 0.3


def test_false_hits_stay_near_one_in_a_hundred_queries_however_many_candidates():
    for count in (20, 1000):
        ancestors = heir(situations(count))
        assert sum(len(ancestors.recall(key)) for key in situations(300, 5000)) <= 9


def test_of_overlapping_situations_the_right_one_comes_first():
    values = np.random.default_rng(1).permutation(5**4)[:100]
    features = np.array([[v // 5**f % 5 + 10 * f for f in range(4)] for v in values], np.uint64)
    keys = hdc.encode(features.ravel(), np.arange(0, 401, 4))
    assert recall_rate(heir(keys), keys) >= 0.95


def test_stored_situations_are_recognised_and_strangers_are_not():
    keys = situations(100)
    ancestors = heir(keys)
    assert all(ancestors.has_seen(key) for key in keys)
    assert sum(ancestors.has_seen(key) for key in situations(100, 5000)) <= 4
    assert not Ancestors().has_seen(keys[0])


def test_a_distant_generation_is_recalled_as_well_as_a_parent():
    ancestors = Ancestors()
    for back in range(1, 6):
        lessons = [str(row) for row in range(100)]
        ancestors.absorb(compress(situations(100, back * 100), lessons), generations_back=back)
    for back in range(1, 6):
        assert recall_rate(ancestors, situations(100, back * 100), 5) == 1


def test_distance_only_ranks_and_its_weight_is_not_rounded():
    ancestors, key = Ancestors(), situations(1)
    for back in (10, 1, 20, 5):
        ancestors.absorb(compress(key, [f"from {back}"]), generations_back=back)
    weights = [round(lesson.weight, 2) for lesson in ancestors.recall(key[0])]
    assert weights == [0.85, 0.44, 0.2, 0.04]


def test_a_tenth_of_the_bits_flipped_loses_next_to_nothing():
    keys = situations(100)
    (shard,) = compress(keys, [str(row) for row in range(100)])
    noise = hdc.pack(np.random.default_rng(0).random(hdc.DIMENSIONS) < 0.1)
    ancestors = Ancestors()
    ancestors.absorb([dataclasses.replace(shard, pairs=shard.pairs ^ noise)])
    assert recall_rate(ancestors, keys) >= 0.97


def test_likeness_estimates_the_cosine_with_the_stored_situation():
    keys = situations(16)
    query = keys[3] ^ hdc.pack(np.arange(hdc.DIMENSIONS) % 5 == 0)
    assert heir(keys).recall(query)[0].likeness == pytest.approx(0.6, abs=0.15)
    assert heir(keys).recall(query, min_likeness=0.85) == []


def test_each_situation_needs_a_lesson():
    with pytest.raises(ValueError, match="2 situations for 1 lessons"):
        compress(situations(2), ["only one"])
