"""Bytes as they were saved, turned into UTF-8 in pieces of bounded size.

Every step takes and gives `Chunks`. An empty chunk says that a pipe has nothing more for now.
"""

import bz2
import codecs
import lzma
import os
import re
import select
import stat
import time
from collections.abc import Callable, Iterator
from itertools import chain
from typing import IO, Any

import zstandard
from zlib_ng import zlib_ng

from pipeline.core.text import encoding_of
from pipeline.sources.limits import UnreadableError

Chunks = Iterator[bytes]

CHUNK_BYTES = 8 << 20
_HEAD_BYTES = 1 << 20
_PAUSE_SECONDS = 0.2
# A pipe that drips and never pauses still hands over what it has this often.
_HOLD_SECONDS = 2.0
# zstandard cannot cap its output, and a byte can stand for 32 KiB: so cap its input.
_ZSTD_STEP = 1 << 10
_MAX_LAYERS = 3
# Up to 1 KiB that ends between two characters in any encoding.
_WHOLE_CHARACTERS = re.compile(rb"(?s)(?:....){0,255}[\0-\x7f]{4}")
# pzstd opens with a skippable frame.
_MAGIC = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<zstd>\(\xb5/\xfd|P\*M\x18)|(?P<xz>\xfd7zXZ\0)|(?P<bzip2>BZh\d)"
)
# Not file objects such as xopen's: they fill their buffer before they return, so they hold up a
# live pipe, and lose the records before a cut.
_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "gzip": lambda: zlib_ng.decompressobj(wbits=31),
    "zstd": lambda: zstandard.ZstdDecompressor(max_window_size=1 << 30).decompressobj(),
    "bzip2": bz2.BZ2Decompressor,
    "xz": lambda: lzma.LZMADecompressor(memlimit=1 << 30),
}


def read_chunks(file: IO[bytes], on_read: Callable[[int], None]) -> Chunks:
    """Read a file to its end, or a pipe as it fills."""
    for chunk in _pipe_chunks(file) if _is_pipe(file) else file_chunks(file):
        on_read(len(chunk))
        yield chunk


def _is_pipe(file: IO[bytes]) -> bool:
    try:
        return os.name == "posix" and not stat.S_ISREG(os.fstat(file.fileno()).st_mode)
    except (OSError, AttributeError):
        return False


def file_chunks(file: IO[bytes]) -> Chunks:
    return iter(lambda: file.read(CHUNK_BYTES), b"")


def _pipe_chunks(file: IO[bytes]) -> Chunks:
    descriptor = file.fileno()
    while True:
        held = bytearray(os.read(descriptor, CHUNK_BYTES))
        if not held:
            return
        deadline = time.monotonic() + _HOLD_SECONDS
        while len(held) < CHUNK_BYTES and time.monotonic() < deadline:
            if not select.select([descriptor], [], [], _PAUSE_SECONDS)[0]:
                break
            more = os.read(descriptor, CHUNK_BYTES)
            if not more:
                yield bytes(held)
                return
            held += more
        yield bytes(held)
        if len(held) < CHUNK_BYTES:
            yield b""


def peek(chunks: Chunks, *, until: bytes = b"") -> tuple[bytes, Chunks]:
    """Give the start of a stream, and the stream from its start.

    A pipe's pause ends the start early, once it holds `until`.
    """
    seen: list[bytes] = []
    size, failure = 0, None
    try:
        for chunk in chunks:
            seen.append(chunk)
            size += len(chunk)
            if size >= _HEAD_BYTES or (not chunk and size >= 32 and until in b"".join(seen)):
                break
    except UnreadableError as error:
        failure = error
    return b"".join(seen)[:_HEAD_BYTES], chain(_replayed(seen, failure), chunks)


def _replayed(seen: list[bytes], failure: UnreadableError | None) -> Chunks:
    while seen:
        yield seen.pop(0)
    if failure:
        raise failure


def decompressed(chunks: Chunks) -> Chunks:
    """Undo gzip, zstd, bzip2 or xz, found by their first bytes."""
    for _ in range(_MAX_LAYERS):
        head, chunks = peek(chunks)
        codec = compression_of(head)
        if codec is None:
            break
        chunks = _coalesced(_inflated(chunks, codec))
    return chunks


def compression_of(head: bytes) -> str | None:
    return found.lastgroup if (found := _MAGIC.match(head)) else None


def _inflated(chunks: Chunks, codec: str) -> Chunks:
    """Decompress each member in turn, as `cat a.gz b.gz` leaves them."""
    member = None
    # Small steps, since a step that meets damage loses all of its output.
    step = _ZSTD_STEP if codec == "zstd" else 1 << 16
    try:
        for data in in_steps(chunks, step):
            if not data:
                yield b""
            while data := data if member else data.lstrip(b"\0"):
                member = member or _DECOMPRESSORS[codec]()
                yield from filter(None, _fed(member, data, codec))
                data, member = (member.unused_data, None) if member.eof else (b"", member)
    except (zlib_ng.error, zstandard.ZstdError, lzma.LZMAError, OSError) as error:  # type: ignore[misc]
        raise UnreadableError(f"the {codec} data is damaged ({error})") from error
    if member:
        raise UnreadableError(f"the {codec} data is cut off: the end of the file is missing")


def in_steps(chunks: Chunks, size: int) -> Chunks:
    for chunk in chunks:
        for start in range(0, len(chunk) or 1, size):
            yield chunk[start : start + size]


def _fed(member: Any, data: bytes, codec: str) -> Chunks:
    if codec == "zstd":
        yield member.decompress(data)
        return
    output = member.decompress(data, CHUNK_BYTES)
    yield output
    while len(output) == CHUNK_BYTES and not member.eof:
        output = member.decompress(getattr(member, "unconsumed_tail", b""), CHUNK_BYTES)
        yield output


def _coalesced(chunks: Chunks) -> Chunks:
    held: list[bytes] = []
    size = 0
    try:
        for chunk in chunks:
            held.append(chunk)
            size += len(chunk)
            if size >= CHUNK_BYTES or not chunk:
                yield from filter(None, in_steps(iter([b"".join(held)]), 2 * CHUNK_BYTES))
                held, size = [], 0
            if not chunk:
                yield b""
    except UnreadableError:
        if size:
            yield b"".join(held)
        raise
    if size:
        yield b"".join(held)


def as_utf8(chunks: Chunks) -> Chunks:
    """Recode UTF-16 and UTF-32, drop a byte-order mark, and end lines with a line feed."""
    head, chunks = peek(chunks)
    sample = _WHOLE_CHARACTERS.match(head)
    encoding = encoding_of(sample[0] if sample else head[:1024])
    # Hex and numbers are the same bytes in UTF-8 and in a code page, so those go by uncopied.
    if "\n".encode(encoding) != b"\n":
        head, chunks = peek(_recoded(chunks, encoding))
    if b"\n" not in head and b"\r" in head.rstrip():
        return (chunk.replace(b"\r", b"\n") for chunk in chunks)
    return chunks


def _recoded(chunks: Chunks, encoding: str) -> Chunks:
    decoder = codecs.getincrementaldecoder(encoding)(errors="replace")
    for chunk in chunks:
        if (text := decoder.decode(chunk).encode()) or not chunk:
            yield text
    if rest := decoder.decode(b"", final=True).encode():
        yield rest
