"""The shape of a hypervector, and the checks that guard the kernels.

Bit ``i`` of a vector is bit ``i % 64`` of word ``i // 64``.
"""

from typing import Final, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

DIMENSIONS: Final = 10_240
WORDS: Final = DIMENSIONS // 64

Vector: TypeAlias = NDArray[np.uint64]
"""One packed vector, shape (160,), or a stack of them, shape (n, 160)."""


def checked(vectors: Vector, name: str, *, ndim: int | None = None) -> Vector:
    """Return `vectors` in C order. Kernels have no bounds checks, so wrong shapes stop here."""
    if not isinstance(vectors, np.ndarray) or vectors.dtype != np.uint64:
        got = getattr(vectors, "dtype", type(vectors).__name__)
        raise TypeError(f"{name} must be a uint64 array, got {got}; hdc.pack() makes one")
    shapes = {1: f"({WORDS},)", 2: f"(n, {WORDS})"}
    allowed = shapes if ndim is None else {ndim: shapes[ndim]}
    if vectors.ndim not in allowed or vectors.shape[-1] != WORDS:
        wanted = " or ".join(allowed.values())
        raise ValueError(f"{name} must have shape {wanted}, got {vectors.shape}")
    return np.ascontiguousarray(vectors)


def stacked(vectors: Vector, name: str) -> Vector:
    """Check one vector or many, and return a read-only view of shape (n, 160)."""
    return frozen(checked(vectors, name).reshape(-1, WORDS))


def frozen(array: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """A read-only view. numba compiles once a mutability, so kernels only ever get these."""
    view = array.view()
    view.flags.writeable = False
    return view


def pack(bits: ArrayLike) -> Vector:
    """Pack booleans of shape (..., 10240) into words of shape (..., 160)."""
    flags = np.ascontiguousarray(bits, dtype=np.bool_)
    if flags.shape[-1] != DIMENSIONS:
        raise ValueError(f"bits must have shape (..., {DIMENSIONS}), got {flags.shape}")
    return np.packbits(flags, axis=-1, bitorder="little").view("<u8").astype(np.uint64, copy=False)


def unpack(vectors: Vector) -> NDArray[np.uint8]:
    """Spread packed words into zeros and ones, shape (..., 10240).

    >>> unpack(pack(np.arange(DIMENSIONS) % 3 == 0))[:7].tolist()
    [1, 0, 0, 1, 0, 0, 1]
    """
    octets = checked(vectors, "vectors").astype("<u8", copy=False).view(np.uint8)
    return np.unpackbits(octets, axis=-1, bitorder="little")
