"""Decode records into a batch. One that is malformed becomes a reject in its place."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import msgspec

from pipeline.sources.records.entries import Entry, MalformedError, entry_of
from pipeline.sources.records.shapes import Record
from pipeline.sources.records.tables import tabulate
from storage.batch import Batch, RecordKind

Line = bytes | bytearray | memoryview

_EXCERPT_BYTES = 200
_CAUSE_CHARACTERS = 400
_decode_json = msgspec.json.Decoder(Record).decode


def decode_lines(
    lines: Iterable[Line],
    *,
    source: str,
    first_line: int = 1,
    chain_id: int | None = None,
    line_numbers: Iterable[int] | None = None,
) -> Batch:
    """Decode JSON Lines. Blank lines are counted and skipped.

    `chain_id` stands in where a record has none; `line_numbers` replaces the counting.
    """
    places = (
        enumerate(lines, first_line)
        if line_numbers is None
        else zip(line_numbers, lines, strict=True)
    )
    numbered = [(n, line) for n, line in places if _excerpt(line) or bytes(line).strip()]
    return _decode(numbered, _decode_json, _excerpt, source, chain_id)


def decode_objects(
    records: Iterable[Mapping[str, Any]],
    *,
    source: str,
    first_line: int = 1,
    chain_id: int | None = None,
) -> Batch:
    """Decode records that are already parsed."""
    numbered = list(enumerate(records, first_line))
    return _decode(numbered, lambda item: msgspec.convert(item, Record), repr, source, chain_id)


def _decode(
    numbered: Sequence[tuple[int, Any]],
    parse: Callable[[Any], Record],
    excerpt: Callable[[Any], str],
    source: str,
    chain_id: int | None,
) -> Batch:
    entries = []
    for _, item in numbered:
        try:
            entries.append(entry_of(parse(item), chain_id))
        except (msgspec.DecodeError, MalformedError, UnicodeError, RecursionError) as error:
            entries.append(_reject(_cause(error), excerpt(item)))
    lines = [line for line, _ in numbered]
    batch, causes = tabulate(entries, source, lines)
    if causes:
        for position, cause in causes.items():
            entries[position] = _reject(cause, excerpt(numbered[position][1]))
        batch, _ = tabulate(entries, source, lines)
    return batch


def _excerpt(line: Line) -> str:
    return str(line[:_EXCERPT_BYTES], "utf-8", "replace").strip()


def _reject(cause: str, excerpt: str) -> Entry:
    cause = cause[:_CAUSE_CHARACTERS].encode(errors="replace").decode()
    return Entry(RecordKind.REJECT, cause=cause, excerpt=excerpt[:_EXCERPT_BYTES])


def _cause(error: Exception) -> str:
    text = str(error)
    if isinstance(error, RecursionError):
        return "the JSON is nested too deeply"
    if isinstance(error, UnicodeError):
        return "the line is not UTF-8 text"
    if "truncated" in text and isinstance(error, msgspec.DecodeError):
        return "the line is cut off: its JSON does not end"
    if "got `str` - at `$.block.transactions[" in text and "`object`" in text:
        return "the block lists only hashes; fetch it with eth_getBlockByNumber(n, true)"
    return text
