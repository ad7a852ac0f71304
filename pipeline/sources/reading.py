"""Files, folders and pipes, read into batches.

Golem's own records go out as they are read. Rows of other tools' exports are staged, and go out
in block order once every file has been read.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from pipeline.core.errors import InputError
from pipeline.sources.files.lines import Problem
from pipeline.sources.files.paths import InputFile, chain_for, find_files
from pipeline.sources.files.streams import read_chunks
from pipeline.sources.formats import Event, Pause, UnknownFormatError, contents
from pipeline.sources.json_values import RoundEnd
from pipeline.sources.limits import MAX_REJECTS_IN_A_ROW, NoChainError, UnreadableError
from pipeline.sources.outlet import Outlet, rejects_in
from storage.types.batch import Batch

if TYPE_CHECKING:
    from pipeline.sources.exports.staging import StagedFile, Staging
    from storage import Store

OnProgress = Callable[[int, int | None], None]

_DATA_NAME = re.compile(r"[.](csv|tsv|(nd)?jsonl?|parquet|gz|zst|bz2|xz)$", re.IGNORECASE)


def read_paths(
    paths: Iterable[str | os.PathLike[str]],
    *,
    chain_id: int | None = None,
    store: "Store | None" = None,
    wait_for_store: Callable[[], None] | None = None,
    on_progress: OnProgress | None = None,
    on_warning: Callable[[str], None] | None = None,
) -> Iterator[Batch]:
    """Read files, folders or "-" in any known format. What cannot be read becomes a reject.

    `chain_id` is for data that names no chain. With a `store`, logs, receipts and blocks that
    come without their transactions complete the stored ones; `wait_for_store` must return once
    every batch yielded so far is in it. `InputError` is raised at once for a wrong path, and at
    the end if the input was of no use without something that it lacks.
    """
    files = find_files(paths, skip=store.path if store else None)
    progress = _Progress(files, on_progress or (lambda done, total: None))
    reading = _Reading(files, chain_id, store, progress, on_warning or (lambda _: None))
    return reading.batches(wait_for_store or (lambda: None))


class _Progress:
    """Counts bytes. Those of an export count in part when it is read, and the rest when joined."""

    def __init__(self, files: list[InputFile], report: OnProgress) -> None:
        sizes = [file.size for file in files if file.size is not None]
        self._total = sum(sizes) if len(sizes) == len(files) else None
        self._report = report
        self._earned = self._deferred = self._shown = 0.0
        self._in_file = 0
        self.share = 1.0

    def read(self, size: int) -> None:
        self._in_file += size
        # The first chunk is read before anything is known of the file.
        if self._in_file > size or self._total is None:
            self._show(self._earned + self._in_file * (self.share if self._total else 1))

    def end_file(self, file: InputFile) -> None:
        size = self._in_file if file.size is None else file.size
        self._earned += size * self.share
        self._deferred += size * (1 - self.share)
        self._in_file, self.share = 0, 1.0
        self._show(self._earned)

    def joined(self, share: float) -> None:
        self._show(self._earned + self._deferred * min(share, 1))

    def _show(self, done: float) -> None:
        self._shown = max(self._shown, done)
        self._report(round(self._shown), self._total)


class _Reading:
    def __init__(
        self,
        files: list[InputFile],
        chain_id: int | None,
        store: "Store | None",
        progress: _Progress,
        warn: Callable[[str], None],
    ) -> None:
        self._files, self._chain_id, self._store = files, chain_id, store
        self._progress, self._warn = progress, warn
        self._outlet = Outlet()
        self._staging: Staging | None = None
        self._staged: StagedFile | None = None  # the file being read, once it shows export rows
        self._chainless: list[tuple[str, str]] = []
        self._warned: set[str] = set()

    def batches(self, wait_for_store: Callable[[], None]) -> Iterator[Batch]:
        for file in self._files:
            try:
                yield from self._read_file(file)
            except UnreadableError as error:
                self._outlet.reject(file.name, Problem(error.line, str(error)))
            except OSError as error:
                self._outlet.reject(file.name, Problem(None, f"cannot be read: {error.strerror}"))
            self._progress.end_file(file)
        if self._staging:
            # The exports may complete records of this same run.
            yield from self._outlet.flush()
            wait_for_store()
            yield from self._join(self._staging)
            self._conclude(self._staging)
        if not self._outlet.has_records and not self._outlet.has_rejects:
            self._warn("the input holds no blocks or transactions")
        yield from self._outlet.flush()
        self._progress.joined(1)

    def _read_file(self, file: InputFile) -> Iterator[Batch]:
        path = None if file.size is None else file.path
        is_live = path is None and len(self._files) == 1
        with file.open() as stream:
            chunks = read_chunks(stream, self._progress.read)
            parts = contents(file.name, chunks, self._chain_id, path=path, is_live=is_live)
            for name, events in parts:
                self._staged = None
                try:
                    yield from self._take(name, events)
                except UnreadableError as error:
                    self._give_up(name, error, was_named=name == file.name and not file.in_folder)

    def _give_up(self, name: str, error: UnreadableError, *, was_named: bool) -> None:
        if isinstance(error, NoChainError):
            self._chainless.append((name, str(error)))
        elif (
            isinstance(error, UnknownFormatError) and not was_named and not _DATA_NAME.search(name)
        ):
            self._warn(f"{name}: skipped, since it is in no known format")
        else:
            self._reject(name, Problem(error.line, str(error)))

    def _reject(self, name: str, problem: Problem) -> None:
        self._outlet.reject(name, problem)
        if self._staged:
            self._staged.lose(problem)

    def _take(self, name: str, events: Iterator[Event]) -> Iterator[Batch]:
        streak = 0
        for event in events:
            if isinstance(event, Batch):
                rejects = rejects_in(event)
                streak = streak + rejects if rejects == len(event.records) else 0
                yield from self._outlet.add(event)
            elif isinstance(event, Problem):
                streak += 1
                self._reject(name, event)
            elif isinstance(event, Pause):
                yield from self._outlet.flush()
            elif isinstance(event, RoundEnd):
                yield from self._join(self._staging) if self._staging else ()
            elif self._stage(name, event):
                streak = 0
            yield from self._outlet.when_full()
            if streak >= MAX_REJECTS_IN_A_ROW:
                raise UnreadableError(
                    f"{MAX_REJECTS_IN_A_ROW:,} records in a row were rejected; "
                    "the rest of the file was not read"
                )

    def _stage(self, name: str, event: Event) -> bool:
        """Take a part of an export, and say whether it held rows."""
        from pipeline.sources.exports.columns import Layout
        from pipeline.sources.exports.parquet_rows import ParquetTable
        from pipeline.sources.exports.rows import Rows
        from pipeline.sources.exports.staging import StagedFile, Staging

        self._staging = self._staging or Staging(self._store, self._outlet.reject)
        self._staged = self._staged or StagedFile(
            self._staging, name, chain_for(name, self._chain_id)
        )
        self._progress.share = 0.5
        if isinstance(event, Rows):
            self._staged.add(event)
        elif isinstance(event, ParquetTable):
            self._progress.share = 0.0 if self._staged.add_parquet(event) else 0.5
        elif isinstance(event, Layout) and (warning := self._staged.check(event)):
            if warning not in self._warned:
                self._warn(f"{name}: {warning}")
            self._warned.add(warning)
        return not isinstance(event, Layout)

    def _join(self, staging: "Staging") -> Iterator[Batch]:
        for batch in staging.batches():
            self._progress.joined(staging.rows_joined / max(staging.rows_staged, 1))
            yield from self._outlet.add(batch)

    def _conclude(self, staging: "Staging") -> None:
        chainless = [*self._chainless, *staging.tally.refusals()]
        unused = [] if chainless else list(staging.tally.unused())
        lacks = [f"{name}: {cause}" for name, cause in chainless] + unused
        if lacks and not self._outlet.has_records and (chainless or not self._outlet.has_rejects):
            raise InputError(lacks[0])
        for name, cause in chainless:
            self._outlet.reject(name, Problem(None, cause))
        for warning in (*unused, *staging.tally.warnings(self._chain_id)):
            self._warn(warning)
