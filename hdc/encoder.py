"""From sets of 64-bit feature keys to vectors.

An item vector is the SplitMix64 stream of its key, so no table of items is ever kept.
"""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from hdc.kernels import ALL, ZERO, break_ties, item_lanes, item_word, mix
from hdc.lanes import LANES, add_three, load, spread, store
from hdc.vectors import WORDS, Vector, checked, frozen


def items(keys: NDArray[np.uint64]) -> Vector:
    """The item vector of each key, shape (n, 160). Different keys give unrelated vectors."""
    keys = _checked_keys(keys, "keys")
    out = np.empty((keys.size, WORDS), np.uint64)
    _items(keys, out)
    return out


def encode(
    features: NDArray[np.uint64], offsets: NDArray[np.integer], *, out: Vector | None = None
) -> Vector:
    """Bundle the item vectors of each row's features. Returns shape (n, 160).

    Row ``i`` is ``features[offsets[i]:offsets[i + 1]]``, as in an Arrow list column. The order
    within a row does not matter, and a repeated feature votes again.

    >>> from hdc import bundle
    >>> features = np.array([7, 8, 9, 10], dtype=np.uint64)
    >>> np.array_equal(encode(features, np.array([0, 4]))[0], bundle(items(features)))
    True
    """
    features = _checked_keys(features, "features")
    bounds = _checked_offsets(offsets, features.size)
    rows = bounds.size - 1
    if out is None:
        out = np.empty((rows, WORDS), np.uint64)
    elif len(checked(out, "out", ndim=2)) != rows or not out.flags.carray:
        raise ValueError(f"out must be writable, contiguous and hold {rows} rows, got {out.shape}")
    _encode(features, bounds, out)
    return out


def _checked_keys(keys: NDArray[np.uint64], name: str) -> NDArray[np.uint64]:
    if not isinstance(keys, np.ndarray) or keys.dtype != np.uint64:
        got = getattr(keys, "dtype", type(keys).__name__)
        raise TypeError(f"{name} must be a uint64 array, got {got}")
    if keys.ndim != 1:
        raise ValueError(f"{name} must have one dimension, got shape {keys.shape}")
    return frozen(np.ascontiguousarray(keys))


def _checked_offsets(offsets: NDArray[np.integer], size: int) -> NDArray[np.int64]:
    given = np.asarray(offsets)
    if given.dtype.kind not in "iu":
        raise TypeError(f"offsets must be integers, got {given.dtype}")
    if given.ndim != 1 or given.size == 0:
        raise ValueError(f"offsets must have shape (rows + 1,), got {given.shape}")
    bounds = given.astype(np.int64)
    if bounds[0] < 0 or bounds[-1] > size or (bounds[1:] < bounds[:-1]).any():
        raise ValueError(f"offsets must rise from 0 or more to at most {size}, the feature count")
    return bounds


@njit(cache=True, nogil=True)
def _items(keys: NDArray[np.uint64], out: Vector) -> None:
    for row in range(keys.size):
        state = mix(keys[row])
        for word in range(WORDS):
            out[row, word] = item_word(state, word)


@njit(cache=True, nogil=True)
def _encode(features: NDArray[np.uint64], offsets: NDArray[np.int64], out: Vector) -> None:
    longest = 0
    for row in range(offsets.size - 1):
        longest = max(longest, offsets[row + 1] - offsets[row])
    states, tied = np.empty(longest, np.uint64), np.empty(WORDS, np.uint64)
    high = np.empty(64 * LANES, np.uint64)
    for row in range(offsets.size - 1):
        count = offsets[row + 1] - offsets[row]
        for place in range(count):
            states[place] = mix(features[np.uint64(offsets[row] + place)])
        planes = 4
        while (1 << planes) <= count // 2:
            planes += 1
        for word in range(0, WORDS, LANES):
            # With a constant here, the usual rows get code that never looks at `high`.
            if planes == 4:
                above, level = _vote(states, count, word, 4, high)
            else:
                above, level = _vote(states, count, word, planes, high)
            store(out, row * WORDS + word, above)
            store(tied, word, level)
        if count % 2 == 0:
            break_ties(out[row], tied)


@njit(nogil=True, forceinline=True)
def _vote(states: Vector, count: int, word: int, planes: int, high: Vector) -> Any:
    """For one set of lanes: the bits that most of `count` items have, and those that half have.

    Each bit has a counter, sliced into planes: four in registers, any others in `high`. It starts
    at such a value that it overflows exactly where most of the items have a one.
    """
    start = (1 << planes) - (count // 2 + 1)
    ones, twos = _plane(start, 0), _plane(start, 1)
    fours, eights = _plane(start, 2), _plane(start, 3)
    for plane in range(4, planes):
        store(high, plane * LANES, _plane(start, plane))
    above = spread(ZERO)
    for group in range(count >> 3):
        ones, twos, first = _add_four(ones, twos, states, 8 * group, word)
        ones, twos, second = _add_four(ones, twos, states, 8 * group + 4, word)
        fours, carry = add_three(fours, first, second)
        eights, above = eights ^ carry, above | _ripple(eights & carry, planes, high)
    for place in range(count & ~7, count):
        carry = item_lanes(states[np.uint64(place)], word)
        ones, carry = ones ^ carry, ones & carry
        twos, carry = twos ^ carry, twos & carry
        fours, carry = fours ^ carry, fours & carry
        eights, above = eights ^ carry, above | _ripple(eights & carry, planes, high)
    # A tie is one short of overflowing: every plane is on.
    level = ones & twos & fours & eights
    for plane in range(4, planes):
        level = level & load(high, plane * LANES)
    return above, level


@njit(nogil=True, forceinline=True)
def _plane(number: int, plane: int) -> Any:
    return spread(ALL if (number >> plane) & 1 else ZERO)


@njit(nogil=True, forceinline=True)
def _add_four(ones: Any, twos: Any, states: Vector, first: int, word: int) -> Any:
    ones, low = _add_two(ones, states, first, word)
    ones, high = _add_two(ones, states, first + 2, word)
    twos, carry = add_three(twos, low, high)
    return ones, twos, carry


@njit(nogil=True, forceinline=True)
def _add_two(ones: Any, states: Vector, first: int, word: int) -> Any:
    left, right = states[np.uint64(first)], states[np.uint64(first + 1)]
    return add_three(ones, item_lanes(left, word), item_lanes(right, word))


@njit(nogil=True, forceinline=True)
def _ripple(carry: Any, planes: int, high: Vector) -> Any:
    """Add a carry to the planes in memory, and return their overflow."""
    for plane in range(4, planes):
        held = load(high, plane * LANES)
        store(high, plane * LANES, held ^ carry)
        carry = held & carry
    return carry
