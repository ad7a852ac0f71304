"""What a follower has delivered, kept in a file so that it resumes where it stopped.

It is saved after the blocks are safe. So a crash repeats a few blocks, which changes nothing.
"""

import fcntl
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import msgspec

from pipeline.core.errors import StoreError, UnavailableError
from storage.files.disk import Disk

MAX_REORG_DEPTH = 512
STORE = "store"  # the name of the sink that writes to the store itself
_VERSION = 1

Spans = list[tuple[int, int]]  # sorted, apart, both ends included


def joined(spans: Iterable[tuple[int, int]]) -> Spans:
    """Sort spans, and make one of those that touch.

    >>> joined([(5, 5), (1, 2), (3, 3)])
    [(1, 3), (5, 5)]
    """
    result: Spans = []
    for first, last in sorted(spans):
        if result and first <= result[-1][1] + 1:
            result[-1] = result[-1][0], max(last, result[-1][1])
        else:
            result.append((first, last))
    return result


def without(spans: Spans, holes: Iterable[tuple[int, int]]) -> Spans:
    """Cut holes out of spans.

    >>> without([(1, 9)], [(3, 4), (9, 20)])
    [(1, 2), (5, 8)]
    """
    for low, high in holes:
        sides = (((a, min(b, low - 1)), (max(a, high + 1), b)) for a, b in spans)
        spans = [(a, b) for pair in sides for a, b in pair if a <= b]
    return spans


def heights_in(spans: Spans, most: int) -> list[int]:
    return list(islice((h for first, last in spans for h in range(first, last + 1)), most))


class FollowProgress(msgspec.Struct, kw_only=True):
    version: int = _VERSION
    done: Spans = []
    set_aside: Spans = []
    hashes: dict[int, str] = {}  # of the highest blocks, and of the latest delivered
    untraced: Spans = []  # delivered, and still owed some traces
    unnamed: dict[str, int] = {}  # tokens still to ask, with the height at which each was met

    @property
    def top(self) -> int:
        """The highest block that was delivered or set aside; -1 if none."""
        return max((spans[-1][1] for spans in (self.done, self.set_aside) if spans), default=-1)

    def undone(self, first: int, last: int) -> Spans:
        return without([(first, last)] if first <= last else [], self.done + self.set_aside)

    def deliver(self, hashes: dict[int, str]) -> None:
        spans = joined((height, height) for height in hashes)
        self.done, self.set_aside = joined(self.done + spans), without(self.set_aside, spans)
        known = self.hashes | hashes
        kept = {*sorted(known)[-MAX_REORG_DEPTH - 1 :], *sorted(hashes)[-8:]}
        self.hashes = {height: known[height] for height in sorted(kept)}

    def owe_again(self, lost: Spans) -> Spans:
        """Set aside those of these heights that were delivered, and give them."""
        kept = without(self.done, lost)
        owed = without(self.done, kept)
        self.done, self.set_aside = kept, joined(self.set_aside + owed)
        return owed

    def forget(self, first: int, last: int) -> None:
        self.done = without(self.done, [(first, last)])
        self.set_aside = without(self.set_aside, [(first, last)])
        self.untraced = without(self.untraced, [(first, last)])
        self.hashes = {h: known for h, known in self.hashes.items() if not first <= h <= last}


class ProgressFile:
    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def of(cls, data_dir: Path, chain_id: int, sink: str = STORE) -> "ProgressFile":
        return cls(data_dir / "follow" / f"{chain_id}-{sink}.json")

    @contextmanager
    def locked(self) -> Iterator[None]:
        with self._errors():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            lock = self.path.with_suffix(".lock").open("w")
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise UnavailableError(
                    f"another follower of this chain is using {self.path}; "
                    "stop it, or give this one another --data-dir"
                ) from None
            yield

    def load(self) -> FollowProgress:
        with self._errors():
            if not self.path.exists():
                return FollowProgress()
            text = self.path.read_bytes()
        try:
            if msgspec.json.decode(text, type=_Versioned).version > _VERSION:
                raise StoreError(f"{self.path} was written by a newer Golem; upgrade")
            return msgspec.json.decode(text, type=FollowProgress)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise StoreError(
                f"{self.path} is damaged ({error}); delete it, and follow with --from"
            ) from error

    def save(self, progress: FollowProgress) -> None:
        Disk().put(self.path, [msgspec.json.encode(progress)])

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StoreError(f"cannot use {self.path}: {error.strerror}") from error


class _Versioned(msgspec.Struct):
    version: int
