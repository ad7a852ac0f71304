"""Bytes as they were saved, turned into UTF-8 in pieces of bounded size.

Every step takes and gives `Chunks`. An empty chunk says that a pipe has nothing more for now.
"""

import bz2
import codecs
import lzma
import os
import select
import stat
import time
from collections.abc import Callable, Iterator
from itertools import chain
from typing import IO, Any

from zlib_ng import zlib_ng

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


def read_chunks(file: IO[bytes], on_read: Callable[[int], None]) -> Chunks:
    """Read a file to its end, or a pipe as it fills."""
    for chunk in _pipe_chunks(file) if _is_pipe(file) else _file_chunks(file):
        on_read(len(chunk))
        yield chunk


def _is_pipe(file: IO[bytes]) -> bool:
    try:
        return os.name == "posix" and not stat.S_ISREG(os.fstat(file.fileno()).st_mode)
    except (OSError, AttributeError):
        return False


def _file_chunks(file: IO[bytes]) -> Chunks:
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
    size = 0
    try:
        for chunk in chunks:
            seen.append(chunk)
            size += len(chunk)
            if size >= _HEAD_BYTES or (not chunk and size >= 32 and until in b"".join(seen)):
                break
    except UnreadableError as error:
        chunks = _failing(error)
    head = seen[0] if len(seen) == 1 else b"".join(seen)
    return head[:_HEAD_BYTES], chain(_draining(seen), chunks)


def _draining(seen: list[bytes]) -> Chunks:
    while seen:
        yield seen.pop(0)


def _failing(error: UnreadableError) -> Chunks:
    yield from ()
    raise error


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
    if head.startswith(b"\x1f\x8b"):
        return "gzip"
    # pzstd opens with a skippable frame.
    if head.startswith((b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")):
        return "zstd"
    if head.startswith(b"\xfd7zXZ\x00"):
        return "xz"
    return "bzip2" if head.startswith(b"BZh") and head[3:4].isdigit() else None


def _inflated(chunks: Chunks, codec: str) -> Chunks:
    """Decompress each member in turn, as `cat a.gz b.gz` leaves them."""
    import zstandard

    openers: dict[str, Callable[[], Any]] = {
        "gzip": lambda: zlib_ng.decompressobj(wbits=31),
        "zstd": lambda: zstandard.ZstdDecompressor(max_window_size=1 << 30).decompressobj(),
        "bzip2": bz2.BZ2Decompressor,
        "xz": lambda: lzma.LZMADecompressor(memlimit=1 << 30),
    }
    member = None
    # Small steps, since a step that meets damage loses all of its output.
    step = _ZSTD_STEP if codec == "zstd" else 1 << 16
    try:
        for data in _steps(chunks, step):
            if not data:
                yield b""
            while data := data if member else data.lstrip(b"\0"):
                member = member or openers[codec]()
                yield from filter(None, _fed(member, data, codec))
                data, member = (member.unused_data, None) if member.eof else (b"", member)
    except (zlib_ng.error, zstandard.ZstdError, lzma.LZMAError, OSError) as error:  # type: ignore[misc]
        raise UnreadableError(f"the {codec} data is damaged ({error})") from error
    if member:
        raise UnreadableError(f"the {codec} data is cut off: the end of the file is missing")


def _steps(chunks: Chunks, size: int) -> Chunks:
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
                yield from filter(None, _steps(iter([b"".join(held)]), 2 * CHUNK_BYTES))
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
    if encoding := _encoding_of(head):
        head, chunks = peek(_recoded(chunks, encoding))
    if b"\n" not in head and b"\r" in head.rstrip():
        return (chunk.replace(b"\r", b"\n") for chunk in chunks)
    return chunks


def _encoding_of(head: bytes) -> str | None:
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if head.startswith(codecs.BOM_UTF8):
        return "utf-8-sig"
    # With no mark, UTF-16 shows in the zero half of each ASCII character.
    even, odd = head[0:16:2], head[1:16:2]
    if odd and all(even) and not any(odd):
        return "utf-16-le"
    return "utf-16-be" if odd and all(odd) and not any(even) else None


def _recoded(chunks: Chunks, encoding: str) -> Chunks:
    decoder = codecs.getincrementaldecoder(encoding)(errors="replace")
    for chunk in chunks:
        text = decoder.decode(chunk).encode()
        if text or not chunk:
            yield text
    if rest := decoder.decode(b"", final=True).encode():
        yield rest
