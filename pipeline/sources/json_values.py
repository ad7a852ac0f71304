"""JSON values, sent to the decoder of Golem's own records or to the reader of exports."""

from collections.abc import Collection, Generator, Iterator
from typing import Any

import msgspec

from pipeline.evm.chains import Chains
from pipeline.sources.events import Event, Mark
from pipeline.sources.exports.json_rows import is_item, is_refused, read_items
from pipeline.sources.exports.spellings import LocaleHints
from pipeline.sources.files.json_text import is_too_deep
from pipeline.sources.files.lines import Lines, Problem, excerpt_of
from pipeline.sources.limits import TOO_DEEP
from pipeline.sources.records.decode import cause_of, decode_lines, is_blank
from pipeline.sources.stretches import decoded
from storage.types.batch import Batch

_RECORD_KEYS = {
    "block",
    "receipts",
    "transaction",
    "retract_above",
    "signals",
    "trace",
    "token",
    "price",
}
_PROBES = 100

_decode_keys = msgspec.json.Decoder(dict[str, msgspec.Raw] | list[dict[str, msgspec.Raw]]).decode
# A float stays text, so that it can be refused as it was written.
_decode_exactly = msgspec.json.Decoder(float_hook=str).decode


class JsonReader:
    """Takes a file's values in order. The first that is recognised settles what the file is."""

    def __init__(
        self, source: str, chain_id: int | None, chains: Chains | None, *, is_live: bool
    ) -> None:
        self._chains = chains
        self._source, self._chain_id = source, chain_id
        self._holds_records: bool | None = None
        self._hints = LocaleHints()
        self._rounds = _Rounds() if is_live else None

    def read(self, parts: Iterator[Lines | Problem]) -> Iterator[Event]:
        for part in parts:
            if isinstance(part, Problem):
                yield part
            else:
                yield from self._feed(part) if part.texts else [Mark.PAUSE]
            if self._holds_records:  # their decoder checks depth and skips blanks as it goes
                yield from decoded(parts, self._decoded)

    def _feed(self, lines: Lines) -> Iterator[Event]:
        numbered = []
        for number, text in zip(lines.numbers, map(bytes, lines.texts), strict=True):
            if is_too_deep(text):
                yield Problem(number, TOO_DEEP, excerpt_of(text))
            elif not is_blank(text):
                numbered.append((number, text))
        if self._holds_records is None:
            verdicts = (_holds_record(text) for _, text in numbered[:_PROBES])
            self._holds_records = next((v for v in verdicts if v is not None), None)
        if self._holds_records is False:
            numbered = yield from self._read_items(numbered)
        if numbered:
            yield self._decoded(Lines(*zip(*numbered, strict=True)))

    def _decoded(self, lines: Lines) -> Batch:
        return decode_lines(
            lines.texts,
            source=self._source,
            chain_id=self._chain_id,
            line_numbers=lines.numbers,
            chains=self._chains,
        )

    def _read_items(
        self, numbered: list[tuple[int, bytes]]
    ) -> Generator[Event, None, list[tuple[int, bytes]]]:
        """Yield the exports' rows, and return the lines that are Golem's own records."""
        values, records, problems = [], [], []
        for number, text in numbered:
            try:
                value = _parsed(text)
            except (msgspec.DecodeError, RecursionError, ValueError) as error:
                problems.append(Problem(number, cause_of(error), excerpt_of(text)))
                continue
            if isinstance(value, dict) and _is_record(value):
                records.append((number, text))
            else:
                values.append((number, value))
        cut = self._rounds.last_start([value for _, value in values]) if self._rounds else None
        if cut is not None and not problems:
            yield from read_items(values[:cut], self._hints)
            yield Mark.ROUND_END
            values = values[cut:]
        yield from read_items(values, self._hints)
        yield from problems
        return records


def _parsed(text: bytes) -> Any:
    try:
        return _decode_exactly(text)
    except UnicodeDecodeError:
        # A note typed in another encoding. In a field that is read, the mark is refused later.
        return _decode_exactly(text.decode(errors="replace"))


def _is_record(keys: Collection[str]) -> bool:
    return not _RECORD_KEYS.isdisjoint(keys) and "hash" not in keys and not is_refused(keys)


def _holds_record(text: bytes) -> bool | None:
    try:
        value = _decode_keys(text)
    except (msgspec.DecodeError, RecursionError, ValueError):
        return None
    if isinstance(value, dict) and _is_record(value):
        return True
    return False if isinstance(value, list) or is_item(value) else None


class _Rounds:
    """Follows `ethereumetl stream`, which writes some blocks, then all that belongs to them."""

    def __init__(self) -> None:
        self._heights: set[int] = set()
        self._in_blocks = self._is_orderly = True

    def last_start(self, items: list[Any]) -> int | None:
        """Find the last item that starts a round; None unless all so far have kept the order."""
        start = None
        for at, item in enumerate(items if self._is_orderly else ()):
            is_block = isinstance(item, dict) and item.get("type") == "block"
            height = isinstance(item, dict) and item.get("number" if is_block else "block_number")
            if type(height) is not int or not (is_block or height in self._heights):
                self._is_orderly = False
                return None
            if is_block and not self._in_blocks:
                start, self._heights = at, set()
            self._heights.add(height)
            self._in_blocks = is_block
        return start
