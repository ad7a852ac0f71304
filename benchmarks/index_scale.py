"""Indexed top-10 beside usearch's own search and FAISS, on one core.

`python -m benchmarks.index_scale SIZE FOLDER` keeps what it builds in FOLDER. Building 500,000
takes about 20 minutes; a second run only times the queries.
"""

import argparse
import bisect
import tempfile
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from usearch.index import Index

import hdc
from benchmarks.fingerprints import encoded, grown, observed
from benchmarks.timing import best_seconds, peer
from storage.index import Hamming, VectorIndex

SIZE = 500_000
QUERIES = 1024
RECALL = 0.99
EFFORTS = (16, 24, 32, 48, 64, 96, 128, 192, 256, 320, 384, 448, 512, 640, 768, 1024, 1536, 2048)
PEER_LINKS, PEER_EXPANSION = 48, 128
FLAT = "FAISS IndexBinaryFlat"
TIMED_QUERIES = 256
FLAT_QUERIES = 32  # a scan takes as long whatever the query

Search = Callable[[hdc.Vector], NDArray[Any]]
"""Gives the distances of each query's ten nearest."""
Tunable = Callable[[int, hdc.Vector], NDArray[Any]]
"""The same at a given effort."""


def main(size: int = SIZE, kept: Path | None = None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder = (kept or Path(scratch)) / str(size)
        vectors, queries = np.split(_fingerprints(folder, size), [size])
        print(f"{size:,} distinct fingerprints, and {QUERIES:,} others as queries")
        _, truth = hdc.top_k(queries, vectors, 10)
        searches = _tuned("VectorIndex", _ours(folder, vectors), queries, truth)
        searches |= _tuned("usearch, on our graphs", _usearch(folder), queries, truth)
        if faiss := peer("faiss", "faiss-cpu"):
            faiss.omp_set_num_threads(1)
            flat = faiss.IndexBinaryFlat(hdc.DIMENSIONS)
            flat.add(vectors.view(np.uint8))
            searches[FLAT] = lambda some: flat.search(some.view(np.uint8), 10)[0]
            hnsw = _hnsw(faiss, folder, vectors)
            searches |= _tuned("FAISS IndexBinaryHNSW", hnsw, queries, truth)
        _report(searches, queries)


def _fingerprints(folder: Path, size: int) -> hdc.Vector:
    path = folder / "fingerprints.npy"
    if not path.exists():
        seeds, origin = observed()
        print(f"Growing fingerprints from the {len(seeds):,} of {origin}")
        folder.mkdir(parents=True, exist_ok=True)
        draft = path.with_stem("draft")
        np.save(draft, encoded(grown(seeds, size + QUERIES)))
        draft.replace(path)
    fingerprints: hdc.Vector = np.load(path)
    return fingerprints


def _ours(folder: Path, vectors: hdc.Vector) -> Tunable:
    index = VectorIndex(folder / "ours", Hamming())
    if missing := len(vectors) - index.mark:
        started = time.process_time()
        for start in range(index.mark, len(vectors), 65_536):
            stop = min(start + 65_536, len(vectors))
            index.add(np.arange(start, stop, dtype=np.uint64), vectors[start:stop])
            index.merge(mark=stop, polish=stop == len(vectors))  # the last as `compact` does
        print(f"VectorIndex merges {missing / (time.process_time() - started):,.0f} a CPU second")
    return lambda effort, some: np.stack(
        [n.distances for n in index.search(some, 10, effort=effort)]
    )


def _usearch(folder: Path) -> Tunable:
    listed = VectorIndex(folder / "ours", Hamming()).entries
    graphs: list[Any] = [Index.restore(str(folder / "ours" / e.name), view=True) for e in listed]

    def nearest(query: hdc.Vector) -> NDArray[Any]:
        found = [graph.search(query.view(np.uint8), 10, threads=1).distances for graph in graphs]
        return np.sort(np.concatenate(found))[:10]

    def search(effort: int, some: hdc.Vector) -> NDArray[Any]:
        for graph in graphs:
            graph.expansion_search = effort
        return np.stack([nearest(query) for query in some])

    return search


def _hnsw(faiss: Any, folder: Path, vectors: hdc.Vector) -> Tunable:
    path = folder / "hnsw.faiss"
    if path.exists():
        graph = faiss.read_index_binary(str(path))
    else:
        graph, started = faiss.IndexBinaryHNSW(hdc.DIMENSIONS, PEER_LINKS), time.process_time()
        graph.hnsw.efConstruction = PEER_EXPANSION
        graph.add(vectors.view(np.uint8))
        rate = len(vectors) / (time.process_time() - started)
        print(f"IndexBinaryHNSW adds {rate:,.0f} a CPU second")
        draft = path.with_stem("draft")
        faiss.write_index_binary(graph, str(draft))
        draft.replace(path)

    def search(effort: int, some: hdc.Vector) -> NDArray[Any]:
        graph.hnsw.efSearch = effort
        return np.asarray(graph.search(some.view(np.uint8), 10)[0])

    return search


def recall(found: NDArray[Any], truth: NDArray[np.int64]) -> float:
    """The share of answers that are as near as the true tenth, so that ties count alike."""
    return float((found <= truth[:, -1:]).mean())


def _tuned(
    name: str, search: Tunable, queries: hdc.Vector, truth: NDArray[np.int64]
) -> dict[str, Search]:
    """Take the least effort that reaches the recall, or else the greatest."""
    reached = cache(lambda effort: recall(search(effort, queries), truth))
    effort = EFFORTS[bisect.bisect_left(EFFORTS, RECALL, hi=len(EFFORTS) - 1, key=reached)]
    print(f"  {name:24} recall@10 {reached(effort):.4f} at effort {effort}")
    return {name: partial(search, effort)}


def _report(searches: dict[str, Search], queries: hdc.Vector) -> None:
    counts = {name: FLAT_QUERIES if name == FLAT else TIMED_QUERIES for name in searches}

    def in_batches(name: str, size: int) -> None:
        for start in range(0, counts[name], size):
            searches[name](queries[start : start + size])

    for size, title in ((1, "One query a call"), (32, "32 queries a call")):
        seconds = best_seconds({name: partial(in_batches, name, size) for name in searches}, 2)
        each = {name: taken / counts[name] * 1e3 for name, taken in seconds.items()}
        print(title)
        for name, taken in each.items():
            print(
                f"  {name:24} {taken:8.3f} ms a query   ours is {taken / each['VectorIndex']:.1f}x"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("size", type=int, nargs="?", default=SIZE)
    parser.add_argument("folder", type=Path, nargs="?")
    arguments = parser.parse_args()
    main(arguments.size, arguments.folder)
