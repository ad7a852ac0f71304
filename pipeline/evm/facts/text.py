"""Kernels that turn columns of validated, lower-case 0x text into numbers."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hdc.compiling import inner, kernel
from pipeline.evm.facts.keys import KEY_MULTIPLIER, ZERO_ADDRESS

Offsets = NDArray[np.int32]
Characters = NDArray[np.uint8]
Keys = NDArray[np.uint64]

WORD_DIGITS = 64
_ZEROS = 0x3030303030303030  # eight "0" characters
_EFFS = 0x6666666666666666
_EIGHT = ord("8")


def buffers(column: pa.Array | pa.ChunkedArray) -> tuple[Offsets, Characters]:
    """View a string column as offsets and characters. A null reads as empty text.

    Both are read-only whatever their origin, so that each kernel is compiled once.
    """
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    _, offset_bytes, character_bytes = column.buffers()
    if len(column):
        offsets = np.frombuffer(offset_bytes, np.int32, len(column) + 1, 4 * column.offset)
    else:
        offsets = np.zeros(1, np.int32)
    characters = np.frombuffer(character_bytes or b"", np.uint8)
    offsets.flags.writeable = characters.flags.writeable = False
    return offsets, characters


def rows_as_column(texts: Characters) -> tuple[Offsets, Characters]:
    """View texts of one length, a row each, as `buffers` would give them."""
    offsets = np.arange(len(texts) + 1, dtype=np.int32) * np.int32(texts.shape[1])
    characters = texts.reshape(-1)
    offsets.flags.writeable = characters.flags.writeable = False
    return offsets, characters


def addresses(column: pa.ChunkedArray) -> Keys:
    return address_keys(*buffers(column))


def floats(column: pa.ChunkedArray) -> NDArray[np.float64]:
    return np.array(column.cast(pa.float64(), safe=False).fill_null(np.nan), np.float64)


@kernel
def eight_characters(characters: Characters, start: int) -> Any:
    at = np.uint64(start)
    word = np.uint64(0)
    for place in range(8):
        word |= np.uint64(characters[at + np.uint64(place)]) << np.uint64(8 * place)
    return word


@inner
def _hex_number(characters: Characters, start: int, digits: int) -> Any:
    number = np.uint64(0)
    for at in range(start, start + digits):
        character = np.uint64(characters[np.uint64(at)])
        digit = (character & np.uint64(15)) + np.uint64(9) * (character >> np.uint64(6))
        number = number << np.uint64(4) | digit
    return number


@kernel
def address_keys(offsets: Offsets, characters: Characters) -> Keys:
    """Apply `keys.address_key` to a column."""
    keys = np.zeros(len(offsets) - 1, np.uint64)
    for row in range(len(keys)):
        end = offsets[row + 1]
        if end - offsets[row] < 42:
            continue
        key = nonzero = np.uint64(0)
        for part in range(5):
            word = eight_characters(characters, end - 40 + 8 * part)
            nonzero |= word ^ np.uint64(_ZEROS)
            key = (key ^ word) * np.uint64(KEY_MULTIPLIER)
            key ^= key >> np.uint64(29)
        keys[row] = key | np.uint64(2) if nonzero else np.uint64(ZERO_ADDRESS)
    return keys


@kernel
def leading_numbers(offsets: Offsets, characters: Characters, digits: int) -> Keys:
    """Read the first `digits` hex digits of each text; 0 where it is shorter."""
    numbers = np.zeros(len(offsets) - 1, np.uint64)
    for row in range(len(numbers)):
        if offsets[row + 1] - offsets[row] >= 2 + digits:
            numbers[row] = _hex_number(characters, offsets[row] + 2, digits)
    return numbers


@kernel
def leading_words(offsets: Offsets, characters: Characters, count: int) -> NDArray[np.float64]:
    """Read the first `count` 32-byte words of each text as signed floats; NaN where absent."""
    words = np.empty((len(offsets) - 1, count), np.float64)
    for row in range(len(words)):
        for place in range(count):
            at = offsets[row] + 2 + WORD_DIGITS * place
            end = at + WORD_DIGITS
            if end > offsets[row + 1]:
                words[row, place] = np.nan
                continue
            negative = characters[at] >= _EIGHT
            padding = np.uint64(_EFFS) if negative else np.uint64(_ZEROS)
            while at < end and eight_characters(characters, at) == padding:
                at += 8
            size = 0.0
            while at < end:
                part = _hex_number(characters, at, 8)
                size = size * 2.0**32 + (part ^ np.uint64(0xFFFFFFFF) if negative else part)
                at += 8
            words[row, place] = -size - 1 if negative else size
    return words
