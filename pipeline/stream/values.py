"""The public value of the events topic: records as JSON Lines, plain or Zstd."""

import codecs
import io
import re
from contextlib import suppress

import msgspec
import zstandard

MAX_MESSAGE_BYTES = 64 << 20
# The most that Golem's producers send as one value, whole or in parts.
MAX_VALUE_BYTES = MAX_MESSAGE_BYTES - 1024
MAX_TEXT_BYTES = 256 << 20
MAX_LINES = 100_000
# Marks what `produce` could not read, so that it reaches the `rejects` view with file and line.
REJECT_HEADER = ("golem-reject", b"1")
# Marks records whose times were put in seconds already, so that no worker converts them again.
SECONDS_HEADER = ("golem-seconds", b"1")

_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_PRETTY_START = re.compile(rb"\s*\{[ \t\r]*\n")
_WRAPPINGS = {
    re.compile(rb"\x1f\x8b"): "is gzip data; send it plain or as Zstd",
    re.compile(rb"\xff\xfe|\xfe\xff"): "is UTF-16 text; send UTF-8",
    re.compile(rb"\0....\{", re.DOTALL): "has a schema registry's prefix; send the JSON alone",
}
_STEP_BYTES = 1024  # this much Zstd expands to at most 32 MiB
_TOO_LONG = f"the value expands to more than the limit of {MAX_TEXT_BYTES >> 20} MiB"


class Reject(msgspec.Struct, frozen=True):
    """The value of the rejects topic. `line` is a line of a file or an offset of a partition."""

    source: str | None
    line: int | None
    cause: str
    excerpt: str | None = None


class BadValueError(Exception):
    """A value holds no lines that could be read."""


def pack_lines(lines: list[bytes]) -> bytes:
    return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(b"\n".join(lines))


def unpack_lines(value: bytes | None) -> list[bytes]:
    r"""Give the lines of a value, blank ones too, or say why there are none.

    One pretty-printed record counts as one line.

    >>> unpack_lines(pack_lines([b"{}", b"[]"])) == unpack_lines(b"{}\n[]\n") == [b"{}", b"[]"]
    True
    """
    if value is None:
        raise BadValueError("the message is a tombstone: it has no value")
    text = _decompress(value) if value.startswith(_ZSTD_MAGIC) else value
    text = text.removeprefix(codecs.BOM_UTF8)
    if not text or text.isspace():
        raise BadValueError("the value is empty")
    for start_of, fault in _WRAPPINGS.items():
        if start_of.match(text):
            raise BadValueError(f"the value {fault}")
    if _PRETTY_START.match(text):
        with suppress(msgspec.DecodeError, RecursionError):
            return [msgspec.json.format(text, indent=-1)]
    lines: list[bytes] = []
    start = 0
    # `find` is several times faster than `split` on long lines.
    while start < len(text):
        if len(lines) == MAX_LINES:
            raise BadValueError(f"the value has more than the limit of {MAX_LINES:,} lines")
        end = text.find(b"\n", start)
        end = len(text) if end < 0 else end
        lines.append(text[start:end])
        start = end + 1
    return lines


def _decompress(value: bytes) -> bytes:
    try:
        if 0 < zstandard.frame_content_size(value) <= MAX_TEXT_BYTES:
            return zstandard.ZstdDecompressor().decompress(value, allow_extra_data=False)
    except zstandard.ZstdError:
        pass  # several frames, or damage, which the slow way names
    try:
        return _decompress_frames(value)
    except zstandard.ZstdError as error:
        raise BadValueError(f"the Zstd value is damaged: {error}") from error


def _decompress_frames(value: bytes) -> bytes:
    text, decompressor = io.BytesIO(), zstandard.ZstdDecompressor()
    frame = decompressor.decompressobj()
    for start in range(0, len(value), _STEP_BYTES):
        rest = value[start : start + _STEP_BYTES]
        while rest:
            if frame.eof:
                frame = decompressor.decompressobj()
            text.write(frame.decompress(rest))
            rest = frame.unused_data if frame.eof else b""
            if text.tell() > MAX_TEXT_BYTES:
                raise BadValueError(_TOO_LONG)
    if not frame.eof:
        raise BadValueError("the Zstd value is cut off")
    return text.getvalue()
