"""Gathers small batches and rejects, and cuts large batches, to a size that suits the engine."""

from collections.abc import Iterator
from itertools import groupby, pairwise

import numpy as np

from pipeline.sources.files.lines import Problem, as_rejects
from pipeline.sources.limits import BATCH_TRANSACTIONS
from storage.types.batch import Batch, RecordKind

_BATCH_BYTES = 32 << 20
# Each part is dozens of Arrow objects, however few its rows.
_MAX_PARTS = 256


class Batcher:
    def __init__(self) -> None:
        self.has_records = False  # other than rejects
        self.has_rejects = False
        self._problems: list[tuple[str, Problem]] = []
        self._held: list[Batch] = []
        self._rows = self._bytes = 0

    def reject(self, source: str, problem: Problem) -> None:
        self._problems.append((source, problem))
        self.has_rejects = True

    def add(self, batch: Batch) -> Iterator[Batch]:
        self._hold_problems()
        rejects = rejects_in(batch)
        self.has_records |= rejects < len(batch.records)
        self.has_rejects |= rejects > 0
        room = max(BATCH_TRANSACTIONS - self._rows, 1)
        marks = np.arange(room, len(batch.transactions), BATCH_TRANSACTIONS)[:-1]
        cuts = sorted({0, *np.searchsorted(batch.tx_offsets, marks).tolist(), len(batch.records)})
        for start, stop in pairwise(cuts):
            self._hold(batch.slice(start, stop))
            yield from self.when_full()

    def when_full(self) -> Iterator[Batch]:
        rows = self._rows + len(self._problems)
        if rows >= BATCH_TRANSACTIONS or self._bytes >= _BATCH_BYTES or self._held[_MAX_PARTS:]:
            yield from self.flush()

    def flush(self) -> Iterator[Batch]:
        self._hold_problems()
        if self._held:
            yield self._release()

    def _release(self) -> Batch:
        """Join the parts here, so that they are freed before the batch waits for the engine."""
        held, self._held, self._rows, self._bytes = self._held, [], 0, 0
        return Batch.concat(held).joined()

    def _hold(self, batch: Batch) -> None:
        self._held.append(batch)
        self._rows += max(len(batch.transactions), len(batch.records))
        self._bytes += batch.transactions["input"].nbytes + batch.logs["data"].nbytes

    def _hold_problems(self) -> None:
        problems, self._problems = self._problems, []
        for source, group in groupby(problems, key=lambda pair: pair[0]):
            self._hold(as_rejects(source, [problem for _, problem in group]))


def rejects_in(batch: Batch) -> int:
    return int(np.count_nonzero(batch.records["kind"].to_numpy() == RecordKind.REJECT))
