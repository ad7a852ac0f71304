"""Text cut into numbered lines, none longer than a record may be."""

import codecs
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from pipeline.sources.files.streams import Chunks
from pipeline.sources.limits import MAX_RECORD_BYTES, TOO_LARGE, UnreadableError
from storage.types.batch import RECORD_SCHEMA, Batch, RecordKind

# Looking for the end of an oversized line stops here, or a small archive could take hours.
_GIVE_UP_BYTES = 3 * MAX_RECORD_BYTES
LINES_AT_ONCE = 8_192


@dataclass(frozen=True)
class Lines:
    """Lines without their line feeds, or JSON values. An empty one says that a pipe paused."""

    numbers: Sequence[int]
    texts: Sequence[bytes | memoryview]


@dataclass(frozen=True)
class Problem:
    """Something in a file that cannot be read."""

    line: int | None
    cause: str
    excerpt: str = ""


def as_rejects(source: str, problems: Sequence[Problem]) -> Batch:
    shared = {"kind": RecordKind.REJECT, "tx_count": 0, "source": storable(source)}
    rows = [
        shared | {"line": p.line, "cause": storable(p.cause), "excerpt": storable(p.excerpt[:200])}
        for p in problems
    ]
    return replace(Batch.empty(), records=pa.Table.from_pylist(rows, RECORD_SCHEMA))


def storable(text: str) -> str:
    return text.encode(errors="replace").decode()


def excerpt_of(text: bytes | memoryview) -> str:
    return str(text[:200], "utf-8", "replace")


def split_lines(chunks: Chunks) -> Iterator[Lines | Problem]:
    """Cut a stream into lines. Where the stream breaks, the unfinished line is dropped."""
    number, unfinished, size = 1, bytearray(), 0
    try:
        for chunk in chunks:
            if not chunk:
                yield Lines((), [])
                continue
            if not size and chunk.isspace():
                number += chunk.count(b"\n")
                continue
            start, *texts = _cut(chunk)
            if size <= MAX_RECORD_BYTES:  # of a longer line, only the size matters
                unfinished += start
            size += len(start)
            if size > _GIVE_UP_BYTES:
                raise UnreadableError(f"{TOO_LARGE}; the rest of the file was not read")
            if texts:
                yield from _numbered(number, unfinished, texts[:-1])
                unfinished, size = bytearray(texts[-1]), len(texts[-1])
                number += len(texts)
    except UnreadableError as error:
        raise UnreadableError(str(error), number) from error
    if size:
        yield from _numbered(number, unfinished, [])


def _cut(chunk: bytes) -> Sequence[bytes | memoryview]:
    # `split` looks at one byte at a time and copies it; long lines are found and only viewed.
    if chunk.count(b"\n", 0, 4096) > 16:
        return chunk.split(b"\n")
    view, texts, start = memoryview(chunk), [], 0
    while (end := chunk.find(b"\n", start)) >= 0:
        texts.append(view[start:end])
        start = end + 1
    texts.append(view[start:])
    return texts


def _numbered(
    number: int, first: bytearray, rest: list[bytes | memoryview]
) -> Iterator[Lines | Problem]:
    if len(first) > MAX_RECORD_BYTES:
        yield Problem(number, TOO_LARGE, excerpt_of(memoryview(first)))
        number += 1
    else:
        rest.insert(0, bytes(first))
    for at in range(0, len(rest), LINES_AT_ONCE):
        # Files joined by `cat` keep their byte-order marks.
        some = rest[at : at + LINES_AT_ONCE]
        texts = [text[3:] if text[:3] == codecs.BOM_UTF8 else text for text in some]
        if any(texts):
            yield Lines(range(number + at, number + at + len(texts)), texts)
