"""From sets of 64-bit feature keys to vectors.

An item vector is the SplitMix64 stream of its key, so no table of items is ever kept.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from hdc.kernels import SCRATCH_ROWS, encode_row, item_word, mix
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
    scratch = np.empty((SCRATCH_ROWS, WORDS), np.uint64)
    for row in range(offsets.size - 1):
        encode_row(features[offsets[row] : offsets[row + 1]], out[row], scratch)
