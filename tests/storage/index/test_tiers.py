import os
import threading
import zlib

import numpy as np
import pytest

import hdc
from benchmarks.fingerprints import encoded, observed
from benchmarks.index_recall import recalls
from storage.files import checked, faults
from storage.index import Cosine, Hamming, VectorIndex, file_set


def bit_vectors(count, seed=0):
    """Clustered, as fingerprints are."""
    features = np.random.default_rng(seed).random((count, 60)).argsort(axis=1)[:, :9]
    return hdc.encode(features.ravel().astype(np.uint64), np.arange(count + 1) * 9)


def float_vectors(count, seed=0):
    return np.random.default_rng(seed).normal(size=(count, 80)).astype(np.float32)


def keys(start, stop):
    return np.arange(start, stop, dtype=np.uint64)


def firsts(index, vectors):
    return [int(found.keys[0]) for found in index.search(vectors, 1)]


both_spaces = pytest.mark.parametrize(
    ("space", "make"),
    [(Hamming(), bit_vectors), (Cosine(80), float_vectors)],
    ids=["bits", "floats"],
)


@both_spaces
def test_every_insert_is_found_at_once_and_after_every_merge(tmp_path, space, make):
    index, vectors = VectorIndex(tmp_path, space, segment_vectors=700), make(1200)
    for start in range(0, 1200, 100):
        index.add(keys(start, start + 100), vectors[start : start + 100])
        assert firsts(index, vectors[start : start + 100]) == list(range(start, start + 100))
        if start % 500 == 400:
            assert index.merge(mark=start + 100)
    assert firsts(index, vectors) == list(range(1200))
    reopened = VectorIndex(tmp_path, space)
    assert (reopened.mark, [entry.stop for entry in reopened.entries]) == (1000, [700, 300])
    assert reopened.is_merged(keys(0, 1200)).tolist() == [True] * 1000 + [False] * 200
    assert firsts(reopened, vectors[:1000]) == list(range(1000))


def test_cosine_distances_agree_with_numpy_in_both_tiers(tmp_path):
    index, vectors = VectorIndex(tmp_path, Cosine(80)), float_vectors(200)
    index.add(keys(0, 100), vectors[:100] * 7)
    index.merge()
    index.add(keys(100, 200), vectors[100:])
    query = float_vectors(1, seed=1)
    expected = 1 - vectors @ query[0] / np.linalg.norm(vectors, axis=1) / np.linalg.norm(query)
    (found,) = index.search(query, 10)
    assert found.keys.tolist() == np.argsort(expected)[:10].tolist()
    assert found.distances == pytest.approx(np.sort(expected)[:10], abs=1e-5)


def test_recall_on_real_fingerprints_holds_across_merges(tmp_path, real_data):
    by_size = recalls(tmp_path, encoded(observed()[0]))
    assert len(by_size) >= 4
    assert min(by_size.values()) >= 0.99


@both_spaces
def test_short_answers_are_not_padded_and_repeats_count_once(tmp_path, space, make):
    index, vectors = VectorIndex(tmp_path, space, segment_vectors=2), make(3)
    assert [len(found.keys) for found in index.search(vectors, 5)] == [0, 0, 0]
    for _ in range(2):
        index.add(keys(7, 10).repeat(2), vectors.repeat(2, axis=0))
        index.add(keys(7, 10), vectors)
        for _ in range(2):
            assert [sorted(found.keys) for found in index.search(vectors, 5)] == [[7, 8, 9]] * 3
            index.merge()
    assert index.merged == 3


def test_queries_and_inserts_go_on_in_the_middle_of_a_merge(tmp_path):
    index, vectors = VectorIndex(tmp_path, Hamming()), bit_vectors(300)
    index.add(keys(0, 100), vectors[:100])
    index.merge()
    index.add(keys(100, 200), vectors[100:200])
    reached, resume = threading.Event(), threading.Event()
    faults.arm(lambda point: point == "index.published" and (reached.set(), resume.wait(60)))
    merging = threading.Thread(target=index.merge)
    try:
        merging.start()
        assert reached.wait(60)
        index.add(keys(200, 300), vectors[200:])
        assert firsts(index, vectors) == list(range(300))
    finally:
        faults.arm(None)
        resume.set()
        merging.join()
    assert (index.merged, firsts(index, vectors)) == (200, list(range(300)))


def test_a_reader_outlives_the_files_it_opened(tmp_path):
    writer, vectors = VectorIndex(tmp_path, Hamming()), bit_vectors(50)
    writer.add(keys(0, 50), vectors)
    writer.merge()
    reader = VectorIndex(tmp_path, Hamming())
    writer.clear()
    assert [path.name for path in tmp_path.iterdir()] == ["manifest"]
    assert firsts(reader, vectors) == list(range(50))


def test_a_stopped_merge_keeps_its_work_but_not_the_mark(tmp_path):
    index, vectors, stop = VectorIndex(tmp_path, Hamming()), bit_vectors(40), threading.Event()
    index.add(keys(0, 20), vectors[:20])
    index.add_computed(keys(20, 40), lambda: stop.set() or vectors[20:])
    assert not index.merge(mark=40, stop=stop)
    assert (index.merged, index.mark, firsts(index, vectors)) == (20, 0, list(range(40)))
    assert index.merge(mark=40)
    assert (index.merged, index.mark) == (40, 40)


def test_a_large_file_is_hashed_only_once_touched(tmp_path, monkeypatch):
    index = VectorIndex(tmp_path, Hamming())
    index.add(keys(0, 20), bit_vectors(20))
    index.merge(mark=20)
    hashed = []
    monkeypatch.setattr(file_set, "ALWAYS_HASHED_BYTES", 0)
    monkeypatch.setattr(checked, "crc32", lambda data: hashed.append(len(data)) or zlib.crc32(data))
    assert (VectorIndex(tmp_path, Hamming()).mark, hashed) == (20, [])
    (path,) = tmp_path.glob("*.usearch")
    VectorIndex(tmp_path, Hamming(), thorough=True)
    assert hashed == [path.stat().st_size]
    with path.open("r+b") as file:
        file.seek(5000)
        file.write(b"damage")
    os.utime(path, (0, 0))  # the clock may not have ticked since the merge
    damaged = VectorIndex(tmp_path, Hamming())
    assert (damaged.mark, damaged.merged) == (0, 0)
    assert [e.args for e in damaged.problems] == [(path, "the bytes from 0 on fail their checksum")]


def test_files_of_another_space_or_tag_are_not_used(tmp_path):
    index = VectorIndex(tmp_path, Cosine(80), tag="one")
    index.add(keys(0, 5), float_vectors(5))
    index.merge()
    opened = [(Cosine(80), "one"), (Cosine(80), "two"), (Cosine(81), "one"), (Hamming(), "one")]
    assert [VectorIndex(tmp_path, space, tag=tag).merged for space, tag in opened] == [5, 0, 0, 0]


@pytest.mark.parametrize(
    ("space", "given", "vectors", "error", "words"),
    [
        (Hamming(), keys(0, 1), np.zeros((1, 1280), np.int8), TypeError, "int8"),
        (Hamming(), keys(0, 1), np.zeros((1, 80), np.uint64), ValueError, r"\(n, 160\)"),
        (Hamming(), keys(0, 2), np.zeros((1, 160), np.uint64), ValueError, "2 keys for 1"),
        (Hamming(), np.arange(1), np.zeros((1, 160), np.uint64), TypeError, "uint64"),
        (Hamming(), ~keys(0, 1), np.zeros((1, 160), np.uint64), ValueError, "reserved"),
        (Cosine(2), keys(0, 1), np.zeros((1, 2), np.float32), ValueError, "all zeros"),
        (Cosine(2), keys(0, 1), np.full((1, 2), np.nan, np.float32), ValueError, "not finite"),
    ],
)
def test_bad_vectors_are_refused(tmp_path, space, given, vectors, error, words):
    with pytest.raises(error, match=words):
        VectorIndex(tmp_path, space).add(given, vectors)
