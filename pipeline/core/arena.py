"""Scratch arrays that last for one batch and then give their memory to the next."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_CACHE_LINE = 64


class TickArena:
    """A bump allocator for one thread. After `reset`, earlier arrays hold garbage.

    It grows at a reset to what the last batch needed, up to `max_bytes`. A request that does
    not fit gets an ordinary array, so nothing handed out ever moves.

    >>> arena = TickArena()
    >>> first = arena.alloc((4, 160), np.uint64)
    >>> arena.reset()
    >>> np.shares_memory(first, arena.alloc((4, 160), np.uint64))
    True
    """

    def __init__(self, *, initial_bytes: int = 1 << 20, max_bytes: int = 1 << 26) -> None:
        self._max_bytes = max_bytes
        self._buffer = _aligned(min(initial_bytes, max_bytes))
        self._used = 0

    @property
    def capacity_bytes(self) -> int:
        return len(self._buffer)

    def alloc(self, shape: int | tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """Give an uninitialised, contiguous array that starts on a cache line."""
        sides = shape if isinstance(shape, tuple) else (shape,)
        if min(sides, default=0) < 0:
            raise ValueError(f"an array cannot have the shape {shape}")
        size = math.prod(sides) * np.dtype(dtype).itemsize
        start = self._used
        self._used += -(-size // _CACHE_LINE) * _CACHE_LINE
        fits = start + size <= len(self._buffer)
        raw = self._buffer[start : start + size] if fits else _aligned(size)
        return raw.view(dtype).reshape(sides)

    def copy(self, array: NDArray[Any]) -> NDArray[Any]:
        scratch = self.alloc(array.shape, array.dtype)
        scratch[...] = array
        return scratch

    def reset(self) -> None:
        if len(self._buffer) < min(self._used, self._max_bytes):
            self._buffer = _aligned(min(2 * self._used, self._max_bytes))
        self._used = 0


def _aligned(size: int) -> NDArray[np.uint8]:
    raw = np.empty(size + _CACHE_LINE, np.uint8)
    skip = -raw.ctypes.data % _CACHE_LINE
    return raw[skip : skip + size]
