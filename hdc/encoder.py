"""From sets of 64-bit feature keys to vectors.

An item vector is the SplitMix64 stream of its key, so no table of items outlives a call.
"""

from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from hdc.compiling import inner, kernel
from hdc.kernels import ALL, ZERO, break_ties, item_lanes, item_word, mix
from hdc.lanes import LANES, add_three, load, prefetch, spread, store
from hdc.vectors import WORDS, Vector, checked, frozen

Places = NDArray[np.int64]

_STRETCH_ROWS: Final = 4096
_STRETCH_ITEMS: Final = 8192  # one set of lanes of each takes 1 MiB
_ROWS_AHEAD: Final = 8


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
    first = 0
    while first < rows:  # features repeat from row to row, so make each item once for a stretch
        stop, states, places = _stretch(features, bounds, first)
        table, tied = _aligned(len(states) * LANES), np.empty_like(out[first:stop])
        own = bounds[first : stop + 1] - bounds[first]
        _encode_stretch(states, places, own, table, tied, out[first:stop])
        first = stop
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


@kernel
def _items(keys: NDArray[np.uint64], out: Vector) -> None:
    for row in range(keys.size):
        state = mix(keys[row])
        for word in range(WORDS):
            out[row, word] = item_word(state, word)


@kernel
def _stretch(
    features: NDArray[np.uint64], offsets: NDArray[np.int64], first: int
) -> tuple[int, Vector, Places]:
    """Take rows while their items fit the cache.

    Give the row after them, their distinct states, and where each feature's lanes start in a
    table that holds one set of lanes for each state.
    """
    last, base = min(first + _STRETCH_ROWS, offsets.size - 1), offsets[first]
    places = np.empty(offsets[last] - base, np.int64)
    states = np.empty(len(places), np.uint64)
    # A clash only makes an item twice, so a bucket remembers just its latest state.
    buckets = 1
    while buckets < 8 * min(len(places), _STRETCH_ITEMS):
        buckets *= 2
    latest = np.zeros(buckets, np.uint32)
    stop, distinct = first, 0
    while stop < last and distinct < _STRETCH_ITEMS:
        for at in range(offsets[stop], offsets[stop + 1]):
            state = mix(features[np.uint64(at)])
            bucket = state & np.uint64(buckets - 1)
            if distinct == 0 or states[latest[bucket]] != state:
                latest[bucket], states[distinct] = distinct, state
                distinct += 1
            places[np.uint64(at - base)] = latest[bucket] * LANES
        stop += 1
    return stop, states[:distinct], places


@kernel
def _encode_stretch(
    states: Vector, places: Places, offsets: Places, table: Vector, tied: Vector, out: Vector
) -> None:
    """Go through the rows once for each set of lanes, with only those lanes of the items made."""
    high = np.empty(64 * LANES, np.uint64)
    for word in range(0, WORDS, LANES):
        for place in range(len(states)):
            store(table, place * LANES, item_lanes(states[place], word))
        for row in range(len(out)):
            first, count = offsets[row], offsets[row + 1] - offsets[row]
            for line in range(0, LANES + 1, 8):  # no CPU guesses a stride this long
                prefetch(out, (row + _ROWS_AHEAD) * WORDS + word + line)
            # With a constant here, the usual rows get code that never looks at `high`.
            if count < 32:
                above, level = _vote(table, places, first, count, np.int64(4), high)
            else:
                planes = 5
                while (1 << planes) <= count // 2:
                    planes += 1
                above, level = _vote(table, places, first, count, planes, high)
            store(out, row * WORDS + word, above)
            if count % 2 == 0:
                store(tied, row * WORDS + word, level)
    for row in range(len(out)):
        if (offsets[row + 1] - offsets[row]) % 2 == 0:
            break_ties(out[row], tied[row])


def _aligned(words: int) -> Vector:
    """Start on a cache line, or every load would touch two."""
    spare = np.empty(words + 8, np.uint64)
    return spare[-spare.ctypes.data // 8 % 8 :]


@inner
def _vote(table: Vector, places: Places, first: int, count: int, planes: Any, high: Vector) -> Any:
    """For one set of lanes: the bits that most of `count` items have, and those that half have.

    Each bit has a counter, sliced into planes: four in registers, any others in `high`. It starts
    at such a value that it overflows exactly where most of the items have a one.
    """
    start = (1 << planes) - (count // 2 + 1)
    ones, twos = _plane(start), _plane(start >> 1)
    fours, eights = _plane(start >> 2), _plane(start >> 3)
    for plane in range(4, planes):
        store(high, plane * LANES, _plane(start >> plane))
    above = spread(ZERO)
    for group in range(count >> 3):
        ones, twos, left = _add_four(ones, twos, table, places, first + 8 * group)
        ones, twos, right = _add_four(ones, twos, table, places, first + 8 * group + 4)
        fours, carry = add_three(fours, left, right)
        eights, above = eights ^ carry, above | _ripple(eights & carry, planes, high)
    for at in range(first + (count & ~7), first + count):
        carry = load(table, places[np.uint64(at)])
        ones, carry = ones ^ carry, ones & carry
        twos, carry = twos ^ carry, twos & carry
        fours, carry = fours ^ carry, fours & carry
        eights, above = eights ^ carry, above | _ripple(eights & carry, planes, high)
    # A tie is one short of overflowing: every plane is on.
    level = ones & twos & fours & eights
    for plane in range(4, planes):
        level = level & load(high, plane * LANES)
    return above, level


@inner
def _plane(number: int) -> Any:
    return spread(ALL if number & 1 else ZERO)


@inner
def _add_four(ones: Any, twos: Any, table: Vector, places: Places, first: int) -> Any:
    ones, low = _add_two(ones, table, places, first)
    ones, high = _add_two(ones, table, places, first + 2)
    twos, carry = add_three(twos, low, high)
    return ones, twos, carry


@inner
def _add_two(ones: Any, table: Vector, places: Places, first: int) -> Any:
    left, right = places[np.uint64(first)], places[np.uint64(first + 1)]
    return add_three(ones, load(table, left), load(table, right))


@inner
def _ripple(carry: Any, planes: int, high: Vector) -> Any:
    """Add a carry to the planes in memory, and return their overflow."""
    for plane in range(4, planes):
        held = load(high, plane * LANES)
        store(high, plane * LANES, held ^ carry)
        carry = held & carry
    return carry
