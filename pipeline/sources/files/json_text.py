"""JSON that is not one value a line: pretty-printed, or one long array. Also its depth."""

import re
from collections.abc import Iterator

import msgspec
import numpy as np

from hdc.compiling import kernel
from pipeline.sources import limits
from pipeline.sources.files.lines import LINES_AT_ONCE, Lines, Problem, excerpt_of
from pipeline.sources.files.streams import Chunks
from pipeline.sources.limits import MAX_NESTING, UnreadableError

_STRING = rb'"(?:[^"\\\n]++|\\.)*+(?:"|(?P<unclosed>\n))?'
_GAP = re.compile(rb'[\[\],\0- ]*+(?P<stray>(?:[^{"]++|%s)*)' % _STRING)
_TOKEN = re.compile(rb"(?P<opens>[\[{])|(?P<closes>[\]}])|" + _STRING)
_FOLLOWING = re.compile(r"trailing characters \(byte (\d+)")
_STRIDE = 256
_skip_value = msgspec.json.Decoder(msgspec.Raw).decode


def is_too_deep(text: bytes) -> bool:
    return _may_be_too_deep(text) and any(depth > MAX_NESTING for depth, _ in _depths(text))


@kernel
def _may_be_too_deep(text: bytes) -> bool:
    """Count brackets a stride at a time, blind to strings: every record passes through here."""
    characters = np.frombuffer(text, np.uint8)
    depth = 0
    for start in range(0, len(characters), _STRIDE):
        stride = characters[start : start + _STRIDE]
        opens = closes = np.uint16(0)
        for at in range(len(stride)):  # no branch, so that it vectorises
            folded = np.uint8(stride[at] | np.uint8(32))  # "[" to "{", "]" to "}"
            opens = np.uint16(opens + np.uint16(folded == np.uint8(123)))
            closes = np.uint16(closes + np.uint16(folded == np.uint8(125)))
        if depth < 0 or depth + int(opens) > MAX_NESTING:
            return True
        depth += int(opens) - int(closes)
    return False


def _depths(text: bytes | memoryview) -> Iterator[tuple[int, re.Match[bytes]]]:
    """Yield each bracket and string, after the depth that it leaves."""
    depth = 0
    for token in _TOKEN.finditer(text):
        depth += bool(token["opens"]) - bool(token["closes"])
        yield depth, token


def split_objects(chunks: Chunks) -> Iterator[Lines | Problem]:
    """Yield each outermost object with the line that it starts on, whatever arrays hold it."""
    held, line, open_arrays = b"", 1, 0
    found: list[tuple[int, bytes] | Problem] = []
    try:
        for chunk in chunks:
            held, at = held + chunk, 0
            view = memoryview(held)
            while gap := _GAP.match(held, at):
                if (between := gap[0]) not in (b",", b", "):
                    if stray := gap["stray"]:
                        place = line + between.count(b"\n") - stray.count(b"\n")
                        found.append(Problem(place, "expected a JSON object", excerpt_of(stray)))
                    open_arrays += between.count(b"[") - between.count(b"]")
                    line += between.count(b"\n")
                at += len(between)
                size = _object_size(view[at:], line)
                if (size or len(held) - at) > limits.MAX_RECORD_BYTES:
                    raise UnreadableError(f"{limits.TOO_LARGE}; the rest of the file was not read")
                if size is None:
                    break
                found.append((line, text := held[at : at + size]))
                line += text.count(b"\n") if b"\n" in text else 0  # looking is faster than counting
                at += size
                if len(found) >= LINES_AT_ONCE:
                    yield from _emptied(found)
            held = held[at:]
            yield from _emptied(found) if chunk else [Lines((), [])]
    except UnreadableError as error:
        yield from _emptied(found)
        raise UnreadableError(str(error), error.line or line) from error
    if held or open_arrays > 0:
        raise UnreadableError("the file is cut off: its JSON does not end", line)


def _emptied(found: list[tuple[int, bytes] | Problem]) -> Iterator[Lines | Problem]:
    if objects := [part for part in found if isinstance(part, tuple)]:
        yield Lines(*zip(*objects, strict=True))
    yield from (part for part in found if isinstance(part, Problem))
    found.clear()


def _object_size(text: memoryview, line: int) -> int | None:
    """Measure the object that `text` starts with; None if its end has not come yet."""
    try:
        return len(_skip_value(text))
    except (msgspec.DecodeError, RecursionError) as error:
        # msgspec tells where a value ends by objecting to the first byte that follows it.
        if following := _FOLLOWING.search(str(error)):
            return int(following[1]) - 1
        if "truncated" in str(error):
            return None
    # A malformed object, such as one with a NaN, ends with its brackets and is rejected alone.
    for depth, token in _depths(text):
        if token["unclosed"] or depth > MAX_NESTING:
            cause = "a JSON string is not closed" if token["unclosed"] else limits.TOO_DEEP
            line += bytes(text[: token.start()]).count(b"\n")
            raise UnreadableError(f"{cause}; the rest was not read", line)
        if not depth:
            return token.end()
    return None
