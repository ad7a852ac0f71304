"""Unchecked numba building blocks, for use inside other kernels.

Nothing here checks a shape or a bound. Python callers use the wrappers in `hdc`.
"""

from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from hdc.compiling import inner, kernel
from hdc.lanes import ctpop, load, spread
from hdc.vectors import WORDS, Vector

# Typed constants: a bare literal is signed, and uint64 with int64 gives float64.
ZERO: Final = np.uint64(0)
ONE: Final = np.uint64(1)
ALL: Final = np.uint64(2**64 - 1)
GOLDEN: Final = np.uint64(0x9E3779B97F4A7C15)
_FIRST: Final = np.uint64(0xBF58476D1CE4E5B9)
_SECOND: Final = np.uint64(0x94D049BB133111EB)
_STEPS: Final = np.arange(1, WORDS + 1, dtype=np.uint64) * GOLDEN


@kernel
def popcount(word: np.uint64) -> int:
    """The number of set bits of a uint64, as an int64."""
    count: int = ctpop(word)
    return count


@kernel
def distance(left: Vector, right: Vector) -> int:
    """Hamming distance of two rows of 160 words."""
    total = 0
    for word in range(WORDS):
        total += popcount(left[word] ^ right[word])
    return total


@kernel
def mix(value: np.uint64) -> np.uint64:
    """The SplitMix64 finaliser: a bijection in which every bit depends on every other."""
    value = (value ^ (value >> np.uint64(30))) * _FIRST
    value = (value ^ (value >> np.uint64(27))) * _SECOND
    return value ^ (value >> np.uint64(31))


@kernel
def item_word(state: np.uint64, word: int) -> np.uint64:
    """One word of the item vector whose key is k, given ``state = mix(k)``."""
    return mix(state + _STEPS[word])


@kernel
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


@inner
def item_lanes(state: np.uint64, word: int) -> Any:
    """`item_word` for a whole set of lanes, from `word` on."""
    words = spread(state) + load(_STEPS, word)
    words = (words ^ (words >> spread(30))) * spread(_FIRST)
    words = (words ^ (words >> spread(27))) * spread(_SECOND)
    return words ^ (words >> spread(31))


@kernel
def add_votes(votes: NDArray[np.float32], vector: Vector, weight: float) -> None:
    """Add `weight` to each of 10,240 float32 votes whose bit is one, and take it from the rest."""
    step = np.float32(weight)
    for word in range(WORDS):
        bits = vector[word]
        for bit in range(64):
            votes[word * 64 + bit] += step if (bits >> np.uint64(bit)) & ONE else -step


@kernel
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
