"""One shard's index as any process sees it, complete whatever state its files are in.

Rows that no sound file covers, new ones as well as those of a damaged file, are read from the
store and indexed in memory. Behaviours that main does not hold yet are staged.
"""

import math
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from storage.index.file_set import Fetch, FileSet, ListedFile
from storage.index.postings import Keys
from storage.index.runs import ROW_COLUMNS, Run, profiles_of
from storage.index.spaces import Hamming
from storage.index.tiers import VectorIndex, vector_files
from storage.read.reader import StoreReader
from storage.types.batch import Indices
from storage.types.errors import CacheTooSmallError

_SCAN_ROWS = 262_144
_STAGED_BLOCK = 4096  # vectors encoded at a time: 5 MB


def posting_files(store: StoreReader, shard: int) -> FileSet:
    return FileSet(*_place(store, shard, "postings"))


def listed_vectors(store: StoreReader, shard: int) -> list[ListedFile]:
    folder, tag, fetch = _place(store, shard, "vectors")
    return vector_files(folder, Hamming(), tag, fetch).listed()


def open_vectors(store: StoreReader, shard: int, *, thorough: bool = False) -> VectorIndex:
    """Main holds every behaviour of the rows whose arrival number is below its `mark`."""
    folder, tag, fetch = _place(store, shard, "vectors")
    return VectorIndex(folder, Hamming(), tag=tag, thorough=thorough, fetch=fetch)


def _place(store: StoreReader, shard: int, kind: str) -> tuple[Path, str, Fetch | None]:
    def fetch(name: str) -> Path:
        return store.open_shards()[shard].index_file(f"{kind}/{name}")

    tag = f"store {store.id} encoder {store.encoder_of(shard)}"
    return store.shard_path(shard) / "index" / kind, tag, fetch if store.exists else None


def require_room(store: StoreReader, cache_bytes: int) -> None:
    """A search maps whole files, so those that lie in a bucket must fit the cache together."""
    shards = [shard.number for shard in store.open_shards() if shard.followed]
    files = (f for n in shards for f in posting_files(store, n).listed() + listed_vectors(store, n))
    if (size := sum(file.size for file in files)) > cache_bytes:
        raise CacheTooSmallError(
            f"Look-alikes were not searched: their index in the bucket takes "
            f"{math.ceil(size / 1e6):,} MB, which is more than store.cache_mb. Raise that."
        )


def is_outdated(store: StoreReader, shard: int) -> bool:
    """Whether the index on disk was made from other fingerprints than the shard's."""
    return posting_files(store, shard).has_other_tag()


def read_runs(
    store: StoreReader, shard: int, first: int, stop: int
) -> Iterator[tuple[int, int, Run]]:
    """Index the rows numbered `first` up to `stop`, a bounded stretch at a time."""
    for start in range(first, stop, _SCAN_ROWS):
        end = min(start + _SCAN_ROWS, stop)
        pages = list(store.scan(shard, ROW_COLUMNS, from_seq=start, to_seq=end, hidden=True))
        if pages:
            yield start, end, Run.of(profiles_of(pa.concat_tables(pages)))


def unmerged(runs: list[Run], mark: int) -> list[tuple[Run, Indices]]:
    """The behaviours that main need not hold, each once, as slots in order of their arrival."""
    found = []
    seen: Keys = np.empty(0, np.uint64)
    for run in runs:
        if len(run) and int(run.seqs[-1]) >= mark:
            first_seqs, keys = run.first_seqs(), run.behaviours.keys
            slots = np.flatnonzero((first_seqs >= mark) & ~np.isin(keys, seen, assume_unique=True))
            found.append((run, slots[np.argsort(first_seqs[slots])]))
            seen = np.concatenate([seen, keys[slots]])
    return found


def stage(vectors: VectorIndex, run: Run, slots: Indices) -> None:
    for start in range(0, len(slots), _STAGED_BLOCK):
        block = slots[start : start + _STAGED_BLOCK]
        vectors.add_computed(run.behaviours.keys[block], partial(run.vectors, block))


class IndexReader:
    """A snapshot that takes no lock and writes nothing. Runs may list rows that have died since."""

    def __init__(self, store: StoreReader, shard: int) -> None:
        self._store = store
        self.shard = shard
        self.runs: list[Run] = []
        covered = 0
        files = posting_files(store, shard).open(Run.load).files
        stop = store.next_seq(shard)
        for entry, run in files:
            if run is not None and entry.stop <= stop:
                self._read(covered, entry.first)
                self.runs.append(run)
                covered = entry.stop
        self._read(covered, stop)

    @cached_property
    def vectors(self) -> VectorIndex:
        """The fingerprint of every behaviour in `runs`, keyed by behaviour id."""
        vectors = open_vectors(self._store, self.shard)
        for run, slots in unmerged(self.runs, vectors.mark):
            stage(vectors, run, slots)
        return vectors

    def _read(self, first: int, stop: int) -> None:
        self.runs += [run for _, _, run in read_runs(self._store, self.shard, first, stop)]
