"""Kernels that check and convert whole columns of text from outside."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hdc.compiling import inner, kernel
from pipeline.evm.facts.text import Characters, Offsets

SOUND, NOT_HEX, WRONG_SIZE, UPPER_CASE, NOT_A_NUMBER, TOO_LARGE = range(6)
ANY_SIZE = -1

AMOUNT_LIMBS = 8  # of 32 bits
_MAX_DECIMAL_DIGITS = 78
_DIGIT_OF = np.full(256, 99, np.uint64)
_DIGIT_OF[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]


@inner
def _count_not_lower_hex(characters: Characters) -> int:
    count = np.uint32(0)
    for at in range(len(characters)):  # no branch, so that it vectorises
        digit = np.uint8(characters[at] - np.uint8(48)) < np.uint8(10)
        letter = np.uint8(characters[at] - np.uint8(97)) < np.uint8(6)
        count = np.uint32(count + np.uint32(not (digit | letter)))
    return int(count)


@kernel
def check_hex(offsets: Offsets, characters: Characters, size: int) -> NDArray[np.uint8]:
    """Give a verdict on each text that should be 0x and `size` bytes. Empty text is sound."""
    verdicts = np.zeros(len(offsets) - 1, np.uint8)
    prefixes = 0
    for row in range(len(verdicts)):
        start, length = offsets[row], offsets[row + 1] - offsets[row]
        if length == 0:
            continue
        if length < 2 or characters[start] != 48 or characters[start + 1] | 32 != 120:
            verdicts[row] = NOT_HEX
        elif length % 2 or (size != ANY_SIZE and length != 2 + 2 * size):
            verdicts[row] = WRONG_SIZE
        elif characters[start + 1] == 120:
            prefixes += 1
    # The usual case: each "x" is accounted for, and nothing else is foreign.
    if _count_not_lower_hex(characters[offsets[0] : offsets[-1]]) == prefixes:
        return verdicts
    for row in range(len(verdicts)):
        for at in range(offsets[row], offsets[row + 1]):
            if at > offsets[row] + 1 and _DIGIT_OF[characters[at]] > 15:
                verdicts[row] = NOT_HEX
            elif verdicts[row] == SOUND and 65 <= characters[at] <= 90:
                verdicts[row] = UPPER_CASE
    return verdicts


@kernel
def parse_quantities(offsets: Offsets, characters: Characters, width: int) -> tuple[Any, Any]:
    """Read 0x hex or decimal text. Give `width` 32-bit limbs a row, lowest first, and verdicts."""
    limbs = np.zeros((len(offsets) - 1, width), np.uint32)
    verdicts = np.zeros(len(offsets) - 1, np.uint8)
    for row in range(len(verdicts)):
        at, end = np.int64(offsets[row]), np.int64(offsets[row + 1])
        base = np.uint64(10)
        if end - at >= 2 and characters[at] == 48 and characters[at + 1] | 32 == 120:
            at, base = at + 2, np.uint64(16)
        used = 0
        while at < end and verdicts[row] == SOUND:
            carry, scale = np.uint64(0), np.uint64(1)
            for place in range(at, min(end, at + 7)):
                digit = _DIGIT_OF[characters[place]]
                if digit >= base:
                    verdicts[row] = NOT_A_NUMBER
                carry, scale = carry * base + digit, scale * base
            at += 7
            for limb in range(used):
                carry += np.uint64(limbs[row, limb]) * scale
                limbs[row, limb] = carry & np.uint64(0xFFFFFFFF)
                carry >>= np.uint64(32)
            if carry and used == width:
                verdicts[row] = TOO_LARGE
            elif carry:
                limbs[row, used] = carry
                used += 1
    return limbs, verdicts


@kernel
def decimal_text(limbs: NDArray[np.uint32], known: NDArray[np.bool_]) -> tuple[Any, Any]:
    """Spell the known rows in decimal, using up `limbs`. Return offsets and characters."""
    offsets = np.zeros(len(limbs) + 1, np.int32)
    characters = np.empty(len(limbs) * _MAX_DECIMAL_DIGITS, np.uint8)
    backwards = np.empty(_MAX_DECIMAL_DIGITS + 9, np.uint8)
    billion, ten = np.uint64(10**9), np.uint64(10)
    for row in range(len(limbs)):
        count, used = 0, AMOUNT_LIMBS if known[row] else 0
        while used:
            rest = np.uint64(0)
            for limb in range(used - 1, -1, -1):
                rest = rest << np.uint64(32) | np.uint64(limbs[row, limb])
                limbs[row, limb] = rest // billion
                rest %= billion
            while used and limbs[row, used - 1] == 0:
                used -= 1
            for _ in range(9):
                backwards[count] = np.uint64(48) + rest % ten
                count, rest = count + 1, rest // ten
                if not used and not rest:
                    break
        for place in range(count):
            characters[offsets[row] + place] = backwards[count - 1 - place]
        offsets[row + 1] = offsets[row] + count
    return offsets, characters[: offsets[-1]]
