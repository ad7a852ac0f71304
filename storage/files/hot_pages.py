"""A quick look at the header of every page in LMDB's trees, since LMDB aborts on a wrong one.

Page:  number u64 | pad u16 | flags u16 | end of the offsets u16 | start of the nodes u16 | offsets
Node of a branch:  its child's number, u48
"""

import mmap
import struct
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from storage.types.errors import DamageError

PAGE, HEADER = mmap.PAGESIZE, 16
BRANCH, LEAF = 1, 2
# The depth and the root of the tree of free pages, then of the entries; the commit's number.
_META = struct.Struct("<46xH32xQ6xH32xQ8xQ")
_WORD_BITS = np.array([0, 16, 32])


def check_headers(path: Path, commit: int) -> None:
    """Hold a transaction on `commit` meanwhile, so that writers leave its pages alone."""
    pages = np.memmap(path, "<u2", "r", shape=(path.stat().st_size // PAGE, PAGE // 2))
    *trees, found = _META.unpack_from(pages[commit % 2].tobytes())
    if found != commit or _META.unpack_from(pages[commit % 2].tobytes()) != (*trees, found):
        return  # later commits have taken its place
    for depth, root in (trees[:2], trees[2:]):
        level = np.array([min(root, len(pages))])
        for height in reversed(range(depth)):
            if not _is_sound(pages, level, BRANCH if height else LEAF):
                raise DamageError(path, "LMDB's pages are unsound (one has a wrong header)")
            if height:
                level = np.concatenate([_children(pages[number]) for number in level])


def _is_sound(pages: NDArray[np.uint16], level: NDArray[np.int64], kind: int) -> bool:
    if len(level) > len(pages) or level.max() >= len(pages):
        return False
    headers = pages[level, : HEADER // 2].astype(np.int64)
    numbers, (flags, end, start) = (headers[:, :3] << _WORD_BITS).sum(axis=1), headers[:, 5:].T
    in_order = (end >= HEADER + 2) & (end <= start) & (start <= PAGE)
    return bool(((numbers == level) & (flags == kind) & in_order).all())


def _children(page: NDArray[np.uint16]) -> NDArray[np.int64]:
    nodes = page[HEADER // 2 : page[6] // 2] // 2
    words = page.take(nodes[:, None] + np.arange(3), mode="clip").astype(np.int64)
    return np.asarray((words << _WORD_BITS).sum(axis=1))
