"""Named vectors that are the same in every process and on every machine."""

import hashlib

import numpy as np

from hdc.encoder import items
from hdc.vectors import DIMENSIONS, Vector, pack


class Codebook:
    """Derives vectors from names by hashing, so it holds no state but its seed.

    Atoms, roles and levels of one name are unrelated, and so are two seeds.

    >>> from hdc import similarity
    >>> gas = Codebook().levels("gas", 5)
    >>> similarity(gas, gas[0]).tolist()
    [1.0, 0.875, 0.75, 0.625, 0.5]
    """

    def __init__(self, seed: int = 0) -> None:
        if not 0 <= seed < 2**64:
            raise ValueError(f"the seed must be between 0 and 2**64 - 1, got {seed}")
        self.seed = int(seed)

    def key(self, name: str) -> int:
        """The 64-bit feature key whose item vector is ``atom(name)``, for `hdc.encode`."""
        return self._key(b"atom", name)

    def atom(self, name: str) -> Vector:
        """The vector of a symbol."""
        return self._vector(b"atom", name)

    def role(self, name: str) -> Vector:
        """The vector of a field name, to be bound with the field's value."""
        return self._vector(b"role", name)

    def levels(self, name: str, count: int) -> Vector:
        """An ordered scale, shape (count, 160): similarity falls evenly to 0.5 at the far end."""
        half = DIMENSIONS // 2
        if not 2 <= count <= half + 1:
            raise ValueError(f"a scale needs between 2 and {half + 1} levels, got {count}")
        # Each level flips bits that no earlier one did. Their order comes from our own hash,
        # because numpy does not promise the same shuffle in every version.
        keys = np.uint64(self._key(b"order", name)) ^ np.arange(64, dtype=np.uint64)
        turn = np.argsort(items(keys).ravel(), kind="stable")
        flipped = np.arange(count) * half // (count - 1)
        return self._vector(b"levels", name) ^ pack(turn < flipped[:, None])

    def _vector(self, kind: bytes, name: str) -> Vector:
        vector: Vector = items(np.array([self._key(kind, name)], dtype=np.uint64))[0]
        return vector

    def _key(self, kind: bytes, name: str) -> int:
        if not isinstance(name, str):
            raise TypeError(f"a name must be text, got {type(name).__name__}")
        digest = hashlib.blake2b(
            name.encode("utf-8", "surrogatepass"),
            digest_size=8,
            salt=self.seed.to_bytes(8, "little"),
            person=kind,
        )
        return int.from_bytes(digest.digest(), "little")
