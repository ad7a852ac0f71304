"""The two kinds of vector that an index can hold, each with its exact scan and its graph.

numba and usearch take a second to import and most runs need neither, so both are imported late.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from storage.index.layout import GraphLayout

if TYPE_CHECKING:
    from usearch.index import Index

Vectors = NDArray[Any]
GraphSearch = Callable[[Vectors, int, int], list[tuple[Vectors, Vectors]]]
"""From queries, k and effort to each query's keys and distances."""

# Variants crowd around common behaviours, and with 16 links some are left with no way in.
CONNECTIVITY = 48
EXPANSION_ADD = 128


@dataclass(frozen=True)
class Hamming:
    """Packed hypervectors, compared by their number of differing bits."""

    dimensions: ClassVar[int] = 10_240

    def checked(self, vectors: Vectors) -> Vectors:
        return _stack(vectors, np.uint64, self.dimensions // 64)

    def scan(self, queries: Vectors, vectors: Vectors, k: int) -> tuple[Vectors, Vectors]:
        import hdc

        return hdc.top_k(queries, vectors, k)

    def graph(self, saved: GraphLayout | None) -> "Index":
        """A graph to add to: an empty one, or a copy of `saved`."""
        from usearch.compiled import MetricKind, MetricSignature
        from usearch.index import CompiledMetric

        from storage.index.walk import head_metric

        graph = _graph(self.dimensions, "hamming", "b1", saved)
        # Set last, because loading puts usearch's own metric back.
        address = head_metric().address
        graph.metric = CompiledMetric(address, MetricKind.Hamming, MetricSignature.ArrayArray)
        return graph

    def searcher(self, saved: GraphLayout) -> GraphSearch:
        from storage.index.walk import nearest

        return partial(nearest, saved)

    def polish(self, path: Path) -> None:
        """Improve a saved graph that nobody reads yet."""
        from storage.index.walk import link_back

        # A private mapping and a plain write, since a full disk would kill a shared mapping's user.
        saved = GraphLayout(np.asarray(np.memmap(path, np.uint8, "c")))
        link_back(saved)
        with path.open("r+b") as file:
            file.seek(len(saved.bytes) - saved.halves.nbytes)
            file.write(saved.halves.data)

    def native(self, vectors: Vectors) -> Vectors:
        return vectors.view(np.uint8)


@dataclass(frozen=True)
class Cosine:
    """float32 vectors, compared by one minus their cosine."""

    dimensions: int

    def __post_init__(self) -> None:
        if self.dimensions < 1:
            raise ValueError(f"dimensions must be 1 or more, got {self.dimensions}")

    def checked(self, vectors: Vectors) -> Vectors:
        """Also scale to unit length, so that a dot product is the cosine."""
        wide = _stack(vectors, np.float32, self.dimensions).astype(np.float64)
        lengths = np.linalg.norm(wide, axis=1, keepdims=True)
        if not (np.isfinite(lengths) & (lengths > 0)).all():
            raise ValueError("a vector that is all zeros or not finite has no cosine")
        units: Vectors = (wide / lengths).astype(np.float32)
        return units

    def scan(self, queries: Vectors, vectors: Vectors, k: int) -> tuple[Vectors, Vectors]:
        distances = 1 - queries @ vectors.T
        k = min(k, len(vectors))
        rows = np.argpartition(distances, k - 1, axis=1)[:, :k]
        return rows, np.take_along_axis(distances, rows, axis=1)

    def graph(self, saved: GraphLayout | None) -> "Index":
        return _graph(self.dimensions, "cos", "f32", saved)

    def searcher(self, saved: GraphLayout) -> GraphSearch:
        from usearch.index import Index

        # A search asks for as many results as it wants explored, so threads share no setting.
        graph = Index(
            ndim=self.dimensions,
            metric="cos",
            dtype="f32",
            expansion_search=1,
            enable_key_lookups=False,
        )
        graph.view(saved.bytes.data)

        def search(queries: Vectors, k: int, effort: int) -> list[tuple[Vectors, Vectors]]:
            count = min(max(k, effort), len(graph))
            found: Any = [graph.search(query, count, threads=1) for query in queries]
            return [(matches.keys, matches.distances) for matches in found]

        return search

    def polish(self, path: Path) -> None:
        """Graphs of floats stay as usearch built them."""

    def native(self, vectors: Vectors) -> Vectors:
        return vectors


def _stack(vectors: Vectors, dtype: type[np.generic], width: int) -> Vectors:
    # usearch would take another dtype without a word, and answer with nonsense.
    if not isinstance(vectors, np.ndarray) or vectors.dtype != dtype:
        got = getattr(vectors, "dtype", type(vectors).__name__)
        raise TypeError(f"vectors must be a {dtype.__name__} array, got {got}")
    if vectors.ndim != 2 or vectors.shape[1] != width:
        raise ValueError(f"vectors must have shape (n, {width}), got {vectors.shape}")
    return np.ascontiguousarray(vectors)


def _graph(dimensions: int, metric: str, dtype: str, saved: GraphLayout | None) -> "Index":
    from usearch.index import Index

    graph = Index(
        ndim=dimensions,
        metric=metric,
        dtype=dtype,
        connectivity=CONNECTIVITY,
        expansion_add=EXPANSION_ADD,
    )
    if saved is not None:
        graph.load(saved.bytes.data)
    return graph
