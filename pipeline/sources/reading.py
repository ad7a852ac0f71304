"""Files, folders and pipes, read into batches in two phases.

First Golem's own records go out as they are read, while the rows of other tools' exports are
staged. Then the exports go out, joined with each other and with the store, in block order.
Traces are read first and staged too: each goes out just ahead of the transactions of its height.
"""

import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from pipeline.core.errors import InputError
from pipeline.evm.chains import Chains
from pipeline.sources.batcher import Batcher, rejects_in
from pipeline.sources.events import Event, Mark
from pipeline.sources.exports.columns import Dataset, Layout
from pipeline.sources.exports.parquet_rows import ParquetTable
from pipeline.sources.exports.rows import Rows
from pipeline.sources.exports.staging import StagedFile, Staging
from pipeline.sources.exports.tally import Tally
from pipeline.sources.exports.trace_staging import TraceStaging
from pipeline.sources.exports.window import Origins
from pipeline.sources.files.lines import Problem
from pipeline.sources.files.paths import InputFile, chain_for, find_files
from pipeline.sources.files.streams import read_chunks
from pipeline.sources.formats import UnknownFormatError, contents, holds_traces
from pipeline.sources.limits import MAX_REJECTS_IN_A_ROW, NoChainError, UnreadableError
from pipeline.sources.traces.saved import Traces
from storage import Batch, Store

_DATA_NAME = re.compile(r"[.](csv|tsv|(nd)?jsonl?|parquet|gz|zst|bz2|xz)$", re.IGNORECASE)

_log = logging.getLogger(__name__)


class Reading:
    """Reads files, folders or "-" in any known format. What cannot be read becomes a reject.

    `chain_id` is for data that names no chain. With a `store`, logs, receipts and blocks that
    come without their transactions complete the stored ones. A wrong path raises `InputError`.
    """

    def __init__(
        self,
        paths: Iterable[str | os.PathLike[str]],
        *,
        chain_id: int | None = None,
        chains: Chains | None = None,
        store: Store | None = None,
        on_warning: Callable[[str], None] = _log.warning,
    ) -> None:
        self._files = find_files(paths, skip=store.path if store else None)
        sizes = [file.size for file in self._files if file.size is not None]
        self.total_bytes = sum(sizes) if len(sizes) == len(self._files) else None
        self.done_bytes = 0  # records count as they are read, and exports as they are joined
        self._read_bytes = self._export_bytes = 0
        self._file_has_rows = False
        self._chain_id, self._store, self._warn = chain_id, store, on_warning
        self._chains, self._batcher = chains, Batcher()
        self._traces = TraceStaging(chain_id, store)
        self._staging: Staging | None = None
        self._staged: StagedFile | None = None  # the file being read, once it shows export rows
        self._chainless: list[tuple[str, str]] = []
        self._warned: set[str] = set()

    def __iter__(self) -> Iterator[Batch]:
        """Give both phases, for a caller that has no store to wait for."""
        return chain(self.records(), self.joined_exports())

    def records(self) -> Iterator[Batch]:
        """Read every file: the first phase."""
        for file in sorted(self._files, key=self._can_wait):
            before, self._file_has_rows = self._read_bytes, False
            try:
                yield from self._read_file(file)
            except UnreadableError as error:
                self._batcher.reject(file.name, Problem(error.line, str(error)))
            except OSError as error:
                self._batcher.reject(file.name, Problem(None, f"cannot be read: {error.strerror}"))
            if file.size is not None:  # Parquet and zip are read by their path, uncounted
                self._read_bytes = before + file.size
                self._export_bytes += file.size if self._file_has_rows else 0
        yield from self._batcher.flush()

    def joined_exports(self) -> Iterator[Batch]:
        """Join what is staged: the second phase. Store the records first, for it may complete them.

        It ends in `InputError` if the input was of no use without something that it lacks.
        """
        if staging := self._staging:
            for batch in self._join(staging):
                self._count_done(staging.rows_joined / max(staging.rows_staged, 1))
                yield batch
        yield from self._add_all(self._traces.rest())
        self._conclude()
        if not self._batcher.has_records and not self._batcher.has_rejects:
            self._warn("the input holds no blocks or transactions")
        self._count_done(1)
        yield from self._batcher.flush()

    def _can_wait(self, file: InputFile) -> bool:
        is_plain = len(self._files) > 1 and file.size is not None
        return not (is_plain and file.path and holds_traces(file.path))

    def _read_file(self, file: InputFile) -> Iterator[Batch]:
        path = None if file.size is None else file.path
        is_live = path is None and len(self._files) == 1
        with file.open() as stream:
            chunks = read_chunks(stream, self._count_read)
            parts = contents(
                file.name, chunks, self._chain_id, chains=self._chains, path=path, is_live=is_live
            )
            for name, events in parts:
                self._staged = None
                try:
                    yield from self._take(name, events)
                except NoChainError as error:
                    self._chainless.append((name, str(error)))
                except UnreadableError as error:
                    is_data = (name == file.name and not file.in_folder) or _DATA_NAME.search(name)
                    if isinstance(error, UnknownFormatError) and not is_data:
                        self._warn(f"{name}: skipped, since it is in no known format")
                    else:
                        self._reject(name, Problem(error.line, str(error)))

    def _take(self, name: str, events: Iterator[Event]) -> Iterator[Batch]:
        streak = 0
        for event in events:
            match event:
                case Batch():
                    rejects = rejects_in(event)
                    streak = streak + rejects if rejects == len(event.records) else 0
                    self._count_done(0)
                    yield from self._add(event)
                case Problem():
                    streak += 1
                    self._reject(name, event)
                case Mark.PAUSE:
                    yield from self._add_all(self._traces.replies())
                    yield from self._batcher.flush()
                case Mark.ROUND_END:
                    self._count_done(0)
                    yield from self._join(self._staging) if self._staging else ()
                case Layout():
                    self._check(name, event)
                case Traces():
                    self._traces.add_replies(name, event)
                case Rows() | ParquetTable() if event.layout.dataset is Dataset.TRACES:
                    yield from self._take_calls(name, event)
                case Rows():
                    streak = 0
                    self._staged_file(name).add(event)
                case ParquetTable():
                    self._staged_file(name).add_parquet(event)
            yield from self._batcher.when_full()
            if streak >= MAX_REJECTS_IN_A_ROW:
                raise UnreadableError(
                    f"{MAX_REJECTS_IN_A_ROW:,} records in a row were rejected; "
                    "the rest of the file was not read"
                )

    def _take_calls(self, name: str, table: Rows | ParquetTable) -> Iterator[Batch]:
        for event in [table] if isinstance(table, Rows) else table.rows():
            if isinstance(event, Rows):
                self._traces.add_calls(name, event.table)
            else:
                self._batcher.reject(name, event)
                yield from self._batcher.when_full()

    def _add(self, batch: Batch) -> Iterator[Batch]:
        return self._add_all(chain(self._traces.ahead_of(batch), [batch]))

    def _add_all(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            yield from self._batcher.add(batch)

    def _count_read(self, size: int) -> None:
        self._read_bytes += size

    def _count_done(self, joined: float) -> None:
        waiting = round(self._export_bytes * max(1 - joined, 0))
        self.done_bytes = max(self.done_bytes, self._read_bytes - waiting)

    def _reject(self, name: str, problem: Problem) -> None:
        self._batcher.reject(name, problem)
        if self._staged:
            self._staged.lose(problem)

    def _staged_file(self, name: str) -> StagedFile:
        self._staging = self._staging or Staging(self._store, self._batcher.reject)
        if self._staged is None:
            self._staged = StagedFile(self._staging, name, chain_for(name, self._chain_id))
            self._file_has_rows = True
        return self._staged

    def _check(self, name: str, layout: Layout) -> None:
        warning = self._staged_file(name).check(layout)
        if warning and warning not in self._warned:
            self._warned.add(warning)
            self._warn(f"{name}: {warning}")

    def _join(self, staging: Staging) -> Iterator[Batch]:
        for batch in staging.batches():
            yield from self._add(batch)

    def _conclude(self) -> None:
        batcher, tally = self._batcher, self._staging.tally if self._staging else Tally(Origins())
        chainless = [*self._chainless, *tally.refusals(), *self._traces.chainless.items()]
        unused = [] if chainless else list(tally.unused())
        lacks = [f"{name}: {cause}" for name, cause in chainless] + unused
        if lacks and not batcher.has_records and (chainless or not batcher.has_rejects):
            raise InputError(lacks[0])
        for name, cause in chainless:
            batcher.reject(name, Problem(None, cause))
        for warning in (*unused, *tally.warnings(self._chain_id)):
            self._warn(warning)
