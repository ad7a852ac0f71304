"""Tell a file's format from its content, and read it."""

import re
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from pipeline.sources.files.json_text import split_objects
from pipeline.sources.files.lines import Lines, Problem, excerpt_of, split_lines
from pipeline.sources.files.paths import chain_for
from pipeline.sources.files.streams import Chunks, as_utf8, compression_of, decompressed, peek
from pipeline.sources.json_values import JsonReader, RoundEnd
from pipeline.sources.limits import MAX_BLANK_BYTES, MAX_BLANK_LINES, UnreadableError
from storage.types.batch import Batch

if TYPE_CHECKING:
    from pipeline.sources.exports.columns import Layout
    from pipeline.sources.exports.parquet_rows import ParquetTable
    from pipeline.sources.exports.rows import Rows

Event: TypeAlias = "Batch | Rows | Problem | Layout | ParquetTable | RoundEnd | Pause"
Content: TypeAlias = tuple[str, Iterator[Event]]

_TITLE_LINES = 100
_MAX_ARCHIVE_DEPTH = 2
_ARRAY = re.compile(rb"\s*\[\s*(\[\s*)?(\{|\]\s*$|null|$)")
_WEB_PAGE = re.compile(rb"\s*<(!doctype html|html|[?]xml)", re.IGNORECASE)
_JSON_NAME = re.compile(r"[.](nd)?jsonl?([.][a-z0-9]+)?$", re.IGNORECASE)


class Pause:
    """A pipe has nothing more for now."""


class UnknownFormatError(UnreadableError):
    def __init__(self, head: bytes, found: str = "the format is not known") -> None:
        super().__init__(
            f"{found}: expected JSON, Parquet, or CSV with a header, that holds "
            f"blocks, transactions, receipts or logs; it starts with {excerpt_of(head[:40])!r}"
        )


class _Desert:
    """Ends a file that goes on and on with nothing in it, as a tiny archive of blanks can."""

    def __init__(self) -> None:
        self._bytes = self._lines = 0

    def watch(self, chunks: Chunks) -> Chunks:
        for chunk in chunks:
            self._bytes += len(chunk)
            yield chunk
            # Only if the chunk gave no event, since counting is too slow for every chunk.
            self._lines += chunk.count(b"\n") if self._bytes else 0
            if self._bytes > MAX_BLANK_BYTES or self._lines > MAX_BLANK_LINES:
                raise UnreadableError(
                    f"no record ends in {self._lines:,} lines and {self._bytes >> 20:,} MiB; "
                    "the rest of the file was not read"
                )

    def ended_by(self, events: Iterator[Event]) -> Iterator[Event]:
        for event in events:
            self._bytes = self._lines = 0
            yield event


def contents(
    name: str,
    chunks: Chunks,
    chain_id: int | None,
    *,
    path: Path | None = None,
    is_live: bool = False,
    depth: int = 0,
) -> Iterator[Content]:
    """Yield a file's name and events, or those of each file in an archive.

    `path` is given if the file can be opened again.
    """
    start, chunks = peek(chunks)
    head, chunks = peek(decompressed(chunks))
    path = None if compression_of(start) else path
    is_zip = head.startswith(b"PK\x03\x04")
    if head.startswith(b"PAR1"):
        yield name, _read_parquet(chunks, path)
    elif not is_zip and head[257:262] != b"ustar":
        desert = _Desert()
        events = _read_text(desert.watch(chunks), name, chain_for(name, chain_id), is_live)
        yield name, desert.ended_by(events)
    elif depth == _MAX_ARCHIVE_DEPTH:
        raise UnreadableError(f"archives are nested more than {_MAX_ARCHIVE_DEPTH} deep")
    else:
        from pipeline.sources.files.archives import members_of

        for member, inner in members_of(chunks, path, is_zip=is_zip):
            yield from contents(f"{name}/{member}", inner, chain_id, depth=depth + 1)


def _read_parquet(chunks: Chunks, path: Path | None) -> Iterator[Event]:
    from pipeline.sources.exports.parquet_rows import ParquetTable
    from pipeline.sources.files.archives import copied

    with nullcontext(path) if path else copied(chunks) as seekable:
        table = ParquetTable(seekable)
        yield table.layout
        if table.layout.columns and not table.layout.fault:
            yield from [table] if path else table.rows()


def _read_text(chunks: Chunks, name: str, chain_id: int | None, is_live: bool) -> Iterator[Event]:
    head, chunks = peek(as_utf8(chunks), until=b"\n")
    if _ARRAY.match(head) or _is_pretty_object(head):
        parts = split_objects(chunks)
    elif head.lstrip()[:1] not in (b"{", b"") and _has_header(head):
        yield from _read_csv(chunks)
        return
    elif _WEB_PAGE.match(head):
        raise UnknownFormatError(head, found="this is a web page, as a failed download leaves")
    elif re.search(rb'(?m)^\s{0,8}\{\s{0,8}"|\A\s*(\{|\[\[|\Z)', head) or _JSON_NAME.search(name):
        parts = split_lines(chunks)
    else:
        raise UnknownFormatError(head)
    reader = JsonReader(name, chain_id, is_live=is_live)
    for part in parts:
        if isinstance(part, Problem):
            yield part
        else:
            yield from reader.feed(part) if part.texts else [Pause()]


def _is_pretty_object(head: bytes) -> bool:
    """Look for an object that goes on in the second line, where JSON Lines would start another."""
    first, _, rest = head.lstrip().partition(b"\n")
    is_open = first.startswith(b"{") and not first.rstrip().endswith(b"}")
    return is_open and bool(re.match(rb'\s*["}\]]|[ \t]+\{', rest))


def _has_header(head: bytes) -> bool:
    from pipeline.sources.exports.csv_rows import header_of

    lines = head.lstrip().split(b"\n", _TITLE_LINES)[:_TITLE_LINES]
    return any(header_of(line) for line in lines)


def _read_csv(chunks: Chunks) -> Iterator[Event]:
    from pipeline.sources.exports.csv_rows import CsvReader

    reader = CsvReader()
    try:
        for part in split_lines(chunks):
            yield from reader.feed(part) if isinstance(part, Lines) else [part]
    except UnreadableError:
        yield from reader.finish()
        raise
    yield from reader.finish()
