"""An external merge sort of Arrow tables by one integer column, in bounded memory.

A run is a sorted stream of small tables. Runs are opened only when the merge reaches them,
so files that are already in order cost no pass of their own.
"""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import IO

import numpy as np
import pyarrow as pa

from pipeline.sources.limits import room_named
from storage.types.batch import Indices

_RUN_BYTES = 16 << 20
_PIECE_BYTES = 512 << 10
_FAN_IN = 16
_END = 2**63 - 1


@dataclass(frozen=True)
class Run:
    first: int
    last: int
    pieces: Callable[[], Iterator[pa.Table]]


class _Spill:
    """A nameless temporary file, gone when the last run in it is."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None

    def __del__(self) -> None:
        if self._file:
            self._file.close()

    def write(self, tables: Iterable[pa.Table], key: str) -> list[Run]:
        """Store sorted tables as one run."""
        places, bounds = [], []
        for table in tables:
            rows = max(1, len(table) * _PIECE_BYTES // max(table.nbytes, 1))
            places += [self._append(table.slice(at, rows)) for at in range(0, len(table), rows)]
            bounds += [table[key][0].as_py(), table[key][-1].as_py()]
        return [Run(bounds[0], bounds[-1], partial(self._read, places))] if places else []

    def _append(self, table: pa.Table) -> tuple[int, int]:
        sink = pa.BufferOutputStream()
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
            writer.write_table(table.combine_chunks())
        with room_named("sort the export in"):
            self._file = self._file or tempfile.TemporaryFile(prefix="golem-")  # noqa: SIM115
            place = self._file.seek(0, 2), self._file.write(sink.getvalue())
            self._file.flush()
        return place

    def _read(self, places: Sequence[tuple[int, int]]) -> Iterator[pa.Table]:
        options = pa.ipc.IpcReadOptions(use_threads=False)
        for offset, size in places:
            if self._file:
                self._file.seek(offset)
                yield pa.ipc.open_stream(self._file.read(size), options=options).read_all()


class Sorter:
    """Takes tables of one schema in any order, and gives few enough runs to merge at once."""

    def __init__(self, key: str) -> None:
        self.key = key
        self.runs: list[Run] = []
        self._held: list[pa.Table] = []
        self._held_bytes = 0
        self._spill = _Spill()

    def add(self, table: pa.Table) -> None:
        if len(table):
            self._held.append(table)
            # A table of a few rows weighs more in objects than in data.
            self._held_bytes += table.nbytes + (16 << 10)
        if self._held_bytes >= _RUN_BYTES:
            self.runs += self._spill.write([self._take_held()], self.key)

    def _take_held(self) -> pa.Table:
        held, self._held, self._held_bytes = self._held, [], 0
        return _sorted(held, self.key)

    def drain(self) -> list[Run]:
        """Hand over everything that was added."""
        if self._held and self.runs:
            self.runs += self._spill.write([self._take_held()], self.key)
        elif self._held:
            table = self._take_held()
            keys = table[self.key]
            self.runs.append(Run(keys[0].as_py(), keys[-1].as_py(), partial(iter, [table])))
        runs, self.runs, self._spill = self.runs, [], _Spill()
        while _most_overlapping(runs) > _FAN_IN:
            runs = self._merge_pass(sorted(runs, key=lambda run: run.first))
        return runs

    def _merge_pass(self, runs: list[Run]) -> list[Run]:
        spill, longer = _Spill(), []
        for at in range(0, len(runs), _FAN_IN):
            windows = merge([runs[at : at + _FAN_IN]], self.key, _RUN_BYTES // 2)
            longer += spill.write((_sorted(parts, self.key) for (parts,) in windows), self.key)
        return longer


def _sorted(tables: Sequence[pa.Table], key: str) -> pa.Table:
    table = pa.concat_tables(tables)
    keys = table[key].to_numpy()
    return table if (keys[1:] >= keys[:-1]).all() else table.take(np.argsort(keys, kind="stable"))


def _most_overlapping(runs: Sequence[Run]) -> int:
    firsts, lasts = np.sort([run.first for run in runs]), np.sort([run.last for run in runs])
    return int((np.arange(1, len(runs) + 1) - np.searchsorted(lasts, firsts)).max(initial=0))


class _Cursor:
    """An open run. Every row of it below `horizon` has been read."""

    def __init__(self, run: Run, group: int, key: str) -> None:
        self.group, self.horizon = group, run.first
        self._run, self._key = run, key
        self._pieces: Iterator[pa.Table] | None = None
        self._held: list[tuple[pa.Table, Indices]] = []

    def advance(self) -> int:
        """Read one more piece, and return its size."""
        self._pieces = self._pieces or self._run.pieces()
        piece = next(filter(len, self._pieces), None)
        if piece is None:
            self.horizon = _END
            return 0
        keys = piece[self._key].to_numpy()
        self._held.append((piece, keys))
        self.horizon = int(keys[-1])
        return int(piece.nbytes)

    def take_below(self, limit: int) -> list[pa.Table]:
        cuts = [(piece, keys, int(np.searchsorted(keys, limit))) for piece, keys in self._held]
        self._held = [(piece[cut:], keys[cut:]) for piece, keys, cut in cuts if cut < len(keys)]
        return [piece[:cut] for piece, _, cut in cuts if cut]

    @property
    def is_spent(self) -> bool:
        return self.horizon == _END and not self._held


def merge(
    groups: Sequence[Sequence[Run]], key: str, window_bytes: int
) -> Iterator[list[list[pa.Table]]]:
    """Yield windows of rising keys: for each group, its tables. No key is in two windows."""
    waiting = [_Cursor(run, group, key) for group, runs in enumerate(groups) for run in runs]
    waiting.sort(key=lambda cursor: -cursor.horizon)
    opened: list[_Cursor] = []
    read = 0
    while waiting or opened:
        behind = min(opened + waiting[-1:], key=lambda cursor: cursor.horizon)
        if read >= window_bytes or behind.horizon == _END:
            window: list[list[pa.Table]] = [[] for _ in groups]
            for cursor in opened:
                window[cursor.group] += cursor.take_below(behind.horizon)
            opened = [cursor for cursor in opened if not cursor.is_spent]
            if any(window):
                read = 0
                yield window
            del window
        if waiting and behind is waiting[-1]:
            opened.append(waiting.pop())
        read += behind.advance()
