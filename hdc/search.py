"""Exact nearest neighbours by a popcount scan."""

import numpy as np
from numpy.typing import NDArray

from hdc.compiling import kernel
from hdc.kernels import distance, popcount
from hdc.vectors import DIMENSIONS, WORDS, Vector, checked, frozen, stacked

# Vectors compared with every query before moving on: 20 KB, which stays in the first-level cache.
_TILE = 16


def top_k(queries: Vector, vectors: Vector, k: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The `k` rows of `vectors` nearest to each query, and their Hamming distances.

    Both results have shape (queries, min(k, n)), or (min(k, n),) for a single query. The nearest
    comes first, and of equally near rows the earliest.

    >>> from hdc import Codebook
    >>> scale = Codebook().levels("gas", 5)
    >>> [part.tolist() for part in top_k(scale[3], scale, 3)]
    [[3, 2, 4], [0, 1280, 1280]]
    """
    asked, known = stacked(queries, "queries"), frozen(checked(vectors, "vectors", ndim=2))
    if k < 0:
        raise ValueError(f"k must not be negative, got {k}")
    size = len(known)
    # An entry is distance * size + row, so one comparison orders by distance and then by row.
    heaps = np.full((len(asked), min(k, size)), (DIMENSIONS + 1) * size, np.int64)
    if heaps.size:
        _scan(asked, known, heaps)
    heaps.sort(axis=1)
    distances, rows = np.divmod(heaps, max(size, 1))
    return (rows, distances) if queries.ndim == 2 else (rows[0], distances[0])


@kernel
def _scan(queries: Vector, vectors: Vector, heaps: NDArray[np.int64]) -> None:
    size = len(vectors)
    grouped = len(queries) // 4 * 4
    for start in range(0, size, _TILE):
        stop = min(start + _TILE, size)
        for query in range(0, grouped, 4):
            for row in range(start, stop):
                # Four queries share each load of the row.
                a = b = c = d = 0
                for word in range(WORDS):
                    bits = vectors[row, word]
                    a += popcount(bits ^ queries[query, word])
                    b += popcount(bits ^ queries[query + 1, word])
                    c += popcount(bits ^ queries[query + 2, word])
                    d += popcount(bits ^ queries[query + 3, word])
                for lane, bits_apart in enumerate((a, b, c, d)):
                    if bits_apart * size + row < heaps[query + lane, 0]:
                        _replace_worst(heaps, query + lane, bits_apart * size + row)
        for query in range(grouped, len(queries)):
            for row in range(start, stop):
                entry = distance(queries[query], vectors[row]) * size + row
                if entry < heaps[query, 0]:
                    _replace_worst(heaps, query, entry)


@kernel
def _replace_worst(heaps: NDArray[np.int64], query: int, entry: int) -> None:
    """Put `entry` in place of the root of a query's max-heap, and sift it down."""
    size, place = heaps.shape[1], 0
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size and heaps[query, child + 1] > heaps[query, child]:
            child += 1
        if heaps[query, child] <= entry:
            break
        heaps[query, place] = heaps[query, child]
        place = child
    heaps[query, place] = entry
