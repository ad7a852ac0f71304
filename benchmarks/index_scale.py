"""Indexed top-10 beside FAISS, on one core. `python -m benchmarks.index_scale 500000` is slow."""

import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import hdc
from benchmarks.fingerprints import encoded, grown, observed
from benchmarks.timing import best_seconds, peer
from storage.index import Hamming, VectorIndex
from storage.index.spaces import CONNECTIVITY, EXPANSION_ADD

QUERIES = 256
RECALL = 0.99
EFFORTS = (16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 1024)

Search = Callable[[hdc.Vector], NDArray[Any]]
"""Gives the distances of each query's ten nearest."""


def main(size: int = 50_000) -> None:
    seeds, origin = observed()
    fingerprints = encoded(grown(seeds, size + QUERIES))
    vectors, queries = fingerprints[:size], fingerprints[size:]
    print(f"{size:,} distinct fingerprints, grown from the {len(seeds):,} of {origin}")
    _, truth = hdc.top_k(queries, vectors, 10)
    with tempfile.TemporaryDirectory() as folder:
        searches = dict([_tuned("VectorIndex", _ours(Path(folder), vectors), queries, truth)])
        if faiss := peer("faiss", "faiss-cpu"):
            faiss.omp_set_num_threads(1)
            flat = faiss.IndexBinaryFlat(hdc.DIMENSIONS)
            flat.add(vectors.view(np.uint8))
            searches["FAISS IndexBinaryFlat"] = lambda some: flat.search(some.view(np.uint8), 10)[0]
            searches.update(
                [_tuned("FAISS IndexBinaryHNSW", _hnsw(faiss, vectors), queries, truth)]
            )
        _report(searches, queries, truth)


def _ours(folder: Path, vectors: hdc.Vector) -> Callable[[int, hdc.Vector], NDArray[Any]]:
    index, started = VectorIndex(folder, Hamming()), time.perf_counter()
    for start in range(0, len(vectors), 65_536):
        part = vectors[start : start + 65_536]
        index.add(np.arange(start, start + len(part), dtype=np.uint64), part)
        index.merge()
    print(f"VectorIndex merges {len(vectors) / (time.perf_counter() - started):,.0f} vectors/s")
    return lambda effort, some: np.stack(
        [n.distances for n in index.search(some, 10, effort=effort)]
    )


def _hnsw(faiss: Any, vectors: hdc.Vector) -> Callable[[int, hdc.Vector], NDArray[Any]]:
    graph, started = faiss.IndexBinaryHNSW(hdc.DIMENSIONS, CONNECTIVITY), time.perf_counter()
    graph.hnsw.efConstruction = EXPANSION_ADD
    graph.add(vectors.view(np.uint8))
    print(f"IndexBinaryHNSW adds {len(vectors) / (time.perf_counter() - started):,.0f} vectors/s")

    def search(effort: int, some: hdc.Vector) -> NDArray[Any]:
        graph.hnsw.efSearch = effort
        return np.asarray(graph.search(some.view(np.uint8), 10)[0])

    return search


def recall(found: NDArray[Any], truth: NDArray[np.int64]) -> float:
    """The share of answers that are as near as the true tenth, so that ties count alike."""
    return float((found <= truth[:, -1:]).mean())


def _tuned(
    name: str,
    search: Callable[[int, hdc.Vector], NDArray[Any]],
    queries: hdc.Vector,
    truth: NDArray[np.int64],
) -> tuple[str, Search]:
    """Take the least effort that reaches the recall, or else the greatest."""
    enough = (effort for effort in EFFORTS if recall(search(effort, queries), truth) >= RECALL)
    effort = next(enough, EFFORTS[-1])
    return f"{name}, effort {effort}", partial(search, effort)


def _report(searches: dict[str, Search], queries: hdc.Vector, truth: NDArray[np.int64]) -> None:
    def in_batches(search: Search, size: int) -> None:
        for start in range(0, len(queries), size):
            search(queries[start : start + size])

    for name, search in searches.items():
        print(f"  {name:36} recall@10 {recall(search(queries), truth):.4f}")
    for size, title in ((1, "One query a call"), (32, "32 queries a call")):
        work = {name: partial(in_batches, search, size) for name, search in searches.items()}
        seconds = best_seconds(work, rounds=2)
        ours = next(iter(seconds.values()))
        print(title)
        for name, taken in seconds.items():
            print(
                f"  {name:36} {taken / QUERIES * 1e3:8.3f} ms a query   ours is {taken / ours:.1f}x"
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]))
