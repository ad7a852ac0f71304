"""Where things lie in a file that usearch 2 has saved. All numbers are little-endian.

    count u32 | vector bytes u32 | vectors | 64 bytes starting "usearch", major version u16
    count, upper links, base links, top level, entry slot: u64 each | each node's level i16 | nodes

A node is its key u64, its level i16, and a list of links for each level from the base up. A list
is a length u32 and room for the level's most links, each a slot u32. Nodes are aligned to two
bytes only, so they are read in halves.
"""

import struct
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

_SHAPE = struct.Struct("<II")
_HEADER = struct.Struct("<7sH55x5Q")
_KEY_HALVES = 4


class GraphLayout:
    """Views of a saved graph. Raises ValueError if the bytes are laid out in any other way."""

    def __init__(self, saved: NDArray[np.uint8]) -> None:
        try:
            count, width = _SHAPE.unpack_from(saved.data)
            end = _SHAPE.size + count * width
            magic, version, nodes, *shape = _HEADER.unpack_from(saved.data, end)
        except struct.error as error:
            raise ValueError("it is too short for a usearch graph") from error
        if (magic, version, nodes) != (b"usearch", 2, count) or shape[-1] >= count:
            raise ValueError("it is not a graph of usearch 2")
        self.bytes = saved
        self.upper_links, self.base_links, self.top_level, self.entry = map(int, shape)
        self.vectors = saved[_SHAPE.size : end].reshape(count, width)
        levels, self.halves = np.split(saved[end + _HEADER.size :].view("<u2"), [count])
        sizes = levels.astype(np.int64) * 2 * (1 + self.upper_links)
        sizes += _KEY_HALVES + 1 + 2 * (1 + self.base_links)
        if len(levels) != count or sizes.sum() != len(self.halves):
            raise ValueError("its nodes do not fill it as those of usearch 2 do")
        self.starts = np.cumsum(sizes) - sizes + _KEY_HALVES + 1
        """Where each node's base list begins in `halves`."""

    def keys_of(self, slots: NDArray[np.int64]) -> NDArray[np.uint64]:
        places = self.starts[slots][..., None] + np.arange(-_KEY_HALVES - 1, -1)
        keys: NDArray[np.uint64] = self.halves[places].view("<u8")[..., 0]
        return keys

    @cached_property
    def sorted_keys(self) -> NDArray[np.uint64]:
        return np.sort(self.keys_of(np.arange(len(self.starts))))
