"""Tell a file's format from its content, and read it.

Where a new input goes:

- A new file format: a generator of `Event`, and the branch in `contents` or `_read_text` for it.
- A new table, in every format at once: its `Dataset` and fields in `exports/columns.py`.
- A new tool's spelling of those tables, or its refusal: an entry in `exports/tools.py`.
- A new reply of a node: `exports/json_rows.py`, which opens replies into rows of those tables.
"""

import re
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from pipeline.evm.chains import Chains
from pipeline.sources.events import Event
from pipeline.sources.exports.columns import Dataset, Layout
from pipeline.sources.exports.csv_rows import CsvReader, header_of
from pipeline.sources.exports.parquet_rows import ParquetTable
from pipeline.sources.exports.tools import is_other_cryo_file
from pipeline.sources.files.archives import copied, tar_members, zip_members
from pipeline.sources.files.json_text import split_objects
from pipeline.sources.files.lines import Lines, excerpt_of, split_lines
from pipeline.sources.files.paths import chain_for
from pipeline.sources.files.streams import Chunks, as_utf8, compression_of, decompressed, peek
from pipeline.sources.json_values import JsonReader
from pipeline.sources.limits import BlankLimit, UnreadableError

_TITLE_LINES = 100
_MAX_ARCHIVE_DEPTH = 2
_ARRAY = re.compile(rb"\s*\[\s*(\[\s*)?(\{|\]\s*$|null|$)")
_JSON_LINES = re.compile(rb'(?m)^\s{0,8}\{\s{0,8}"|\A\s*(\{|\[\[|\Z)')
_WEB_PAGE = re.compile(rb"\s*<(!doctype html|html|[?]xml)", re.IGNORECASE)
_GLANCE_BYTES = 1 << 16
_TRACE_WORDS = re.compile(rb'trace.?address|subtraces|"(trace|action|calls)"|"(call|create2?)"')
_TRANSACTION_WORDS = re.compile(rb'"(block|transaction)"\s*:')
_JSON_NAME = re.compile(r"[.](nd)?jsonl?([.][a-z0-9]+)?$", re.IGNORECASE)


class UnknownFormatError(UnreadableError):
    def __init__(self, head: bytes, found: str = "the format is not known") -> None:
        super().__init__(
            f"{found}: expected JSON, Parquet, or CSV with a header, that holds "
            f"blocks, transactions, receipts or logs; it starts with {excerpt_of(head[:40])!r}"
        )


def contents(
    name: str,
    chunks: Chunks,
    chain_id: int | None,
    *,
    chains: Chains | None = None,
    path: Path | None = None,
    is_live: bool = False,
    depth: int = 0,
) -> Iterator[tuple[str, Iterator[Event]]]:
    """Yield a file's name and events, or those of each file in an archive.

    `path` is given if the file can be opened again.
    """
    start, chunks = peek(chunks)
    head, chunks = peek(decompressed(chunks))
    path = None if compression_of(start) else path
    is_zip = head.startswith(b"PK\x03\x04")
    if is_other_cryo_file(name):
        yield name, iter([Layout(Dataset.OTHER)])
    elif head.startswith(b"PAR1"):
        yield name, _read_parquet(chunks, path)
    elif not is_zip and head[257:262] != b"ustar":
        limit = BlankLimit()
        json = JsonReader(name, chain_for(name, chain_id), chains, is_live=is_live)
        events = _read_text(limit.watch(chunks), name, json)
        yield name, limit.reset_by(events)
    elif depth == _MAX_ARCHIVE_DEPTH:
        raise UnreadableError(f"archives are nested more than {_MAX_ARCHIVE_DEPTH} deep")
    else:
        for member, inner in zip_members(chunks, path) if is_zip else tar_members(chunks):
            yield from contents(f"{name}/{member}", inner, chain_id, chains=chains, depth=depth + 1)


def holds_traces(path: Path) -> bool:
    """Guess from a file's start that it has traces alone. This decides only when it is read."""
    try:
        with path.open("rb") as file:
            head, _ = peek(decompressed(iter(partial(file.read, _GLANCE_BYTES), b"")))
        if head.startswith(b"PAR1"):
            return ParquetTable(path).layout.dataset is Dataset.TRACES
    except (OSError, UnreadableError):
        return False
    head = head[:_GLANCE_BYTES].replace(b"\0", b"").lower()
    return bool(_TRACE_WORDS.search(head)) and not _TRANSACTION_WORDS.search(head)


def _read_parquet(chunks: Chunks, path: Path | None) -> Iterator[Event]:
    with nullcontext(path) if path else copied(chunks) as seekable:
        table = ParquetTable(seekable)
        yield table.layout
        if table.layout.columns and not table.layout.fault:
            yield from [table] if path else table.rows()


def _read_text(chunks: Chunks, name: str, json: JsonReader) -> Iterator[Event]:
    head, chunks = peek(as_utf8(chunks), until=b"\n")
    if _ARRAY.match(head) or _is_pretty_object(head):
        yield from json.read(split_objects(chunks))
    elif head.lstrip()[:1] not in (b"{", b"") and _has_header(head):
        yield from _read_csv(chunks)
    elif _WEB_PAGE.match(head):
        raise UnknownFormatError(head, found="this is a web page, as a failed download leaves")
    elif _JSON_LINES.search(head) or _JSON_NAME.search(name):
        yield from json.read(split_lines(chunks))
    else:
        raise UnknownFormatError(head)


def _is_pretty_object(head: bytes) -> bool:
    """Look for an object that goes on in the second line, where JSON Lines would start another."""
    first, _, rest = head.lstrip().partition(b"\n")
    is_open = first.startswith(b"{") and not first.rstrip().endswith(b"}")
    return is_open and bool(re.match(rb'\s*["}\]]|[ \t]+\{', rest))


def _has_header(head: bytes) -> bool:
    lines = head.lstrip().split(b"\n", _TITLE_LINES)[:_TITLE_LINES]
    return any(header_of(line) for line in lines)


def _read_csv(chunks: Chunks) -> Iterator[Event]:
    reader = CsvReader()
    try:
        for part in split_lines(chunks):
            yield from reader.feed(part) if isinstance(part, Lines) else [part]
    except UnreadableError:
        yield from reader.finish()
        raise
    yield from reader.finish()
