"""Short float vectors: a snapshot could not hold even one full centroid of 10,240 components."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Embedding = NDArray[np.float32]


def project(vector: NDArray[np.uint64], dimension: int = 256) -> Embedding:
    """Fold a packed hypervector's ±1 bits into a unit vector.

    Cosines are kept to within about 1/sqrt(dimension).

    >>> a, b = np.random.default_rng(1).integers(2**64, size=(2, 160), dtype=np.uint64)
    >>> round(float(project(a) @ project(~a))), abs(float(project(a) @ project(b))) < 0.2
    (-1, True)
    """
    if vector.dtype != np.uint64 or vector.ndim != 1 or dimension < 1:
        raise ValueError(f"need one packed uint64 vector, got {vector.dtype} {vector.shape}")
    bits = np.unpackbits(vector.astype("<u8").view(np.uint8), bitorder="little")
    signs = np.pad(2.0 * bits - 1, (0, -len(bits) % dimension))
    return unit(signs.reshape(-1, dimension).sum(axis=0), dimension)


def unit(embedding: ArrayLike, dimension: int) -> Embedding:
    values = np.asarray(embedding, np.float64)
    if values.shape != (dimension,):
        raise ValueError(f"need an embedding of shape ({dimension},), got {values.shape}")
    length = np.linalg.norm(values)
    if not 0 < length < np.inf:
        raise ValueError("an embedding must be finite and not all zeros")
    scaled: Embedding = (values / length).astype(np.float32)
    return scaled


def to_bytes(embedding: NDArray[np.floating]) -> bytes:
    return embedding.astype("<f4").tobytes()


def from_bytes(raw: bytes) -> Embedding:
    return np.frombuffer(raw, "<f4")
