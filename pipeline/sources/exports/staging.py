"""Holds the rows of every export file until all are read, then joins them in block order."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.sources.exports.columns import LINE_BITS, SCHEMAS, Dataset, Layout
from pipeline.sources.exports.coverage import Coverage
from pipeline.sources.exports.join import join_window
from pipeline.sources.exports.parquet_rows import ParquetTable
from pipeline.sources.exports.placing import HASH_KEY, keyed_by_hash, placed
from pipeline.sources.exports.rows import BadCell, Rows
from pipeline.sources.exports.runs import Run, Sorter, merge
from pipeline.sources.exports.stored import with_stored
from pipeline.sources.exports.tally import NO_CHAIN, Tally
from pipeline.sources.exports.window import (
    Origins,
    Window,
    heights_of,
    kept,
    numbers,
    truths,
    with_column,
)
from pipeline.sources.files.lines import Problem
from pipeline.sources.limits import NoChainError, UnreadableError
from storage import Store
from storage.types.batch import Batch

_WINDOW_BYTES = 12 << 20
_HEIGHT = "block_number"


class Staging:
    def __init__(self, store: Store | None, on_problem: Callable[[str, Problem], None]) -> None:
        self.origins = Origins()
        self.tally = Tally(self.origins)
        self.on_problem = on_problem
        self.sorters = {dataset: Sorter(_HEIGHT) for dataset in SCHEMAS}
        self.unplaced: dict[Dataset, Sorter] = {}
        self.coverages: list[Coverage] = []
        self.rows_staged = self.rows_joined = 0
        self._store = store if store is not None and store.exists else None

    def batches(self) -> Iterator[Batch]:
        """Join and give up all that is staged."""
        self._place_by_hash()
        self.note_coverage()
        groups = [sorter.drain() for sorter in self.sorters.values()]
        for parts in merge(groups, _HEIGHT, _WINDOW_BYTES):
            window = Window.of(dict(zip(self.sorters, parts, strict=True)))
            del parts[:]
            self.rows_joined += sum(map(len, window.tables))
            for part in with_stored(window, self._store, self.origins):
                yield from join_window(part, self.origins, self.tally)

    def note_coverage(self) -> None:
        self.origins.has_logs = any(coverage.has_logs for coverage in self.coverages)
        self.origins.log_spans = [(*span, c) for c in self.coverages if (span := c.span())]

    def _place_by_hash(self) -> None:
        unplaced, self.unplaced = self.unplaced, {}
        if unplaced:
            transactions = self.sorters[Dataset.TRANSACTIONS]
            for number, rows in placed(list(unplaced.values()), transactions, self._store):
                dataset, has_height = list(unplaced)[number], truths(rows[_HEIGHT].is_valid())
                self.sorters[dataset].add(rows.filter(has_height))
                self.tally.alone(dataset, rows.filter(~has_height))


class StagedFile:
    """One file's way into the staging."""

    def __init__(self, staging: Staging, name: str, chain_id: int | None) -> None:
        self.name = name
        self.chain_id = chain_id
        self._staging = staging
        self._arrival = staging.origins.add(name, self.chain_id) << LINE_BITS
        self._coverage = Coverage(name, chain_id)
        self._last_logs: pa.Table | None = None
        staging.coverages.append(self._coverage)

    def add(self, rows: Rows) -> None:
        table = self._stamped(rows)
        self._staging.rows_staged += len(table)
        has_height = truths(table[_HEIGHT].is_valid())
        if not has_height.all():
            unplaced = self._staging.unplaced.setdefault(rows.layout.dataset, Sorter(HASH_KEY))
            unplaced.add(keyed_by_hash(table.filter(~has_height)))
        table = kept(table, has_height)
        if rows.layout.dataset is Dataset.LOGS and not rows.layout.has("place_in_receipt"):
            self._coverage.see(heights_of(table), numbers(table["log_index"]))
            self._last_logs = table.select([_HEIGHT, "arrival"]) if len(table) else self._last_logs
        self._coverage.widen(heights_of(table))
        self._staging.sorters[rows.layout.dataset].add(table)

    def lose(self, problem: Problem) -> None:
        """Note a line that could not be read: it may have been a log of the block before it."""
        self._coverage.is_broken |= not isinstance(problem, BadCell)
        if self._last_logs is not None and not isinstance(problem, BadCell):
            arrivals = self._last_logs["arrival"].to_numpy()
            line = problem.line or 2**LINE_BITS - 1
            before = max(int(np.searchsorted(arrivals, self._arrival + line)) - 1, 0)
            self._staging.sorters[Dataset.LOGS].add(_lost_log(self._last_logs.slice(before, 1)))

    def check(self, layout: Layout) -> str | None:
        """Refuse a table that cannot be stored; warn of one that is poorer than it could be."""
        if layout.fault:
            raise UnreadableError(layout.fault)
        if layout.dataset is Dataset.OTHER:
            return "skipped: Golem reads blocks, transactions, receipts, logs and typed call traces"
        if layout.dataset is not Dataset.TRANSACTIONS:
            return None
        if self.chain_id is None and not layout.has("chain_id"):
            raise NoChainError(NO_CHAIN)
        lacking = [name for name in ("to_address", "input") if not layout.has(name)]
        return f"no column for {', '.join(lacking)}: stored as null" if lacking else None

    def add_parquet(self, file: ParquetTable) -> None:
        """A file that is in block order stays where it is until the merge."""
        coverage = Coverage(self.name, self.chain_id)
        if span := file.ordered_span(coverage):
            self._coverage = coverage
            self._staging.coverages.append(coverage)
            self._staging.rows_staged += file.row_count
            self._staging.sorters[file.layout.dataset].runs.append(
                Run(*span, lambda: self._read(file))
            )
        else:
            for rows in self._good_rows(file):
                self.add(rows)

    def _good_rows(self, file: ParquetTable) -> Iterator[Rows]:
        for event in file.rows():
            if isinstance(event, Problem):
                self._staging.on_problem(self.name, event)
            else:
                yield event

    def _read(self, file: ParquetTable) -> Iterator[pa.Table]:
        last = None
        try:
            for rows in self._good_rows(file):
                yield (last := self._stamped(rows))
        except UnreadableError as error:
            self._staging.on_problem(self.name, Problem(error.line, str(error)))
            self._coverage.is_broken = True
            self._staging.note_coverage()
            if last is not None and file.layout.dataset is Dataset.LOGS:
                yield _lost_log(last.select([_HEIGHT, "arrival"]).slice(len(last) - 1))

    def _stamped(self, rows: Rows) -> pa.Table:
        if (chain_id := rows.table["chain_id"][0].as_py()) is not None:
            self._coverage.chain_id = chain_id
        return with_column(rows.table, "arrival", pc.add(rows.table["arrival"], self._arrival))


def _lost_log(place: pa.Table) -> pa.Table:
    return pa.Table.from_pylist(place.to_pylist(), SCHEMAS[Dataset.LOGS])
