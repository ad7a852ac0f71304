"""Read ABI-encoded values from bytes that a stranger wrote.

eth-abi does not serve here. It cannot read the start of a cut input, it follows offsets that
alias each other without limit, and it refuses dirty padding, which older contracts ignore:
a refusal would let one stray bit hide a Safe's delegatecall.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

from pipeline.evm.names.signatures import members_of

# loose: readable only by ignoring bits that should be zero, or text that is no UTF-8.
# cut: some values are `CUT`.
Fit = Literal["exact", "loose", "cut"]

CUT = ...  # stands for a value that lies beyond the bytes kept
_WORD = 32
# Honest data is read once. The margin is for encoders that share one value among offsets.
_MOST_READINGS = 8
_LONGEST = 2**24  # bytes; no input is longer, so a length or an offset beyond it is not one


@dataclass(frozen=True)
class Values:
    """An address is lower-case 0x text; an array or a struct is a tuple."""

    values: tuple[Any, ...]
    fit: Fit


def read_values(types: Sequence[str], data: bytes, *, may_be_cut: bool = False) -> Values | None:
    """Decode `data`, or give None if it is no encoding of these canonical types.

    >>> read_values(["uint8", "bool"], bytes(31) + b"\\7", may_be_cut=True)
    Values(values=(7, Ellipsis), fit='cut')
    """
    reader = _Reader(data, may_be_cut)
    try:
        values = reader.sequence([_parse(type_) for type_ in types], 0)
    except (ValueError, RecursionError):
        return None
    return Values(values, "loose" if reader.loose else "cut" if reader.cut else "exact")


@dataclass(frozen=True)
class _Type:
    name: str  # "array", "struct", or the name of an elementary type
    parts: tuple["_Type", ...] = ()
    length: int | None = None  # of a fixed array
    size: int | None = _WORD  # in bytes; None if it is reached through an offset


@lru_cache(maxsize=4096)
def _parse(text: str) -> _Type:
    if text.endswith("]"):
        inner, _, digits = text[:-1].rpartition("[")
        item, length = _parse(inner), int(digits) if digits else None
        size = None if length is None or item.size is None else length * item.size
        return _Type("array", (item,), length, size)
    if text.startswith("("):
        parts = tuple(map(_parse, members_of(text)))
        sizes = [part.size for part in parts if part.size is not None]
        return _Type("struct", parts, size=sum(sizes) if len(sizes) == len(parts) else None)
    return _Type(text, size=None if text in ("bytes", "string") else _WORD)


class _Reader:
    def __init__(self, data: bytes, may_be_cut: bool) -> None:
        self._data, self._may_be_cut = data, may_be_cut
        self._allowance = _MOST_READINGS * len(data) + 64 * _WORD
        self.loose = self.cut = False

    def sequence(self, types: Sequence[_Type], start: int) -> tuple[Any, ...]:
        values, head = [], start
        for type_ in types:
            try:
                place = head if type_.size is not None else start + self._number(head)
                values.append(self._value(type_, place))
            except EOFError:
                if not self._may_be_cut:
                    raise ValueError("the data ends early") from None
                self.cut = True
                values.append(CUT)
            head += _WORD if type_.size is None else type_.size
        return tuple(values)

    def _value(self, type_: _Type, place: int) -> object:
        if type_.name == "struct":
            self._take(place, 0)
            return self.sequence(type_.parts, place)
        if type_.name == "array":
            length = type_.length
            if length is None:
                length, place = self._number(place), place + _WORD
            self._take(place, length * _WORD)
            return self.sequence(type_.parts * length, place)
        if type_.size is None:
            raw = self._take(place + _WORD, self._number(place))
            if type_.name == "bytes":
                return raw
            text = raw.decode(errors="backslashreplace")
            self.loose |= text.encode() != raw
            return text
        return self._elementary(type_.name, self._take(place, _WORD))

    def _elementary(self, name: str, word: bytes) -> object:
        number = int.from_bytes(word)
        if name == "address":
            self.loose |= number >> 160 != 0
            return "0x" + word[12:].hex()
        if name == "bool":
            self.loose |= number > 1
            return number != 0
        if name.startswith("bytes"):
            length = int(name.removeprefix("bytes"))
            self.loose |= any(word[length:])
            return word[:length]
        if name.startswith(("int", "uint")):
            signed, length = name[0] == "i", int(name.partition("int")[2]) // 8
            value = int.from_bytes(word[-length:], signed=signed)
            self.loose |= value != int.from_bytes(word, signed=signed)
            return value
        return word  # a function pointer or a fixed-point number

    def _number(self, place: int) -> int:
        number = int.from_bytes(self._take(place, _WORD))
        if number > _LONGEST:
            raise ValueError("no length or offset")
        return number

    def _take(self, place: int, length: int) -> bytes:
        if place + length > len(self._data):
            raise EOFError
        self._allowance -= max(length, 1)
        if self._allowance < 0:
            raise ValueError("the offsets point at the same data again and again")
        return self._data[place : place + length]
