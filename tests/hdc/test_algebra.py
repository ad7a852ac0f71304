import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hdc
from hdc import Accumulator

quick = settings(deadline=None, max_examples=25, derandomize=True)
SEEDS = st.integers(0, 2**32)


def random_vectors(seed, count):
    return np.random.default_rng(seed).integers(2**64, size=(count, 160), dtype=np.uint64)


def test_bit_i_lives_in_word_i_over_64():
    vector = hdc.pack(np.isin(np.arange(10_240), [0, 63, 65, 10_239]))
    assert vector[[0, 1, 159]].tolist() == [1 + 2**63, 2, 2**63]
    assert np.flatnonzero(hdc.unpack(vector)).tolist() == [0, 63, 65, 10_239]


@quick
@given(SEEDS)
def test_hamming_agrees_with_comparing_bits(seed):
    vectors = random_vectors(seed, 4)
    bits = hdc.unpack(vectors)
    expected = (bits != bits[0]).sum(axis=1)
    assert hdc.hamming(vectors, vectors[0]).tolist() == expected.tolist()
    assert hdc.similarity(vectors[1], vectors[0]) == 1 - expected[1] / 10_240


@quick
@given(SEEDS)
def test_binding_is_its_own_inverse_and_keeps_distances(seed):
    role, left, right = random_vectors(seed, 3)
    assert np.array_equal(hdc.bind(hdc.bind(role, left), role), left)
    assert hdc.hamming(hdc.bind(role, left), hdc.bind(role, right)) == hdc.hamming(left, right)


@quick
@given(SEEDS, st.one_of(st.integers(-30_000, 30_000), st.sampled_from([0, 64, -64, 10_240])))
def test_permute_agrees_with_rolling_bits(seed, steps):
    vectors = random_vectors(seed, 2)
    expected = np.roll(hdc.unpack(vectors), steps, axis=1)
    assert np.array_equal(hdc.unpack(hdc.permute(vectors, steps)), expected)


@quick
@given(SEEDS, st.lists(st.integers(-8, 8), min_size=1, max_size=9))
def test_bundle_follows_the_weighted_majority(seed, quarters):
    vectors, weights = random_vectors(seed, len(quarters)), np.array(quarters) / 4
    votes = weights @ (2.0 * hdc.unpack(vectors) - 1)
    bits = hdc.unpack(hdc.bundle(vectors, weights))
    assert np.array_equal(bits[votes != 0], votes[votes != 0] > 0)


@pytest.mark.parametrize("size", [2, 4, 6, 8, 10, 32])
def test_unrelated_bundles_of_even_size_are_no_closer_than_chance(size):
    bundles = [hdc.bundle(random_vectors(seed, size)) for seed in range(30)]
    pairs = [hdc.similarity(a, b) for a, b in itertools.combinations(bundles, 2)]
    assert np.mean(pairs) == pytest.approx(0.5, abs=0.002)
    assert hdc.unpack(np.stack(bundles)).mean() == pytest.approx(0.5, abs=0.006)


def test_tie_breaks_do_not_pile_up_in_prototypes():
    def prototype(first):
        return hdc.bundle([hdc.bundle(random_vectors(first + n, 4)) for n in range(200)])

    assert hdc.similarity(prototype(0), prototype(1000)) == pytest.approx(0.5, abs=0.02)


def test_similarity_grows_with_each_shared_field():
    ours, theirs = random_vectors(1, 4), random_vectors(2, 4)
    found = [
        hdc.similarity(hdc.bundle(ours), hdc.bundle([*ours[:shared], *theirs[shared:]]))
        for shared in range(5)
    ]
    assert found == pytest.approx([0.5, 0.58, 0.64, 0.72, 1.0], abs=0.02)


@pytest.mark.parametrize(("cycles", "left"), [(14, 0.488), (46, 0.094), (300, 0.0)])
def test_decay_never_stalls(cycles, left):
    memory = Accumulator()
    memory.add(random_vectors(0, 1), 5)
    for _ in range(cycles):
        memory.decay(0.95)
    assert np.abs(memory.votes) / 5 == pytest.approx(left, abs=0.001)
    assert memory.weight / 5 == pytest.approx(left, abs=0.001)


def test_a_decayed_episode_gives_way_to_new_ones():
    old, *later = random_vectors(3, 31)
    memory = Accumulator()
    memory.add(old, 5)
    for vector in later:
        memory.decay(0.95**10)
        memory.add(vector)
    assert hdc.similarity(memory.vector(), old) == pytest.approx(0.5, abs=0.02)


def test_decay_alone_flips_no_bit_not_even_a_tied_one():
    memory = Accumulator()
    memory.add(random_vectors(4, 2))
    before = memory.vector()
    memory.decay(0.9)
    assert np.array_equal(memory.vector(), before)


@pytest.mark.parametrize("cut", [0, 1, 13])
def test_a_restored_accumulator_carries_on_bit_for_bit(cut):
    vectors, weights = random_vectors(5, 30), np.random.default_rng(5).normal(size=30)
    whole, first = Accumulator(), Accumulator()
    whole.add(vectors, weights)
    first.add(vectors[:cut], weights[:cut])
    restored = Accumulator(first.votes, first.weight)
    restored.add(vectors[cut:], weights[cut:])
    assert (restored.votes.tobytes(), restored.weight) == (whole.votes.tobytes(), whole.weight)


TWO = random_vectors(0, 2)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: hdc.bind(TWO.view(np.int64), TWO), TypeError, "int64"),
        (lambda: hdc.hamming([1, 2], TWO), TypeError, "got list"),
        (lambda: hdc.hamming(TWO[:, :159], TWO), ValueError, r"\(2, 159\)"),
        (lambda: hdc.bind(TWO, random_vectors(0, 3)), ValueError, "2 and 3"),
        (lambda: hdc.bundle([]), ValueError, "at least one"),
        (lambda: hdc.bundle(TWO, [1, 2, 3]), ValueError, "one weight or 2"),
        (lambda: hdc.bundle(TWO, [1, np.nan]), ValueError, "finite"),
        (lambda: hdc.pack([1, 0]), ValueError, "10240"),
        (lambda: Accumulator().decay(1.5), ValueError, "between 0 and 1"),
        (lambda: Accumulator().decay(np.nan), ValueError, "between 0 and 1"),
        (lambda: Accumulator(np.zeros(5)), ValueError, "10240"),
        (lambda: Accumulator(np.full(10_240, np.inf)), ValueError, "finite"),
    ],
)
def test_bad_operands_are_named(call, error, words):
    with pytest.raises(error, match=words):
        call()
