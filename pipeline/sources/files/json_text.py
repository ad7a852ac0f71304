"""JSON that is not one value a line: pretty-printed, or one long array. Also its depth."""

from collections.abc import Iterator

import numba
import numpy as np
from numpy.typing import NDArray

from pipeline.sources.files.lines import Lines, Problem, excerpt_of
from pipeline.sources.files.streams import Chunks
from pipeline.sources.limits import (
    MAX_NESTING,
    MAX_RECORD_BYTES,
    TOO_DEEP,
    TOO_LARGE,
    UnreadableError,
)

_OPENS, _CLOSES, _STRAY, _TOO_DEEP, _OPEN_STRING = range(5)
_LINE, _DEPTH, _OBJECT_DEPTH, _IN_STRING, _ESCAPED, _IN_STRAY = range(6)
_MARKS_AT_ONCE = 16_384
_STRIDE = 256


def is_too_deep(text: bytes) -> bool:
    return _may_be_too_deep(text) and _is_too_deep(text)


@numba.njit(cache=True, nogil=True)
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


def _is_too_deep(text: bytes) -> bool:
    state, at = _new_state(), 0
    while at < len(text):
        marks, at = _scan(text, at, state)
        if len(marks) and marks[-1, 0] >= _TOO_DEEP:
            return bool(marks[-1, 0] == _TOO_DEEP)
    return False


def _new_state() -> NDArray[np.int64]:
    return np.array([1, 0, 0, 0, 0, 0], np.int64)


@numba.njit(cache=True, nogil=True)
def _scan(text: bytes, at: int, state: NDArray[np.int64]) -> tuple[NDArray[np.int64], int]:
    """Mark where each outermost object opens and closes. A mark is (what, position, line)."""
    marks = np.empty((_MARKS_AT_ONCE, 3), np.int64)
    line, depth, object_depth, in_string, escaped, in_stray = state
    count, mark = 0, -1
    while at < len(text) and count < len(marks) and mark < _TOO_DEEP:
        character, mark = text[at], -1
        if in_string:
            in_string = escaped or character != 34
            escaped = not escaped and character == 92
            mark = _OPEN_STRING if character == 10 else -1
        elif character == 123 or character == 91:
            depth += 1
            if depth > MAX_NESTING:
                mark = _TOO_DEEP
            elif character == 123 and not object_depth:
                mark, object_depth, in_stray = _OPENS, depth, 0
        elif depth and (character == 125 or character == 93):
            if depth == object_depth:
                mark, object_depth = _CLOSES, 0
            depth -= 1
        else:
            in_string = character == 34
            if not object_depth and not in_stray and character > 32 and character != 44:
                mark, in_stray = _STRAY, 1
        if mark >= 0:
            marks[count, 0], marks[count, 1], marks[count, 2] = mark, at, line
            count += 1
        line += character == 10
        at += 1
    state[_LINE], state[_DEPTH], state[_OBJECT_DEPTH] = line, depth, object_depth
    state[_IN_STRING], state[_ESCAPED], state[_IN_STRAY] = in_string, escaped, in_stray
    return marks[:count], at


def split_objects(chunks: Chunks) -> Iterator[Lines | Problem]:
    """Yield each outermost object with the line that it starts on, whatever arrays hold it."""
    splitter = _Splitter()
    try:
        for chunk in chunks:
            yield from splitter.feed(chunk) if chunk else [Lines((), [])]
    except UnreadableError as error:
        raise UnreadableError(str(error), error.line or int(splitter.state[_LINE])) from error
    if splitter.state[_DEPTH]:
        line = splitter.line if splitter.state[_OBJECT_DEPTH] else int(splitter.state[_LINE])
        raise UnreadableError("the file is cut off: its JSON does not end", line)


class _Splitter:
    def __init__(self) -> None:
        self.state = _new_state()
        self.line = 1
        self._parts: list[bytes] = []

    def feed(self, chunk: bytes) -> Iterator[Lines | Problem]:
        at = start = 0
        while at < len(chunk):
            marks, at = _scan(chunk, at, self.state)
            numbers, texts, strays = [], [], []
            for mark, position, line in marks.tolist():
                if mark == _OPENS:
                    start, self.line = position, line
                elif mark == _CLOSES:
                    self._extend(chunk[start : position + 1])
                    numbers.append(self.line)
                    texts.append(b"".join(self._parts))
                    self._parts = []
                elif mark == _STRAY:
                    excerpt = excerpt_of(chunk[position : position + 80])
                    strays.append(Problem(line, "expected a JSON object", excerpt))
            if texts:
                yield Lines(numbers, texts)
            yield from strays
            if len(marks) and marks[-1, 0] >= _TOO_DEEP:
                cause = TOO_DEEP if marks[-1, 0] == _TOO_DEEP else "a JSON string is not closed"
                raise UnreadableError(f"{cause}; the rest was not read", int(marks[-1, 2]))
        if self.state[_OBJECT_DEPTH]:
            self._extend(chunk[start:])

    def _extend(self, part: bytes) -> None:
        self._parts.append(part)
        if sum(map(len, self._parts)) > MAX_RECORD_BYTES:
            raise UnreadableError(f"{TOO_LARGE}; the rest of the file was not read", self.line)
