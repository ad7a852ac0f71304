"""A shard's hot entries as sorted, immutable objects, of which a reader fetches only some blocks.

A table is a checked file. Its body is blocks of entries, each a Zstd of MessagePack, and its tail
lists each block's first key and place. A value of None deletes the key from older tables.
"""

import heapq
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import groupby, islice
from operator import itemgetter

import msgspec
import pyarrow as pa

from storage.files.checked import CheckedFile, Checksum, pack_checked
from storage.files.disk import Chunk
from storage.files.hot import Changes

Item = tuple[bytes, bytes | None]

_BLOCK_BYTES = 64 * 2**10
_KEPT_BLOCKS = 16
_key = itemgetter(0)


class _Block(msgspec.Struct, frozen=True, array_like=True):
    first_key: bytes
    start: int
    stop: int
    unpacked_bytes: int


def _in_blocks(items: Iterable[Item]) -> Iterator[list[Item]]:
    block, size = [], 0
    for key, value in items:
        block.append((key, value))
        size += len(key) + len(value or b"")
        if size >= _BLOCK_BYTES:
            yield block
            block, size = [], 0
    if block:
        yield block


def pack_table(items: Iterable[Item]) -> tuple[bytes, Checksum]:
    """The items must be in the order of their keys."""
    blocks: list[_Block] = []
    chunks: list[Chunk] = []

    def body() -> Iterator[Chunk]:
        for block in _in_blocks(items):
            plain, start = msgspec.msgpack.encode(block), blocks[-1].stop if blocks else 0
            yield (packed := pa.compress(plain, "zstd", asbytes=True))
            blocks.append(_Block(block[0][0], start, start + len(packed), len(plain)))

    checksum = pack_checked(chunks.extend, body(), lambda: msgspec.msgpack.encode(blocks))
    return b"".join(chunks), checksum


class Table:
    def __init__(self, file: CheckedFile) -> None:
        self._file = file
        self._block = lru_cache(_KEPT_BLOCKS)(self._read_block)

    @cached_property
    def _blocks(self) -> list[_Block]:
        return msgspec.msgpack.decode(self._file.own_tail, type=list[_Block])

    def _read_block(self, number: int) -> list[Item]:
        block = self._blocks[number]
        packed = self._file.read(block.start, block.stop)
        plain = pa.decompress(packed, block.unpacked_bytes, codec="zstd", asbytes=True)
        return msgspec.msgpack.decode(plain, type=list[Item])

    def _block_of(self, key: bytes) -> int:
        return bisect_right(self._blocks, key, key=lambda block: block.first_key) - 1

    def items(self, start: bytes = b"") -> Iterator[Item]:
        """Yield the items from a key on."""
        for number in range(max(self._block_of(start), 0), len(self._blocks)):
            yield from _from(self._block(number), start)

    def backwards(self, stop: bytes) -> Iterator[Item]:
        """Yield the items before a key, the last first."""
        for number in range(self._block_of(stop), -1, -1):
            yield from _before(self._block(number), stop)


class Recent:
    """Changes in memory, read like a table."""

    def __init__(self, changes: Changes) -> None:
        self._items = sorted(changes.items())

    def items(self, start: bytes = b"") -> Iterator[Item]:
        return _from(self._items, start)

    def backwards(self, stop: bytes) -> Iterator[Item]:
        return _before(self._items, stop)


def _from(items: Sequence[Item], start: bytes) -> Iterator[Item]:
    return islice(items, bisect_left(items, start, key=_key), None)


def _before(items: Sequence[Item], stop: bytes) -> Iterator[Item]:
    return reversed(items[: bisect_left(items, stop, key=_key)])


def merged(layers: Iterable[Iterable[Item]], *, backwards: bool = False) -> Iterator[Item]:
    """Give each key once, with its value in the newest layer. The oldest layer comes first.

    >>> list(merged([[(b"a", b"1"), (b"b", b"1")], [(b"b", None), (b"c", b"2")]]))
    [(b'a', b'1'), (b'b', None), (b'c', b'2')]
    """
    for _, rivals in groupby(heapq.merge(*layers, key=_key, reverse=backwards), _key):
        yield list(rivals)[-1]
