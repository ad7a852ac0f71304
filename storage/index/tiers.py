"""A two-tier nearest-neighbour index.

Staging takes inserts and is scanned exactly. Main is a list of immutable usearch segments, mapped
from disk. A merge grows a copy of the last segment, so each vector enters a graph only once, and
swaps it in together with the shorter staging: a query sees every entry at every moment.

Staging is not saved. The owner notes with `mark` how far main reaches, and stages the rest again.
"""

import threading
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from storage.index.file_set import Fetch, FileSet, ListedFile
from storage.index.layout import GraphLayout
from storage.index.postings import Keys
from storage.index.spaces import Cosine, GraphSearch, Hamming, Vectors

if TYPE_CHECKING:
    from usearch.index import Index

SEGMENT_VECTORS = 262_144  # a merge holds one segment in memory: 440 MB of hypervectors
DEFAULT_EFFORT = 512
_INSERT_CHUNK = 512  # between two looks at whether to stop
_RESERVED_KEY = 2**64 - 1  # usearch's mark of a free slot


class Neighbours(NamedTuple):
    """The nearest first; of equally near ones, the smallest key."""

    keys: Keys
    distances: NDArray[np.float32]


class _Staged(NamedTuple):
    keys: Keys
    vectors: Callable[[], Vectors]


class _Segment:
    def __init__(self, path: Path, space: Hamming | Cosine) -> None:
        self._space = space
        # Mapped at once, so that it outlives a writer's deleting the file.
        self.layout = GraphLayout(np.asarray(np.memmap(path, np.uint8, "r")))

    @cached_property
    def search(self) -> GraphSearch:
        return self._space.searcher(self.layout)


def vector_files(folder: Path, space: Hamming | Cosine, tag: str, fetch: Fetch | None) -> FileSet:
    return FileSet(folder, f"{space} {tag}", fetch)


class VectorIndex:
    """Keys and their vectors. A key stands for one vector for good.

    Any thread may search or add, also during a merge; only one process may merge. Opening leaves
    out damaged segments, lists them in `problems` and sets `mark` to 0.
    """

    def __init__(
        self,
        folder: Path,
        space: Hamming | Cosine,
        *,
        tag: str = "",
        segment_vectors: int = SEGMENT_VECTORS,
        thorough: bool = False,
        fetch: Fetch | None = None,
    ) -> None:
        self._space = space
        self._segment_vectors = segment_vectors
        self._file_set = vector_files(folder, space, tag, fetch)
        opened = self._file_set.open(partial(_Segment, space=space), thorough=thorough)
        self.problems = opened.problems
        self.mark = 0 if opened.problems else opened.mark
        self._main = [(entry, segment) for entry, segment in opened.files if segment is not None]
        self._staging: list[_Staged] = []
        self._swap = threading.Lock()
        self._merging = threading.Lock()

    @property
    def entries(self) -> list[ListedFile]:
        return [entry for entry, _ in self._main]

    @property
    def merged(self) -> int:
        """The number of vectors in main."""
        return sum(entry.stop for entry in self.entries)

    def is_merged(self, keys: Keys) -> NDArray[np.bool_]:
        found = np.zeros(len(keys), np.bool_)
        for _, segment in self._main:
            held = segment.layout.sorted_keys
            found |= held.take(np.searchsorted(held, keys), mode="clip") == keys
        return found

    def add(self, keys: Keys, vectors: Vectors) -> None:
        """Stage vectors. The next search finds them."""
        held = self._space.checked(vectors).copy()
        if len(held) != len(keys):
            raise ValueError(f"got {len(keys)} keys for {len(held)} vectors")
        self.add_computed(keys, lambda: held)

    def add_computed(self, keys: Keys, vectors: Callable[[], Vectors]) -> None:
        """Stage vectors that are cheaper to compute at each use than to hold in memory."""
        if not isinstance(keys, np.ndarray) or keys.dtype != np.uint64 or keys.ndim != 1:
            raise TypeError("keys must be a uint64 array of one dimension")
        if (keys == _RESERVED_KEY).any():
            raise ValueError(f"the key {_RESERVED_KEY} is reserved")
        if len(keys):
            with self._swap:
                self._staging = [*self._staging, _Staged(keys.copy(), vectors)]

    def search(self, queries: Vectors, k: int, *, effort: int = DEFAULT_EFFORT) -> list[Neighbours]:
        """Find up to `k` neighbours of each query. More `effort` explores more of each graph."""
        queries = self._space.checked(queries)
        if k < 1:
            raise ValueError(f"k must be 1 or more, got {k}")
        if not len(queries):
            return []
        with self._swap:
            main, staging = self._main, self._staging
        tiers = [segment.search(queries, k, effort) for _, segment in main]
        tiers += [self._scan(block, queries, k) for block in staging]
        return [_nearest([tier[query] for tier in tiers], k) for query in range(len(queries))]

    def merge(
        self,
        *,
        mark: int | None = None,
        stop: threading.Event | None = None,
        threads: int = 1,
        polish: bool = False,
    ) -> bool:
        """Move what is staged now into main, and record `mark` with it.

        If `stop` gets set, the work so far is saved, the old mark stays, and False is returned.
        A segment is polished, for better recall, when it fills; `polish` asks it for the last one.
        """
        with self._merging:
            blocks = self._staging
            graph: Index | None = None
            for keys, vectors in self._unmerged_chunks(blocks):
                if stop is not None and stop.is_set():
                    self._publish(graph, self.mark, 0)
                    return False
                graph = self._insert(graph, keys, vectors, threads)
            self._publish(graph, self.mark if mark is None else mark, len(blocks), polish=polish)
            return True

    def clear(self) -> None:
        """Forget both tiers."""
        with self._merging, self._swap:
            self._file_set.publish([])
            self._main, self._staging, self.mark, self.problems = [], [], 0, []

    def _scan(self, block: _Staged, queries: Vectors, k: int) -> list[tuple[Keys, Vectors]]:
        keys, vectors = self._distinct(block)
        found = zip(*self._space.scan(queries, vectors, k), strict=True)
        return [(keys[rows], distances) for rows, distances in found]

    def _distinct(self, block: _Staged) -> tuple[Keys, Vectors]:
        keys, vectors = block.keys, self._space.checked(block.vectors())
        firsts = np.sort(np.unique(keys, return_index=True)[1])
        return (keys, vectors) if len(firsts) == len(keys) else (keys[firsts], vectors[firsts])

    def _unmerged_chunks(self, blocks: list[_Staged]) -> Iterator[tuple[Keys, Vectors]]:
        for block in blocks:
            keys, vectors = self._distinct(block)
            for start in range(0, len(keys), _INSERT_CHUNK):
                new = start + np.flatnonzero(~self.is_merged(keys[start : start + _INSERT_CHUNK]))
                yield keys[new], vectors[new]

    def _insert(
        self, graph: "Index | None", keys: Keys, vectors: Vectors, threads: int
    ) -> "Index | None":
        """Add to the open segment, which is published and closed whenever it is full."""
        while len(keys):
            if graph is None:
                last = self._unfilled()
                graph = self._space.graph(last.layout if last else None)
            new = np.flatnonzero(~np.asarray(graph.contains(keys), np.bool_))
            fit, rest = np.split(new, [self._segment_vectors - len(graph)])
            if len(fit):
                graph.add(keys[fit], self._space.native(vectors[fit]), threads=threads)
            keys, vectors = keys[rest], vectors[rest]
            if len(graph) == self._segment_vectors:
                self._publish(graph, self.mark, 0, polish=True)
                graph = None
        return graph

    def _unfilled(self) -> _Segment | None:
        if self._main and self._main[-1][0].stop < self._segment_vectors:
            return self._main[-1][1]
        return None

    def _publish(
        self, graph: "Index | None", mark: int, merged_blocks: int, *, polish: bool = False
    ) -> None:
        main = self._main
        if graph is not None:

            def save(path: Path) -> None:
                graph.save(path)
                if polish:
                    self._space.polish(path)

            entry = self._file_set.write(".usearch", save, 0, len(graph))
            segment = _Segment(self._file_set.folder / entry.name, self._space)
            main = [*(main[:-1] if self._unfilled() else main), (entry, segment)]
        self._file_set.publish([entry for entry, _ in main], mark)
        with self._swap:
            self._main, self._staging = main, self._staging[merged_blocks:]
            self.mark, self.problems = mark, []


def _nearest(parts: list[tuple[Keys, Vectors]], k: int) -> Neighbours:
    keys = np.concatenate([np.empty(0, np.uint64), *(keys for keys, _ in parts)])
    distances = np.concatenate([np.empty(0), *(apart for _, apart in parts)])
    keys, firsts = np.unique(keys, return_index=True)
    order = np.argsort(distances[firsts], kind="stable")[:k]
    return Neighbours(keys[order], distances[firsts[order]].astype(np.float32))
