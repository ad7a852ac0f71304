"""Searches a usearch graph of hypervectors where it lies mapped.

usearch's own search waits for memory at every vector. This one asks for a few dozen at a time, and
steers by their heads, the first fifth of the bits: every part of a hypervector tells the same
story, only with more noise. What it finds is then ranked by all the bits.
"""

from functools import cache
from typing import Any, Final

import numpy as np
from numba import cfunc, types
from numba.np.numpy_support import carray
from numpy.typing import NDArray

from hdc.compiling import inner, kernel
from hdc.kernels import ONE, distance
from hdc.lanes import LANES, count_ones, load, prefetch
from hdc.vectors import WORDS, Vector, frozen
from storage.index.layout import GraphLayout

HEAD_BITS: Final = 2 * LANES * 64
_ABREAST: Final = 8  # nodes whose links are followed together
_WAYS_IN: Final = 12
_LINE: Final = 8  # words in a cache line
_NONE: Final = -1

Halves = NDArray[np.uint16]
Slots = NDArray[np.int64]
Shape = tuple[int, int, int, int]  # entry slot, top level, most base links, most upper links


def nearest(layout: GraphLayout, queries: Vector, k: int, effort: int) -> list[tuple[Any, Any]]:
    """The keys of up to `k` vectors near each query, and their distances."""
    vectors, size = layout.vectors.view(np.uint64), len(layout.starts)
    shape = (layout.entry, layout.top_level, layout.base_links, layout.upper_links)
    width, found = min(max(k, effort), size), []
    for query in frozen(queries):
        entries = _search(query, vectors, layout.halves, layout.starts, shape, width)
        entries.sort()
        distances, slots = np.divmod(entries[:k], size)
        found.append((layout.keys_of(slots), distances))
    return found


def link_back(layout: GraphLayout) -> None:
    """Give each node a way in from its nearest ones, where their lists have room.

    usearch drops a link when a detour exists, which leaves outliers behind detours that a search
    does not take. It also leaves most of each list empty, so these links cost no space.
    """
    halves = layout.halves.view()
    halves.flags.writeable = False  # as in a search, so that numba compiles the walk once
    vectors = frozen(layout.vectors.view(np.uint64))
    _link_back(vectors, halves, layout.starts, layout.base_links, layout.halves)


@cache
def head_metric() -> Any:
    """The distance of two heads, as a C function for usearch to build with."""
    words = types.CPointer(types.uint64)  # type: ignore[no-untyped-call]
    return cfunc(types.float32(words, words), cache=True)(_heads_apart)


def _heads_apart(left: Any, right: Any) -> Any:
    return _apart(carray(left, 2 * LANES), carray(right, 2 * LANES), 0)


@kernel
def _search(
    query: Vector, vectors: Vector, halves: Halves, starts: Slots, shape: Shape, effort: int
) -> Slots:
    """Give distance * size + slot of each vector found, so that one sort orders them."""
    first = _descend(query, vectors, halves, starts, shape)
    slots = _explore(query, vectors, halves, starts, first, effort, shape[2])
    for place in range(len(slots)):
        if place + 2 < len(slots):
            for word in range(0, WORDS, _LINE):
                prefetch(vectors, slots[place + 2] * WORDS + word)
        slots[place] += distance(query, vectors[slots[place]]) * len(vectors)
    return slots


@kernel
def _link_back(vectors: Vector, halves: Halves, starts: Slots, most: int, out: Halves) -> None:
    # All are found before any is added, since new links would slow the later walks.
    near = np.full((len(vectors), _WAYS_IN + 1), _NONE, np.int32)
    for slot in range(len(vectors)):
        found = _explore(vectors[slot], vectors, halves, starts, slot, near.shape[1], most)
        for place in range(min(len(found), near.shape[1])):
            near[slot, place] = found[place]
    for slot in range(len(vectors)):
        for other in near[slot]:
            if other != _NONE and other != slot:
                _append(out, starts[other], slot, most)


@inner
def _append(halves: Halves, links: int, slot: int, most: int) -> None:
    length = _number(halves, links, most)
    for link in range(1, length + 1):
        if _number(halves, links + 2 * link, slot + 1) == slot:
            return
    if length < most:
        halves[links], end = length + 1, links + 2 * (length + 1)
        halves[end], halves[end + 1] = slot & 0xFFFF, slot >> 16


@inner
def _apart(query: Vector, vectors: Vector, slot: int) -> Any:
    """The distance of two heads."""
    low = load(query, 0) ^ load(vectors, slot * WORDS)
    return count_ones(low) + count_ones(load(query, LANES) ^ load(vectors, slot * WORDS + LANES))


@inner
def _number(halves: Halves, place: int, most: int) -> Any:
    """Read a length or a slot. Bits that rotted unnoticed must not lead outside the file."""
    low = np.uint64(min(place, len(halves) - 2))
    return min(np.int64(halves[low]) | np.int64(halves[low + ONE]) << 16, most)


@inner
def _descend(query: Vector, vectors: Vector, halves: Halves, starts: Slots, shape: Shape) -> int:
    """Go greedily down the upper levels, to a node near the query."""
    slot, top_level, base_links, upper_links = shape
    least = _apart(query, vectors, slot)
    for level in range(top_level, 0, -1):
        left = _NONE
        while left != slot:
            left = slot
            links = starts[slot] + 2 * (1 + base_links + (level - 1) * (1 + upper_links))
            for link in range(1, _number(halves, links, upper_links) + 1):
                other = _number(halves, links + 2 * link, len(vectors) - 1)
                apart = _apart(query, vectors, other)
                if apart < least:
                    slot, least = other, apart
    return slot


@inner
def _explore(
    query: Vector,
    vectors: Vector,
    halves: Halves,
    starts: Slots,
    first: int,
    effort: int,
    base_links: int,
) -> Slots:
    """Follow links, nearest node first, until the `effort` nearest have all been followed.

    Distances are small integers, so the queue is a linked list for each, not a heap.
    """
    seen = np.zeros(len(vectors) // 8 + 1, np.uint8)
    met = np.empty((len(vectors), 3), np.int32)  # slot, distance, and the next in its list
    lists, counts = np.full(HEAD_BITS + 1, _NONE, np.int32), np.zeros(HEAD_BITS + 1, np.int32)
    fresh, chosen = np.empty(_ABREAST * base_links + 1, np.int64), np.empty(_ABREAST, np.int64)
    fresh[0], waiting = first, 1
    seen[first >> 3] = 1 << (first & 7)
    total, within, lowest, bound = 0, 0, HEAD_BITS, HEAD_BITS
    while True:
        for place in range(waiting):
            slot = fresh[place]
            apart = _apart(query, vectors, slot)
            if apart <= bound:
                prefetch(starts, slot)
                met[total, 0], met[total, 1], met[total, 2] = slot, apart, lists[apart]
                lists[apart], lowest = total, min(lowest, apart)
                counts[apart] += 1
                total, within = total + 1, within + 1
        while within - counts[bound] >= effort:
            within, bound = within - counts[bound], bound - 1
        taken = 0
        while taken < _ABREAST and lowest <= bound:
            if lists[lowest] == _NONE:
                lowest += 1
            else:
                chosen[taken] = starts[met[lists[lowest], 0]]
                prefetch(halves, chosen[taken])
                prefetch(halves, chosen[taken] + 32)
                lists[lowest], taken = met[lists[lowest], 2], taken + 1
        if not taken:
            break
        waiting = _follow(vectors, halves, chosen[:taken], base_links, seen, fresh)
    slots, kept = np.empty(within, np.int64), 0
    for place in range(total):
        if met[place, 1] <= bound:
            slots[kept], kept = met[place, 0], kept + 1
    return slots


@inner
def _follow(
    vectors: Vector, halves: Halves, lists: Slots, most: int, seen: NDArray[np.uint8], fresh: Slots
) -> int:
    """Put the unseen slots of some lists of links into `fresh`, and start loading their heads."""
    count = 0
    for links in lists:
        for link in range(1, _number(halves, links, most) + 1):
            slot = _number(halves, links + 2 * link, len(vectors) - 1)
            # No branch, since no predictor could guess it.
            fresh[count] = slot
            count += 1 - ((seen[slot >> 3] >> (slot & 7)) & 1)
            seen[slot >> 3] |= 1 << (slot & 7)
    for place in range(count):
        for word in range(0, 2 * LANES + 1, _LINE):
            prefetch(vectors, fresh[place] * WORDS + word)
    return count
