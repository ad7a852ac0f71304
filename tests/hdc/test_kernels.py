import hashlib
import itertools
import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import hdc
from hdc import Codebook

quick = settings(deadline=None, max_examples=40, derandomize=True)
KEYS = st.integers(0, 2**64 - 1)


def splitmix(value):
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    value = (value ^ value >> 27) * 0x94D049BB133111EB % 2**64
    return value ^ value >> 31


def keys(values):
    return np.array(values, dtype=np.uint64)


def digest(vectors):
    return hashlib.sha256(vectors.astype("<u8").tobytes()).hexdigest()[:16]


@quick
@given(KEYS)
@example(2**64 - 1)
def test_an_item_is_the_splitmix_stream_of_its_key(key):
    steps = (splitmix(key) + step * 0x9E3779B97F4A7C15 for step in range(1, 161))
    assert hdc.items(keys([key]))[0].tolist() == [splitmix(step % 2**64) for step in steps]


def test_items_of_neighbouring_keys_are_unrelated():
    vectors = hdc.items(np.arange(400, dtype=np.uint64) << np.uint64(8))
    pairs = np.concatenate([hdc.similarity(vectors[:n], vectors[n]) for n in range(1, 400)])
    assert pairs.mean() == pytest.approx(0.5, abs=0.0002)
    assert pairs.std() == pytest.approx(0.00494, rel=0.03)


@quick
@given(st.lists(st.lists(KEYS, max_size=20), max_size=6))
@example([list(range(size)) for size in (*range(36), 63, 64, 65, 255, 256, 1025)])
@example([[5, 5, 5, 6, 7]])
def test_encode_agrees_with_unpacking_and_summing(rows):
    offsets = np.cumsum([0, *map(len, rows)])
    encoded = hdc.encode(keys([key for row in rows for key in row]), offsets)
    assert encoded.shape == (len(rows), 160)
    for row, vector in zip(rows, encoded, strict=True):
        votes = 2 * hdc.unpack(hdc.items(keys(row))).sum(axis=0, dtype=np.int64) - len(row)
        assert np.array_equal(hdc.unpack(vector)[votes != 0], votes[votes != 0] > 0)
        assert np.array_equal(vector, hdc.Accumulator(votes).vector())


@pytest.mark.parametrize("vocabulary", [3, 5000, 2**62])
def test_a_long_batch_encodes_as_its_rows_do_alone(vocabulary):
    random = np.random.default_rng(0)
    sizes = random.integers(0, 9, size=9000)
    sizes[4500] = 9001
    offsets = np.cumsum([5, *sizes])
    features = random.integers(vocabulary, size=offsets[-1], dtype=np.uint64)
    alone = [hdc.encode(features, np.array(pair))[0] for pair in itertools.pairwise(offsets)]
    assert np.array_equal(hdc.encode(features, offsets), alone)
    assert np.array_equal(alone[4500], hdc.bundle(hdc.items(features[offsets[4500] :][:9001])))


def test_encode_reads_a_slice_and_overwrites_the_given_buffer():
    features, out = keys(range(10)), np.full((1, 160), 7, np.uint64)
    assert hdc.encode(features, np.array([3, 7], np.int32), out=out) is out
    assert np.array_equal(out, hdc.encode(keys([6, 5, 4, 3]), np.array([0, 4])))


@quick
@given(st.integers(0, 2**32), st.integers(0, 11), st.integers(0, 70), st.integers(0, 80))
def test_top_k_agrees_with_a_stable_sort(seed, asked, known, k):
    random = np.random.default_rng(seed)
    # Few distinct vectors, so that ties are common; complements are as far as can be.
    pool = random.integers(2**64, size=(6, 160), dtype=np.uint64)
    pool = np.concatenate([pool, ~pool])
    queries, vectors = pool[random.integers(12, size=asked)], pool[random.integers(12, size=known)]
    apart = (hdc.unpack(queries)[:, None] != hdc.unpack(vectors)).sum(axis=2)
    expected = np.argsort(apart, axis=1, kind="stable")[:, :k]
    rows, distances = hdc.top_k(queries, vectors, k)
    assert np.array_equal(rows, expected)
    assert np.array_equal(distances, np.take_along_axis(apart, expected, axis=1))


def test_top_k_takes_strided_input():
    vectors = hdc.items(keys(range(40)))
    rows, _ = hdc.top_k(np.asfortranarray(vectors[[4, 10]]), vectors[::2], 1)
    assert rows.tolist() == [[2], [5]]


def test_vectors_are_the_same_on_every_machine():
    """Stored indexes and exported memories depend on these bits."""
    book = Codebook(7)
    assert {
        "atom": digest(Codebook().atom("swap")),
        "seeded atom": digest(book.atom("swap")),
        "role": digest(book.role("protocol")),
        "levels": digest(book.levels("gas", 21)),
        "odd bundle": digest(hdc.encode(keys(range(17)), np.array([0, 17]))),
        "even bundle": digest(hdc.encode(keys(range(4)), np.array([0, 4]))),
    } == {
        "atom": "aa595821e9d1bdeb",
        "seeded atom": "63e332324ae01f88",
        "role": "2bc194d34b3ffcac",
        "levels": "97cf1167bc908618",
        "odd bundle": "b891bfed41e607b7",
        "even bundle": "7897a0fb93087d62",
    }


def test_seeds_kinds_and_names_give_unrelated_vectors():
    book = Codebook()
    vectors = [book.atom("a"), book.atom("b"), book.atom("\udc80"), book.role("a")]
    vectors += [book.levels("a", 2)[0], Codebook(1).atom("a")]
    for left, right in itertools.combinations(vectors, 2):
        assert hdc.similarity(left, right) == pytest.approx(0.5, abs=0.02)
    assert np.array_equal(hdc.items(keys([book.key("a")]))[0], vectors[0])


@pytest.mark.parametrize("count", [2, 5, 21, 100])
def test_levels_are_evenly_spaced(count):
    scale = Codebook().levels("volatility", count)
    for level in range(count):
        expected = np.abs(np.arange(count) - level) * 5120 / (count - 1)
        assert hdc.hamming(scale, scale[level]) == pytest.approx(expected, abs=1)


FOUR = keys(range(4))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: hdc.encode(np.arange(4), np.array([0, 4])), TypeError, "int64"),
        (lambda: hdc.encode(FOUR.reshape(2, 2), np.array([0, 2])), ValueError, "one dimension"),
        (lambda: hdc.encode(FOUR, np.array([0.0, 4.0])), TypeError, "integers"),
        (lambda: hdc.encode(FOUR, np.array([0, 5])), ValueError, "at most 4"),
        (lambda: hdc.encode(FOUR, np.array([-1, 4])), ValueError, "must rise"),
        (lambda: hdc.encode(FOUR, np.array([0, 3, 2])), ValueError, "must rise"),
        (lambda: hdc.encode(FOUR, np.array([0, 2, 4]), out=hdc.items(FOUR)), ValueError, "2 rows"),
        (lambda: hdc.encode(FOUR, np.arange(3), out=hdc.items(FOUR)[::2]), ValueError, "contig"),
        (lambda: hdc.top_k(hdc.items(FOUR), hdc.items(FOUR)[:, :80], 1), ValueError, "vectors"),
        (lambda: hdc.top_k(hdc.items(FOUR), hdc.items(FOUR), -1), ValueError, "negative"),
        (lambda: Codebook(-1), ValueError, "seed"),
        (lambda: Codebook().atom(5), TypeError, "text"),
        (lambda: Codebook().levels("gas", 1), ValueError, "between 2 and"),
    ],
)
def test_bad_input_never_reaches_a_kernel(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_a_cpu_without_avx512_gives_the_same_bits(tmp_path):
    code = "hdc.encode(np.arange(820, dtype=np.uint64), np.arange(41).cumsum())"
    script = f"import sys, hdc, numpy as np; sys.stdout.buffer.write({code}.tobytes())"
    plain = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    written = subprocess.check_output([sys.executable, "-c", script], env=os.environ | plain)
    assert written == hdc.encode(keys(range(820)), np.arange(41).cumsum()).tobytes()
