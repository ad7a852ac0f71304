"""One column of a file, in whatever type it came, made exact or refused cell by cell."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.evm.facts.text import buffers
from pipeline.sources.exports.columns import ARROW_TYPES, TOPICS, Cell, plain_name
from pipeline.sources.exports.hexing import hex_of, is_binary
from pipeline.sources.exports.spellings import LocaleHints, in_wei, unix_seconds, whole_number
from pipeline.sources.exports.tools import TYPE_WORDS, WORDS
from pipeline.sources.records import kernels
from pipeline.sources.records.times import LAST_SECOND
from storage.types.batch import offsets_of

_SIZES = {Cell.HASH: 32, Cell.ADDRESS: 20, Cell.BYTES: kernels.ANY_SIZE}
_LARGEST = {Cell.INDEX: 2**62, Cell.COUNT: 2**64 - 1, Cell.NONCE: 2**64 - 1, Cell.FLAG: 1}
# "transaction" is the `type` of an ethereum-etl item, which says nothing of the EVM type.
_NULL_WORDS = ("null", "none", "nil", "nan", "na", "n/a", "#n/a", "<na>", "\\n", "-", "transaction")
_LARGEST[Cell.TYPE] = _LARGEST[Cell.INDEX]


class Cells:
    """Reads one column. A refused cell comes out null, with its cause in `faults`."""

    def __init__(self, column: pa.Array, hints: LocaleHints) -> None:
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        self.column = column
        self.hints = hints
        self.faults: dict[int, str] = {}

    def read(self, cell: Cell, decimals: int = 0) -> pa.Array:
        if self.column.null_count == len(self.column):
            return pa.nulls(len(self.column), ARROW_TYPES[cell])
        if decimals:
            text = _tidied(_as_text(self.column))
            given = np.diff(buffers(text)[0]) > 0
            self.column = self._respelled(text, given, len, lambda each: in_wei(each, decimals))
        if cell in _SIZES:
            return self._hex(_SIZES[cell])
        if cell is Cell.TIME:
            return self._times()
        if cell is Cell.TEXT:
            text = _tidied(_as_text(self.column))
            return _nulled(text, pc.equal(text, ""))
        if cell is Cell.BLOOM:
            text = _as_text(self.column)
            is_bloom = pc.greater_equal(pc.binary_length(text), 512)
            return pc.if_else(is_bloom, pc.match_substring_regex(text, "[1-9a-fA-F]"), None)
        return self._amounts() if cell is Cell.AMOUNT else self._integers(cell)

    def topics(self) -> dict[str, pa.Array]:
        """Spread a list of topics, or a cell that joins them, over four columns."""
        lists = self.column
        if not (pa.types.is_list(lists.type) or pa.types.is_large_list(lists.type)):
            lists = _split_topics(_as_text(lists))
        counts = pc.list_value_length(lists).fill_null(0).to_numpy().astype(np.int64)
        offsets = offsets_of(counts)
        each = Cells(pc.list_flatten(lists), self.hints)
        flat = each.read(Cell.HASH)
        for place in np.flatnonzero(np.asarray(flat.is_null())).tolist():
            row = int(np.searchsorted(offsets, place, side="right")) - 1
            self.faults.setdefault(row, each.faults.get(place, "a topic is empty"))
        for row in np.flatnonzero(counts > len(TOPICS)).tolist():
            self.faults.setdefault(row, f"{counts[row]} topics; a log has at most 4")
        return {
            name: flat.take(pa.array(offsets[:-1] + place, mask=counts <= place))
            for place, name in enumerate(TOPICS)
        }

    def _refuse(self, rows: NDArray[np.bool_], problem: str) -> None:
        for row in np.flatnonzero(rows).tolist():
            self._refuse_one(row, problem)

    def _refuse_one(self, row: int, problem: str) -> None:
        text = _as_text(self.column.slice(row, 1))[0].as_py() or ""
        self.faults.setdefault(row, f"{text[:80]!r}{'…' if text[80:] else ''} {problem}")

    def _hex(self, size: int) -> pa.Array:
        text = _as_text(self.column)
        if is_binary(self.column.type):
            lengths = np.diff(buffers(text)[0])
            if size == kernels.ANY_SIZE or ((lengths == 2 + 2 * size) | (lengths == 0)).all():
                return text
        verdicts = kernels.check_hex(*buffers(text), size)
        if verdicts.any():
            text = pc.ascii_lower(text)
            verdicts = kernels.check_hex(*buffers(text), size)
        if verdicts.any():
            text = _tidied(text)
            if size == _SIZES[Cell.HASH] and pc.any(pc.equal(pc.binary_length(text), 64)).as_py():
                self.hints.has_bare_hex = True
            text = _prefixed(text, size, self.hints)
            verdicts = kernels.check_hex(*buffers(text), size)
            wanted = "whole bytes" if size == kernels.ANY_SIZE else f"{size} bytes long"
            self._refuse(verdicts == kernels.NOT_HEX, "is not 0x hex")
            self._refuse(verdicts == kernels.WRONG_SIZE, f"is not {wanted}")
            text = _nulled(text, pa.array(verdicts != kernels.SOUND))
        empty = pc.equal(pc.binary_length(text), 0)
        if pc.any(empty).as_py():
            text = (
                pc.if_else(empty, "0x", text) if size == kernels.ANY_SIZE else _nulled(text, empty)
            )
        return text

    def _limbs(self, parse: Callable[[str], int]) -> tuple[NDArray[np.uint32], NDArray[np.bool_]]:
        text = _as_text(self.column)
        limbs, verdicts = kernels.parse_quantities(*buffers(text), kernels.AMOUNT_LIMBS)
        if verdicts.any():
            text = _tidied(text)
            verdicts = kernels.parse_quantities(*buffers(text), kernels.AMOUNT_LIMBS)[1]
            odd = verdicts == kernels.NOT_A_NUMBER
            text = self._respelled(text, odd, self.hints.learn_numbers, parse)
            limbs, verdicts = kernels.parse_quantities(*buffers(text), kernels.AMOUNT_LIMBS)
            self._refuse(verdicts != kernels.SOUND, "is wider than 256 bits")
        return limbs, (np.diff(buffers(text)[0]) > 0) & (verdicts == kernels.SOUND)

    def _number(self, text: str) -> int:
        return whole_number(text, self.hints)

    def _index(self, text: str) -> int:
        # No tool makes a fraction of a height or a position.
        return whole_number(text, LocaleHints(thousands={",", "."} & set(text)))

    def _flag(self, text: str) -> int:
        return WORDS[text.lower()] if text.lower() in WORDS else self._number(text)

    def _type(self, text: str) -> int:
        return TYPE_WORDS[word] if (word := plain_name(text)) in TYPE_WORDS else self._index(text)

    def _respelled(
        self,
        text: pa.Array,
        odd: NDArray[np.bool_],
        learn: Callable[[list[str]], object],
        parse: Callable[[str], int],
    ) -> pa.Array:
        """Put plain digits in place of the odd cells, reading each distinct spelling once."""
        if not odd.any():
            return text
        distinct = text.filter(odd).dictionary_encode()
        spellings, codes = distinct.dictionary.to_pylist(), distinct.indices.to_numpy()
        learn(spellings)
        digits: list[str | None] = []
        problems = {}
        for code, spelling in enumerate(spellings):
            try:
                digits.append(str(parse(spelling)))
            except ValueError as error:
                digits.append(None)
                problems[code] = str(error)
        refused = np.isin(codes, list(problems))
        for row, code in zip(np.flatnonzero(odd)[refused], codes[refused], strict=True):
            self._refuse_one(int(row), problems[code])
        return pc.replace_with_mask(text, pa.array(odd), pa.array(digits, pa.string()).take(codes))

    def _amounts(self) -> pa.Array:
        if pa.types.is_integer(self.column.type) and pc.min(self.column).as_py() >= 0:
            return self.column.cast(pa.string())
        limbs, known = self._limbs(self._number)
        offsets, characters = kernels.decimal_text(limbs, known)
        parts = (np.packbits(known, bitorder="little"), offsets, characters.copy())
        return pa.Array.from_buffers(pa.string(), len(known), [pa.py_buffer(p) for p in parts])

    def _integers(self, cell: Cell) -> pa.Array:
        if cell is Cell.FLAG and pa.types.is_boolean(self.column.type):
            return self.column.cast(ARROW_TYPES[cell])
        if pa.types.is_integer(self.column.type):
            bounds = pc.min_max(self.column).as_py()
            if bounds["min"] >= 0 and bounds["max"] <= _LARGEST[cell]:
                return self.column.cast(ARROW_TYPES[cell])
        parsers = {Cell.FLAG: self._flag, Cell.INDEX: self._index, Cell.TYPE: self._type}
        limbs, known = self._limbs(parsers.get(cell, self._number))
        words = limbs.view(np.uint64)
        larger = known & ((words[:, 0] > _LARGEST[cell]) | words[:, 1:].any(axis=1))
        # A few chains put a key above the 64-bit count; the transaction is still worth keeping.
        if cell is not Cell.NONCE:
            self._refuse(larger, f"is above {_LARGEST[cell]:,}")
        numbers = words[:, 0].astype(ARROW_TYPES[cell].to_pandas_dtype())
        return pa.array(numbers, mask=~known | larger)

    def _times(self) -> pa.Array:
        column = self.column
        if pa.types.is_timestamp(column.type):
            per_second = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[column.type.unit]
            self.column = column = pc.divide(column.cast(pa.int64()), per_second)
        text = _tidied(_as_text(column))
        odd = ~np.asarray(pc.match_substring_regex(text, "^[0-9]{0,11}$").fill_null(True))
        text = self._respelled(text, odd, self.hints.learn_dates, self._seconds)
        return _nulled(text, pc.equal(text, "")).cast(pa.int64())

    def _seconds(self, text: str) -> int:
        seconds = unix_seconds(text, self.hints)
        if not 0 <= seconds <= LAST_SECOND:
            raise ValueError("is not between the years 1970 and 9999")
        return seconds


def text_of(value: Any) -> str | None:
    """Spell any value of a JSON or Parquet cell, losing nothing."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, Decimal):
        return str(int(value)) if value == int(value) else f"{value:f}"
    if isinstance(value, int) and value.bit_length() > 256:
        return hex(value)
    if isinstance(value, dict) and (number := value.get("hex", value.get("_hex"))):
        return str(number)  # a BigNumber of ethers 5
    if isinstance(value, list | dict):
        return msgspec.json.encode(value, enc_hook=str).decode()
    return str(value)


def _as_text(column: pa.Array) -> pa.Array:
    kind, types = column.type, pa.types
    if is_binary(kind):
        return hex_of(column)
    if types.is_decimal(kind):
        try:
            return column.cast(pa.decimal256(76, 0)).cast(pa.string())
        except pa.ArrowInvalid:
            pass
    if types.is_float32(kind) or types.is_float16(kind):
        # They round even a block number, and would print as if exact.
        values = [v and (v if v < 2**11 else f"{v:e}") for v in column.to_pylist()]
        return pa.array(map(text_of, values), pa.string())
    if types.is_floating(kind) or types.is_decimal(kind) or types.is_nested(kind):
        return pa.array([text_of(value) for value in column.to_pylist()], pa.string())
    return column.cast(pa.string())


def _nulled(text: pa.Array, where: pa.Array) -> pa.Array:
    # `if_else` would leave the old characters under the null, where the kernels see them.
    mask = np.asarray(where.fill_null(False))
    return text.take(pa.array(np.arange(len(text)), mask=mask)) if mask.any() else text


def _tidied(text: pa.Array) -> pa.Array:
    """Drop padding, and the quoting that keeps a spreadsheet from rounding; find the nulls."""
    text = pc.utf8_trim(text, " \t\r\n\u00a0\u200b\ufeff'\"=")
    is_null = pc.is_in(pc.ascii_lower(pc.utf8_slice_codeunits(text, 0, 12)), pa.array(_NULL_WORDS))
    return _nulled(text, is_null)


def _prefixed(text: pa.Array, size: int, hints: LocaleHints) -> pa.Array:
    """Take PostgreSQL's \\x for 0x; and where the size is known, bare digits, or 0x for none."""
    text = pc.replace_substring_regex(text, r"^\\x", "0x")
    if size == kernels.ANY_SIZE:
        bare = "^([0-9a-f]+)$"
        return pc.replace_substring_regex(text, bare, r"0x\1") if hints.has_bare_hex else text
    text = pc.replace_substring_regex(text, f"^([0-9a-f]{{{2 * size}}})$", r"0x\1")
    return _nulled(text, pc.equal(text, "0x"))


def _split_topics(text: pa.Array) -> pa.Array:
    if pc.any(pc.match_substring_regex(text, "[^0-9a-fx,]|^,|,$")).as_py():
        text = pc.replace_substring_regex(_tidied(text), r"""[\[\]{}()"',;|\s]+""", ",")
        text = pc.utf8_trim(text, ",")
    return pc.split_pattern(_nulled(text, pc.equal(text, "")), ",")
