"""Unchecked numba building blocks, for use inside other ``@njit`` kernels.

Nothing here checks a shape or a bound. Python callers use the wrappers in `hdc`.
"""

from typing import Any, Final

import numpy as np
from numba import njit, types
from numba.extending import intrinsic
from numpy.typing import NDArray

from hdc.vectors import WORDS, Vector

# Typed constants: a bare literal is signed, and uint64 with int64 gives float64.
ZERO: Final = np.uint64(0)
ONE: Final = np.uint64(1)
ALL: Final = np.uint64(2**64 - 1)
GOLDEN: Final = np.uint64(0x9E3779B97F4A7C15)
_FIRST: Final = np.uint64(0xBF58476D1CE4E5B9)
_SECOND: Final = np.uint64(0x94D049BB133111EB)
_STEPS: Final = np.arange(1, WORDS + 1, dtype=np.uint64) * GOLDEN

SCRATCH_ROWS: Final = 66
"""`encode_row` needs a uint64 scratch array of shape (SCRATCH_ROWS, WORDS)."""
_CARRY: Final = SCRATCH_ROWS - 1


@intrinsic
def _ctpop(typing_context: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.uint64), generate


@njit(cache=True, nogil=True)
def popcount(word: np.uint64) -> int:
    """The number of set bits of a uint64, as an int64."""
    count: int = _ctpop(word)  # type: ignore[call-arg]
    return count


@njit(cache=True, nogil=True)
def distance(left: Vector, right: Vector) -> int:
    """Hamming distance of two rows of 160 words."""
    total = 0
    for word in range(WORDS):
        total += popcount(left[word] ^ right[word])
    return total


@njit(cache=True, nogil=True)
def mix(value: np.uint64) -> np.uint64:
    """The SplitMix64 finaliser: a bijection in which every bit depends on every other."""
    value = (value ^ (value >> np.uint64(30))) * _FIRST
    value = (value ^ (value >> np.uint64(27))) * _SECOND
    return value ^ (value >> np.uint64(31))


@njit(cache=True, nogil=True)
def item_word(state: np.uint64, word: int) -> np.uint64:
    """One word of the item vector whose key is k, given ``state = mix(k)``."""
    return mix(state + _STEPS[word])


@njit(cache=True, nogil=True)
def break_ties(above: Vector, tied: Vector) -> None:
    """Set about half of the `tied` bits in `above`.

    The choice is a hash of both patterns: repeatable, different for every bundle, and unchanged
    when all votes are scaled. A fixed choice would make unrelated bundles resemble each other.
    """
    state = ZERO
    for word in range(WORDS):
        state += mix(mix(above[word] + _STEPS[word]) ^ tied[word])
    for word in range(WORDS):
        above[word] |= tied[word] & item_word(state, word)


@njit(cache=True, nogil=True)
def encode_row(features: NDArray[np.uint64], out: Vector, scratch: Vector) -> None:
    """Write into `out` the bitwise majority of the item vectors of `features`.

    Row p of `scratch` holds bit p of 10,240 counters. They start at such a value that the top
    row turns on exactly where more than half of the items have a one.
    """
    count = features.size
    top = 2
    while (1 << top) <= count // 2:
        top += 1
    start = (1 << top) - (count // 2 + 1)
    for plane in range(top + 1):
        fill = ALL if (start >> plane) & 1 else ZERO
        for word in range(WORDS):
            scratch[plane, word] = fill
    for first in range(0, count, 4):
        if first + 1 == count:
            _count_one(mix(features[first]), scratch)
        else:
            _count_four(features, first, scratch)
        for plane in range(2, top + 1):
            for word in range(WORDS):
                held, carry = scratch[plane, word], scratch[_CARRY, word]
                scratch[plane, word] = held ^ carry
                scratch[_CARRY, word] = held & carry
    for word in range(WORDS):
        out[word] = scratch[top, word]
    if count % 2 == 0:
        # A tie is one short of the top row: every lower row is on.
        for plane in range(1, top):
            for word in range(WORDS):
                scratch[0, word] &= scratch[plane, word]
        break_ties(out, scratch[0])


@njit(cache=True, nogil=True)
def _count_one(state: np.uint64, scratch: Vector) -> None:
    for word in range(WORDS):
        item, ones, twos = item_word(state, word), scratch[0, word], scratch[1, word]
        scratch[0, word] = ones ^ item
        scratch[1, word] = twos ^ (ones & item)
        scratch[_CARRY, word] = twos & ones & item


@njit(cache=True, nogil=True)
def _count_four(features: NDArray[np.uint64], first: int, scratch: Vector) -> None:
    """Add two to four items to the two low rows by carry-save adders; leave the carry of four."""
    last = features.size - 1
    state_a, state_b = mix(features[first]), mix(features[first + 1])
    state_c, state_d = mix(features[min(first + 2, last)]), mix(features[min(first + 3, last)])
    keep_c = ALL if first + 2 <= last else ZERO
    keep_d = ALL if first + 3 <= last else ZERO
    for word in range(WORDS):
        a, b = item_word(state_a, word), item_word(state_b, word)
        c, d = item_word(state_c, word) & keep_c, item_word(state_d, word) & keep_d
        ones, twos = scratch[0, word], scratch[1, word]
        carry_ab = (a & b) | (ones & (a ^ b))
        ones ^= a ^ b
        carry_cd = (c & d) | (ones & (c ^ d))
        scratch[0, word] = ones ^ c ^ d
        scratch[1, word] = twos ^ carry_ab ^ carry_cd
        scratch[_CARRY, word] = (carry_ab & carry_cd) | (twos & (carry_ab ^ carry_cd))


@njit(cache=True, nogil=True)
def add_votes(votes: NDArray[np.float32], vector: Vector, weight: float) -> None:
    """Add `weight` to each of 10,240 float32 votes whose bit is one, and take it from the rest."""
    step = np.float32(weight)
    for word in range(WORDS):
        bits = vector[word]
        for bit in range(64):
            votes[word * 64 + bit] += step if (bits >> np.uint64(bit)) & ONE else -step


@njit(cache=True, nogil=True)
def binarize(votes: NDArray[np.float32], out: Vector) -> None:
    """Write into `out` the signs of 10,240 votes, with ties broken as `break_ties` does."""
    tied = np.empty(WORDS, np.uint64)
    for word in range(WORDS):
        above, level = ZERO, ZERO
        for bit in range(64):
            vote = votes[word * 64 + bit]
            above |= np.uint64(vote > 0) << np.uint64(bit)
            level |= np.uint64(vote == 0) << np.uint64(bit)
        out[word], tied[word] = above, level
    break_ties(out, tied)
