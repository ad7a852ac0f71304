"""Bounds on what a reader takes, all far above real use."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from pipeline.core.errors import InputError

_Event = TypeVar("_Event")

MAX_RECORD_BYTES = 128 << 20
# The EVM runs 1,024 calls below the root, and a tracer also shows the next one, which fails.
MAX_CALL_DEPTH = 1_025
MAX_NESTING = 2_100  # two levels of JSON a call, and room for what wraps a trace
# Past this many rejects with no good record between them, a file is not what it seemed to be.
MAX_REJECTS_IN_A_ROW = 10_000
# A spreadsheet may save a million empty rows, and a pretty-printed record has many short lines.
MAX_BLANK_LINES = 5_000_000
MAX_BLANK_BYTES = 4 * MAX_RECORD_BYTES
BATCH_TRANSACTIONS = 8_000

TOO_LARGE = f"the record is larger than the limit of {MAX_RECORD_BYTES >> 20} MiB"
TOO_DEEP = f"the JSON is nested deeper than the limit of {MAX_NESTING:,} levels"
CALLS_TOO_DEEP = "its calls are nested deeper than the EVM's limit of 1,024"

# JSON libraries count each level against this limit, and its default is 1,000. It is shared by
# all threads, so it is raised once rather than around each use.
sys.setrecursionlimit(max(sys.getrecursionlimit(), MAX_NESTING + 1_000))


class UnreadableError(Exception):
    """The rest of a file cannot be read. What came before it is good."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.line = line


class NoChainError(UnreadableError):
    """A table says nothing of its chain, and neither did the user."""


@contextmanager
def room_named(doing: str) -> Iterator[None]:
    """A full disk is no fault of the input, so it stops the run and leaves no reject."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot {doing} {tempfile.gettempdir()}: {error.strerror}; "
            "set TMPDIR to a folder with room for it"
        ) from error


class BlankLimit:
    """Ends a file that goes on and on with nothing in it, as a tiny archive of blanks can."""

    def __init__(self) -> None:
        self._bytes = self._lines = 0

    def watch(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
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

    def reset_by(self, events: Iterator[_Event]) -> Iterator[_Event]:
        for event in events:
            self._bytes = self._lines = 0
            yield event
