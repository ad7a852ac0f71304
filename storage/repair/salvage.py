"""Reading a damaged LMDB file without LMDB, and putting a new one in its place.

Each entry has its own checksum, so whatever passes it was truly written. LMDB copies a page to
change it, so the file also holds earlier copies; only the tree tells which are current.

Node:  size of the value, or a child's page u32 | flags u16 | size of the key u16 | key | value
"""

import struct
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from zlib_ng.zlib_ng import crc32

from storage.files.disk import UNFINISHED, writing
from storage.files.hot import COMMIT, Hot, check_pages
from storage.files.hot_pages import BRANCH, HEADER, LEAF, PAGE
from storage.files.source import map_file
from storage.read.export import Manifest
from storage.repair.findings import Workshop
from storage.types.errors import DamageError

_OVERFLOWS = 1
_META = struct.Struct("<16xI100xQQ8xQ")  # magic, count of entries, root page, commit number
_MAGIC = 0xBEEFC0DE
_NODE = struct.Struct("<IHH")


@dataclass
class Salvage:
    entries: dict[bytes, bytes]  # those of the last commit that can be read
    problem: str | None = None  # None if the file is sound
    whole: bool = True  # whether they are known to be all
    copies: dict[bytes, set[bytes]] = field(default_factory=dict)  # of any age


def salvage(path: Path) -> Salvage:
    try:
        check_pages(path)
        with Hot(path).read() as entries:
            return Salvage(dict(entries.contents()))
    except DamageError as error:
        problem = error.problem
    if not path.exists() or path.stat().st_size < 2 * PAGE:
        return Salvage({}, problem, whole=False)
    data = memoryview(map_file(path, 0)).cast("B")
    copies = defaultdict(set)
    for page in range(2, len(data) // PAGE):
        for key, value in _entries_of(data, page):
            copies[key].add(value)
    last = max(map(int.from_bytes, copies.pop(COMMIT, ())), default=0)
    metas = [_META.unpack_from(data, page * PAGE) for page in (0, 1)]
    for magic, count, root, commit in sorted(metas, key=lambda meta: -meta[3]):
        found = dict(_tree(data, root))
        if magic == _MAGIC and commit >= last:
            whole = len(found) == count and int.from_bytes(found.get(COMMIT, b"")) == commit
            found.pop(COMMIT, None)
            if found:
                return Salvage(found, problem, whole, copies)
    return Salvage({}, problem, False, copies)


def _nodes(data: memoryview, page: int, kind: int) -> Iterator[tuple[int, int, int, int]]:
    """Yield each node's three numbers, and where its key starts."""
    start = page * PAGE
    if start + PAGE <= len(data):
        flags, end = struct.unpack_from("<HH", data, start + 10)
        if flags & kind and HEADER <= end <= PAGE:
            for at in struct.unpack_from(f"<{(end - HEADER) // 2}H", data, start + HEADER):
                if at + _NODE.size <= PAGE:
                    yield *_NODE.unpack_from(data, start + at), start + at + _NODE.size


def _entries_of(data: memoryview, page: int) -> Iterator[tuple[bytes, bytes]]:
    for size, flags, key_size, start in _nodes(data, page, LEAF):
        key, at = data[start : start + key_size], start + key_size
        if flags & _OVERFLOWS:
            at = int.from_bytes(data[at : at + 8], "little") * PAGE + HEADER
        if key_size and size >= 4 and at + size <= len(data):
            value = data[at + 4 : at + size]
            if crc32(value, crc32(key)) == int.from_bytes(data[at : at + 4], "little"):
                yield bytes(key), bytes(value)


def _tree(data: memoryview, root: int) -> Iterator[tuple[bytes, bytes]]:
    waiting, seen = [root], set()
    while waiting:
        if (page := waiting.pop()) not in seen:
            seen.add(page)
            yield from _entries_of(data, page)
            waiting += [low | high << 32 for low, high, _, _ in _nodes(data, page, BRANCH)]


def replace_hot(shop: Workshop, path: Path, entries: dict[bytes, bytes]) -> None:
    """The lock file goes too: it tells of the old file, which a reader may still have open."""
    new = path.with_name(path.name + UNFINISHED)
    shop.disk.make_folder(path.parent)
    shop.disk.remove(new)
    shop.disk.remove(Path(f"{new}-lock"))
    Manifest(entries).restore(new)
    shop.set_aside(path, copy=True)
    with writing(path):
        shop.disk.rename(Path(f"{new}-lock"), Path(f"{path}-lock"))
        shop.disk.rename(new, path)
        shop.disk.sync(path.parent)
