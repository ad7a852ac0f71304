"""Unchecked numba building blocks, for use inside other ``@njit`` kernels.

Nothing here checks a shape or a bound. Python callers use the wrappers in `hdc`.
"""

from typing import Any, Final

import numpy as np
from numba import njit
from numpy.typing import NDArray

from hdc.lanes import LANES, ctpop, load, spread, store
from hdc.vectors import WORDS, Vector

# Typed constants: a bare literal is signed, and uint64 with int64 gives float64.
ZERO: Final = np.uint64(0)
ONE: Final = np.uint64(1)
ALL: Final = np.uint64(2**64 - 1)
GOLDEN: Final = np.uint64(0x9E3779B97F4A7C15)
_FIRST: Final = np.uint64(0xBF58476D1CE4E5B9)
_SECOND: Final = np.uint64(0x94D049BB133111EB)
_STEPS: Final = np.arange(1, WORDS + 1, dtype=np.uint64) * GOLDEN

SCRATCH_ROWS: Final = 64
"""`encode_row` needs a contiguous uint64 scratch array of shape (SCRATCH_ROWS, WORDS)."""


@njit(cache=True, nogil=True)
def popcount(word: np.uint64) -> int:
    """The number of set bits of a uint64, as an int64."""
    count: int = ctpop(word)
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

    Each bit has a counter, sliced into planes: four in registers, any higher ones in `scratch`.
    It starts at such a value that it overflows exactly where most of the items have a one.
    """
    count = features.size
    planes = 4
    while (1 << planes) <= count // 2:
        planes += 1
    start = (1 << planes) - (count // 2 + 1)
    for word in range(0, WORDS, LANES):
        steps, majority = load(_STEPS, word), spread(ZERO)
        ones, twos = _plane(start, 0), _plane(start, 1)
        fours, eights = _plane(start, 2), _plane(start, 3)
        for plane in range(4, planes):
            store(scratch, plane * WORDS, _plane(start, plane))
        done = 0
        while done < count:
            if done + 4 <= count:
                a, b = _item(features[done], steps), _item(features[done + 1], steps)
                c, d = _item(features[done + 2], steps), _item(features[done + 3], steps)
                ones, first = _add_three(ones, a, b)
                ones, second = _add_three(ones, c, d)
                twos, carry = _add_three(twos, first, second)
                done += 4
            else:
                carry = _item(features[done], steps)
                ones, carry = ones ^ carry, ones & carry
                twos, carry = twos ^ carry, twos & carry
                done += 1
            fours, carry = fours ^ carry, fours & carry
            eights, carry = eights ^ carry, eights & carry
            for plane in range(4, planes):
                held = load(scratch, plane * WORDS)
                store(scratch, plane * WORDS, held ^ carry)
                carry = held & carry
            majority = majority | carry
        # A tie is one short of overflowing: every plane is on.
        tied = ones & twos & fours & eights
        for plane in range(4, planes):
            tied = tied & load(scratch, plane * WORDS)
        store(out, word, majority)
        store(scratch, word, tied)
    if count % 2 == 0:
        break_ties(out, scratch[0])


@njit(nogil=True, forceinline=True)
def _plane(number: int, plane: int) -> Any:
    return spread(ALL if (number >> plane) & 1 else ZERO)


@njit(nogil=True, forceinline=True)
def _item(key: np.uint64, steps: Any) -> Any:
    """`item_word` for a whole set of lanes."""
    words = spread(mix(key)) + steps
    words = (words ^ (words >> spread(30))) * spread(_FIRST)
    words = (words ^ (words >> spread(27))) * spread(_SECOND)
    return words ^ (words >> spread(31))


@njit(nogil=True, forceinline=True)
def _add_three(a: Any, b: Any, c: Any) -> Any:
    """A carry-save adder: the sum and the carry of three bits."""
    return a ^ b ^ c, (a & b) | (c & (a ^ b))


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
