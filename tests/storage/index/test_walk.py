import numpy as np
import pytest
from usearch.index import Index

import hdc
from storage.index import Hamming, VectorIndex, walk
from storage.index.layout import GraphLayout

COUNT = 600


@pytest.fixture(scope="module")
def vectors():
    features = np.random.default_rng(0).random((COUNT + 20, 60)).argsort(axis=1)[:, :9]
    return hdc.encode(features.ravel().astype(np.uint64), np.arange(COUNT + 21) * 9)


@pytest.fixture(scope="module")
def keys():
    return np.random.default_rng(1).integers(2**64 - 1, size=COUNT, dtype=np.uint64)


@pytest.fixture(scope="module")
def graph(vectors, keys):
    """Few links, so that it has several levels."""
    graph = Index(ndim=10_240, metric="hamming", dtype="b1", connectivity=8)
    graph.add(keys, vectors[:COUNT].view(np.uint8), threads=1)
    return graph


def layout_of(saved):
    return GraphLayout(np.frombuffer(bytes(saved), np.uint8))


def test_the_layout_agrees_with_usearch(graph, vectors, keys):
    layout = layout_of(graph.save())
    assert layout.top_level == graph.max_level >= 2
    assert np.array_equal(layout.keys_of(np.arange(COUNT)), keys)
    assert np.array_equal(layout.vectors.view(np.uint64), vectors[:COUNT])
    assert layout.halves[layout.starts].sum() == graph.levels_stats[0].edges


@pytest.mark.parametrize(
    "spoil",
    [
        lambda saved: saved[:5],
        lambda saved: saved[:5000],
        lambda saved: saved[:-2],
        lambda saved: saved + bytes(2),
        lambda saved: saved.replace(b"usearch\x02", b"usearch\x03"),
    ],
)
def test_any_other_layout_is_refused(graph, spoil):
    with pytest.raises(ValueError, match="usearch"):
        layout_of(spoil(bytes(graph.save())))


@pytest.mark.parametrize("k", [1, 10, COUNT, 10**30])
def test_a_search_as_wide_as_the_graph_is_exact(graph, vectors, keys, k):
    rows, distances = hdc.top_k(vectors[COUNT:], vectors[:COUNT], min(k, COUNT))
    found = walk.nearest(layout_of(graph.save()), vectors[COUNT:], k, COUNT)
    assert np.array_equal([apart for _, apart in found], distances)
    assert np.array_equal([near for near, _ in found], keys[rows])


def test_rotten_links_cannot_lead_outside_the_file(graph, vectors, keys):
    saved = np.frombuffer(graph.save(), np.uint8).copy()
    GraphLayout(saved).halves[:] = 0xFFFF
    for near, _ in walk.nearest(layout_of(saved), vectors[COUNT:], 10, 64):
        assert 1 <= len(near) <= 2  # the entry, and the last slot


def test_vectors_with_equal_heads_are_told_apart(tmp_path, vectors):
    alike = vectors[:40].copy()
    alike[:, : walk.HEAD_BITS // 64] = 0
    index = VectorIndex(tmp_path, Hamming())
    index.add(np.arange(40, dtype=np.uint64), alike)
    index.merge()
    assert [found.keys[0] for found in index.search(alike, 1, effort=1)] == list(range(40))


def test_a_graph_is_built_on_heads_also_once_reloaded(graph, vectors):
    for saved in (None, layout_of(graph.save())):
        grown = Hamming().graph(saved)
        grown.add(7, vectors[-1].view(np.uint8))
        twin = vectors[-1].copy()
        twin[walk.HEAD_BITS // 64 :] = 0
        twin[0] ^= np.uint64(0b111)
        assert grown.search(twin.view(np.uint8), 1, exact=True).to_list() == [(7, 3.0)]


def test_a_merge_on_several_threads_loses_nothing(tmp_path, vectors, keys):
    index = VectorIndex(tmp_path, Hamming(), segment_vectors=400)
    index.add(keys, vectors[:COUNT])
    index.merge(threads=4)
    assert index.is_merged(keys).all()
    assert [found.keys[0] for found in index.search(vectors[:COUNT], 1)] == keys.tolist()


def links_of(layout):
    lists = (layout.halves[start:][: 2 + 2 * layout.base_links] for start in layout.starts)
    return [links[1 : 1 + links[0]].tolist() for links in (one.view("<u4") for one in lists)]


def test_polishing_only_adds_ways_in_and_usearch_can_go_on(tmp_path, vectors, keys):
    layouts = []
    for polish in (False, True):
        index = VectorIndex(tmp_path / str(polish), Hamming())
        index.add(keys, vectors[:COUNT])
        index.merge(polish=polish)
        (path,) = (tmp_path / str(polish)).glob("*.usearch")
        layouts.append(layout_of(path.read_bytes()))
    plain, polished = map(links_of, layouts)
    for slot, (before, after) in enumerate(zip(plain, polished, strict=True)):
        assert after[: len(before)] == before
        assert len({slot, *after}) == len(after) + 1
    heads = vectors[:COUNT].copy()
    heads[:, walk.HEAD_BITS // 64 :] = 0
    pairs = [
        (slot, near) for slot, row in enumerate(hdc.top_k(heads, heads, 7)[0]) for near in row[1:]
    ]
    lacking = [
        sum(slot not in links[near] and len(links[near]) < 96 for slot, near in pairs)
        for links in (plain, polished)
    ]
    assert lacking[1] < lacking[0] / 20
    index.add(np.arange(20, dtype=np.uint64), vectors[COUNT:])
    index.merge()
    reopened = VectorIndex(tmp_path / "True", Hamming(), thorough=True)
    assert [found.keys[0] for found in reopened.search(vectors, 1)] == [*keys, *range(20)]


def test_polishing_leaves_full_lists_alone(graph, keys):
    layout = GraphLayout(np.frombuffer(graph.save(), np.uint8).copy())
    walk.link_back(layout)
    assert max(map(len, links_of(layout))) == layout.halves[layout.starts].max() == 16
    assert np.array_equal(layout.keys_of(np.arange(COUNT)), keys)
