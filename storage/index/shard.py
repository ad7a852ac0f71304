"""The writer's side of a shard's index. It follows the committed rows and is no part of a commit.

Postings are cheap and keep up. Graph building costs a hundred times more a vector, so it gets a
share of the time and may fall behind; readers scan the backlog, and `merge` clears it.
"""

import os
import threading
import time

import msgspec
import numpy as np
import pyarrow as pa

from storage.index.file_set import ListedFile
from storage.index.reader import (
    listed_vectors,
    open_vectors,
    posting_files,
    read_runs,
    stage,
    unmerged,
)
from storage.index.runs import Run
from storage.read.reader import StoreReader
from storage.types.batch import Indices
from storage.types.errors import DamageError

FLUSH_ROWS = 32_768  # readers index fewer than these themselves
MERGE_VECTORS = 16_384  # readers scan fewer than these in about 30 ms
_RUN_FAN = 4
_RUN_ROWS = 1_200_000  # bounds the memory of joining runs
_GRAPH_SHARE = 0.25  # of the wall clock
_MOST_THREADS = 8
_STALE_SHARE = 0.25  # of main, before it is built anew


class IndexStatus(msgspec.Struct, frozen=True, kw_only=True):
    staged_rows: int  # newer than the last posting file
    merged_behaviours: int
    segments: int
    disk_bytes: int


class ShardIndex:
    """`status` and `verify` are for anyone; the rest only for the holder of the shard's lock."""

    def __init__(self, store: StoreReader, shard: int) -> None:
        self._store, self._shard = store, shard
        self._file_set = posting_files(store, shard)
        self._rows_at_start = store.next_seq(shard)
        self._files: list[tuple[ListedFile, Run]] | None = None
        self._lock = threading.Lock()
        self._stop = threading.Event()
        self._rest_until = 0.0
        self._backlog = True  # whether staging may have grown since it was last counted

    def maintain(self) -> bool:
        """Do what is due, which is mostly nothing. True if staging was merged."""
        with self._lock:
            self._flush(FLUSH_ROWS)
            started = time.monotonic()
            if not self._backlog or started < self._rest_until or self._stop.is_set():
                return False
            self._backlog = self._merge_staging(whole=False)
            self._rest_until = started + (time.monotonic() - started) / _GRAPH_SHARE
            return self._backlog

    def interrupt(self) -> None:
        """Make `maintain` stop building graphs, from any thread. Its work so far is kept."""
        self._stop.set()

    def merge(self) -> None:
        """Mend any damage, forget dead rows, and move all of staging into main."""
        with self._lock:
            self._recover(thorough=True)
            self._drop_dead_rows()
            self._flush(1)
            self._drop_stale_vectors()
            self._merge_staging(whole=True)

    def rebuild(self) -> None:
        """Build everything anew from the rows."""
        with self._lock:
            open_vectors(self._store, self._shard).clear()
            self._publish([])
        self.merge()

    def close(self) -> None:
        """Write the last rows' postings, so that readers need not."""
        self.interrupt()
        with self._lock:
            self._flush(1)

    def verify(self) -> list[DamageError]:
        """Hash every file, and describe each that is missing or corrupt."""
        vectors = open_vectors(self._store, self._shard, thorough=True)
        return self._file_set.open(Run.load, thorough=True).problems + vectors.problems

    def status(self) -> IndexStatus:
        """Only the lists are read, since the files may be in a bucket."""
        runs, segments = self._file_set.listed(), listed_vectors(self._store, self._shard)
        covered = runs[-1].stop if runs else 0
        return IndexStatus(
            staged_rows=self._store.next_seq(self._shard) - covered,
            merged_behaviours=sum(entry.stop for entry in segments),
            segments=len(segments),
            disk_bytes=sum(entry.size for entry in (*runs, *segments)),
        )

    @property
    def _runs(self) -> list[tuple[ListedFile, Run]]:
        return self._recover(thorough=False) if self._files is None else self._files

    @property
    def _covered(self) -> int:
        return self._runs[-1][0].stop if self._runs else 0

    def _recover(self, *, thorough: bool) -> list[tuple[ListedFile, Run]]:
        """Open the posting files, and write again those that are damaged."""
        opened = self._file_set.open(Run.load, thorough=thorough)
        vectors = open_vectors(self._store, self._shard)
        reach = max([vectors.mark, *(entry.stop for entry, _ in opened.files)])
        if self._files is None and reach > self._rows_at_start:
            # A backup holds an index newer than its rows: those numbers will go to other rows.
            vectors.clear()
            self._publish([])
            return []
        if vectors.entries and not vectors.problems:
            vectors.merge()  # of nothing, but it records the files' times for the readers
        files = []
        for entry, run in opened.files:
            files += self._index(entry.first, entry.stop) if run is None else [(entry, run)]
        if opened.files or opened.problems:
            self._publish(files)
        self._files = files
        return files

    def _flush(self, least_rows: int) -> None:
        first, stop = self._covered, self._store.next_seq(self._shard)
        if stop - first < least_rows:
            return
        for start, end, run in read_runs(self._store, self._shard, first, stop):
            files = self._runs
            kept = _runs_to_keep([*(len(old) for _, old in files), len(run)])
            if kept < len(files):
                parts = [*(old for _, old in files[kept:]), run]
                tables = [part.profiles(np.arange(len(part))) for part in parts]
                start, run = files[kept][0].first, Run.of(pa.concat_tables(tables))
            self._publish([*files[:kept], self._write(start, end, run)])
            self._backlog = True

    def _index(self, first: int, stop: int) -> list[tuple[ListedFile, Run]]:
        return [self._write(*part) for part in read_runs(self._store, self._shard, first, stop)]

    def _write(self, first: int, stop: int, run: Run) -> tuple[ListedFile, Run]:
        entry = self._file_set.write(".postings", run.save, first, stop)
        return entry, Run.load(self._file_set.folder / entry.name)

    def _publish(self, files: list[tuple[ListedFile, Run]]) -> None:
        self._file_set.publish([entry for entry, _ in files])
        self._files = files

    def _merge_staging(self, *, whole: bool) -> bool:
        """Merge all of staging, or its oldest part if that is large enough to be worth it."""
        vectors = open_vectors(self._store, self._shard, thorough=whole)
        staged = unmerged([run for _, run in self._runs], vectors.mark)
        # Saving rewrites the last segment, so a larger main waits for a larger batch.
        batch = min(max(MERGE_VECTORS, vectors.merged // 4), 4 * MERGE_VECTORS)
        if not (whole or vectors.problems) and sum(len(slots) for _, slots in staged) < batch:
            return False
        mark, room = self._covered, batch
        for run, slots in staged:
            new: Indices = slots[~vectors.is_merged(run.behaviours.keys[slots])]
            if not whole and len(new) > room:
                mark = int(run.first_seqs()[new[room]])
                stage(vectors, run, new[:room])
                break
            stage(vectors, run, new)
            room -= len(new)
        if whole:  # someone is waiting for it
            threads = min(os.cpu_count() or 1, _MOST_THREADS)
            return vectors.merge(mark=mark, threads=threads, polish=True)
        return vectors.merge(mark=mark, stop=self._stop)

    def _drop_dead_rows(self) -> None:
        files = []
        for entry, run in self._runs:
            pages = self._store.scan(
                self._shard, ["seq"], from_seq=entry.first, to_seq=entry.stop, hidden=True
            )
            seqs = np.concatenate([np.empty(0, np.int64), *(p["seq"].to_numpy() for p in pages)])
            live = np.flatnonzero(np.isin(run.seqs.astype(np.int64), seqs))
            if len(live) == len(run):
                files.append((entry, run))
            elif len(live):
                files.append(self._write(entry.first, entry.stop, Run.of(run.profiles(live))))
        self._publish(files)

    def _drop_stale_vectors(self) -> None:
        """Start main afresh once pruning has left much of it without rows."""
        vectors = open_vectors(self._store, self._shard)
        keys = [np.empty(0, np.uint64), *(run.behaviours.keys for _, run in self._runs)]
        in_use = int(vectors.is_merged(np.unique(np.concatenate(keys))).sum())
        if in_use < vectors.merged * (1 - _STALE_SHARE):
            vectors.clear()


def _runs_to_keep(sizes: list[int]) -> int:
    """Say how many runs stay as they are; the rest, with the new last one, become one.

    A run is rewritten only into one several times its size, so a row is rewritten few times.

    >>> _runs_to_keep([100, 10, 10, 10]), _runs_to_keep([100, 10, 10, 10, 10])
    (3, 1)
    """
    for first in range(len(sizes) - 1):
        if sizes[first] * _RUN_FAN <= sum(sizes[first:]) <= _RUN_ROWS:
            return first
    return len(sizes) - 1
