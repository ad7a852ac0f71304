"""Files, folders and pipes, read into batches."""

import os
from collections.abc import Callable, Iterable, Iterator

from pipeline.sources.limits import BATCH_TRANSACTIONS, UnreadableError
from pipeline.sources.lines import Problem, split_lines
from pipeline.sources.paths import InputFile, find_files
from pipeline.sources.records import decode_lines
from pipeline.sources.streams import as_utf8, decompressed, read_chunks
from storage.batch import Batch


def read_paths(
    paths: Iterable[str | os.PathLike[str]],
    *,
    chain_id: int | None = None,
    store: object = None,
    on_progress: Callable[[int, int | None], None] | None = None,
    on_warning: Callable[[str], None] | None = None,
) -> Iterator[Batch]:
    """Read every file. A wrong path raises `InputError` at once, before any batch."""
    files = find_files(paths)
    sizes = [file.size for file in files if file.size is not None]
    total, done = sum(sizes) if len(sizes) == len(files) else None, 0

    def on_read(size: int) -> None:
        nonlocal done
        done += size
        if on_progress:
            on_progress(done, total)

    return (batch for file in files for batch in _read(file, chain_id, on_read))


def _read(file: InputFile, chain_id: int | None, on_read: Callable[[int], None]) -> Iterator[Batch]:
    held: list[Batch] = []
    with file.open() as stream:
        try:
            for part in split_lines(as_utf8(decompressed(read_chunks(stream, on_read)))):
                if isinstance(part, Problem):
                    held.append(Batch.reject(source=file.name, **vars(part)))
                    continue
                if part.texts:
                    place = {"source": file.name, "first_line": part.first}
                    held.append(decode_lines(part.texts, chain_id=chain_id, **place))
                count = sum(batch.transactions.num_rows for batch in held)
                if held and (count >= BATCH_TRANSACTIONS or not part.texts):
                    yield Batch.concat(held)
                    held = []
        except UnreadableError as error:
            held.append(Batch.reject(source=file.name, line=error.line, cause=str(error)))
    if held:
        yield Batch.concat(held)
