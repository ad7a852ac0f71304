"""The journal in a bucket: one object an entry, created only if absent, so all hosts agree.

The data directory holds a copy, which is what everything reads. Every 16th object repeats the 15
entries before it, and every 256th the 255, so a new copy takes few requests.
"""

import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import msgspec

from storage.bucket.manifests import published_layout, read_sealed, require_same_store, seal
from storage.bucket.objects import Bucket, MissingObjectError
from storage.files.hot import Hot
from storage.files.journal import Journal
from storage.types.entries import GapEntry
from storage.types.errors import BucketDamageError, IncompatibleStoreError, StorageError
from storage.types.values import Gap

POLL_SECONDS = 2
_PATIENCE_SECONDS = 3
_STRIDES = (256, 16, 1)
_AT_ONCE = 8
_FOLDER = "journal"
_SHARED = "shared"  # saves the number up to which the copy is known to equal the bucket

_log = logging.getLogger(__name__)


class _Run(msgspec.Struct, frozen=True, array_like=True):
    store: str
    first: int
    entries: list[bytes]


def _name(number: int) -> str:
    return f"{_FOLDER}/{number:012}.entry"


class SharedJournal(Journal):
    """Appending needs the bucket. Reading goes on from the copy while the bucket is away."""

    def __init__(
        self,
        open_file: Callable[[bool], Hot | None],
        bucket: Bucket,
        store: Callable[[], str | None],
    ) -> None:
        super().__init__(self._refreshed)
        self._store = store  # gives its id
        self._copy = Journal(open_file)
        self._open_file, self._bucket = open_file, bucket
        self._thread = threading.Thread()
        self._starting = threading.Lock()
        self._asked_at = self._heard_at = self._read_at = -math.inf
        self._is_failing = self._is_joined = self._has_gaps = False

    def _refreshed(self, create: bool) -> Hot | None:
        """One who reads all the time, as a writer does, never waits for the bucket."""
        hot = self._open_file(create)
        if hot and not create and threading.current_thread() is not self._thread:
            now = time.monotonic()
            if now - self._asked_at >= POLL_SECONDS:
                self._poll(wait=now - self._read_at >= POLL_SECONDS)
            self._read_at = time.monotonic()
        return hot

    def _poll(self, *, wait: bool) -> None:
        with self._starting:
            if not self._thread.is_alive():
                self._heard_at = time.monotonic()
                self._thread = threading.Thread(target=self._run, name="golem-journal", daemon=True)
                self._thread.start()
        while wait and self._thread.is_alive() and not self._is_failing:
            self._thread.join(0.1)
            if time.monotonic() - self._heard_at > _PATIENCE_SECONDS:
                self._fail(f"{self._bucket.url} is slow to answer.")

    def _run(self) -> None:
        try:
            self._pull()
            if self._has_gaps:
                self._share_gaps()
            self._is_failing = False
        except StorageError as error:
            self._fail(str(error))
        self._asked_at = time.monotonic()

    def _fail(self, cause: str) -> None:
        if not self._is_failing:
            _log.warning("Labels, mutes and watches from other hosts may be missing. %s", cause)
        self._is_failing = True

    def reach(self, number: int) -> None:
        if number > self._copy.last():
            self._pull()

    def _shared(self) -> int:
        return int.from_bytes(self._copy.saved(_SHARED) or b"")

    def _fetch(self, number: int) -> dict[int, bytes]:
        try:
            run = read_sealed(self._bucket, _name(number), _Run)
        except MissingObjectError:
            return {}
        finally:
            self._heard_at = time.monotonic()
        require_same_store(self._bucket, run.store, self._store())
        if run.first + len(run.entries) - 1 != number:
            raise BucketDamageError(self._bucket.url, _name(number), "it holds another entry")
        return dict(enumerate(run.entries, run.first))

    def _keep(self, packed: dict[int, bytes]) -> int:
        if unlike := self._copy.copy_in(packed):
            raise IncompatibleStoreError(
                f"Entry {unlike} of this data directory's journal was given without the bucket, "
                f"and {self._bucket.url} has another. Go on in an empty data directory, and give "
                "that entry and the later ones again."
            )
        self._copy.save(_SHARED, max(packed).to_bytes(8))
        return max(packed)

    def _pull(self) -> int:
        """Copy what is new, and give the bucket's last number."""
        last = self._shared()
        if found := self._fetch(last + 1):
            last = self._keep(found)
            for stride in _STRIDES:
                while found := self._fetch(last - last % stride + stride):
                    last = self._keep(found)
        return last

    def _sealed(self, number: int, packed: bytes) -> bytes:
        first = number + 1 - next(stride for stride in _STRIDES if number % stride == 0)
        entries = [*self._copy.packed(range(first, number)), packed]
        return seal(_Run(self._store() or "", first, entries))

    def _create(self, number: int, packed: bytes) -> bool:
        return self._bucket.create(_name(number), self._sealed(number, packed))

    def _send(self, number: int) -> None:
        if not self._create(number, *self._copy.packed([number])):
            self._keep(self._fetch(number))  # which refuses a different one

    def _add(self, packed: bytes) -> int:
        self._open_file(True)
        self._is_joined = self._is_joined or self._is_published()
        if not self._is_joined:
            return self._copy._add(packed)  # it moves in with the store
        while True:
            number = self._pull() + 1
            if number <= self._copy.last():  # given while the bucket was not set
                self._send(number)
            elif self._create(number, packed):
                return self._keep({number: packed})

    def _is_published(self) -> bool:
        if layout := published_layout(self._bucket):
            require_same_store(self._bucket, layout.id, self._store())
        return layout is not None

    def send_unshared(self) -> None:
        """Send the entries and the gaps that were given while the bucket was not set."""
        while (number := self._pull() + 1) <= self._copy.last():
            self._send(number)
        self._share_gaps()

    def move_in(self) -> None:
        """Send every entry to a bucket that no other host uses yet."""
        with ThreadPoolExecutor(_AT_ONCE, "golem-journal") as pool:
            list(pool.map(self._send, range(1, self._copy.last() + 1)))

    def record_gap(self, gap: Gap) -> None:
        self._copy.record_gap(gap)
        self._has_gaps = True
        self._poll(wait=True)

    def _share_gaps(self) -> None:
        self._has_gaps = False
        try:
            told = {entry.gap for entry in self._copy.every(GapEntry)}
            for gap in self._copy.recorded_gaps():
                if gap not in told:
                    self.append(GapEntry(gap))
        except StorageError:
            self._has_gaps = True
            raise

    def spare_copies(self) -> dict[int, bytes]:
        """Give the bucket's entries, up to any damage, without reading the copy."""
        found: dict[int, bytes] = {}
        for stride in _STRIDES:
            with suppress(BucketDamageError):
                while run := self._fetch(len(found) - len(found) % stride + stride):
                    found |= run
        return found

    def damage(self) -> dict[int, BucketDamageError]:
        """Read every object, and hold it against the copy."""
        with suppress(BucketDamageError, IncompatibleStoreError):
            self._pull()
        if not self._is_published():
            return {}
        stems = (name[len(_FOLDER) + 1 :].partition(".")[0] for name in self._bucket.sizes(_FOLDER))
        listed = (int(stem) for stem in stems if stem.isdecimal())
        numbers = range(1, max([self._shared(), *listed]) + 1)
        with ThreadPoolExecutor(_AT_ONCE, "golem-journal") as pool:
            found = zip(numbers, pool.map(self._check, numbers), strict=True)
            return {number: error for number, error in found if error}

    def _check(self, number: int) -> BucketDamageError | None:
        try:
            run = self._fetch(number)
        except BucketDamageError as error:
            return error
        if run and (number > self._copy.last() or self._copy.packed(run) == list(run.values())):
            return None
        problem = "it differs from this data directory's entry" if run else "it is missing"
        return BucketDamageError(self._bucket.url, _name(number), problem)

    def mend(self) -> list[BucketDamageError]:
        """Write again the damaged objects that the copy is known to have had whole."""
        mended = {n: error for n, error in self.damage().items() if n <= self._shared()}
        for number in mended:
            self._bucket.put(_name(number), self._sealed(number, *self._copy.packed([number])))
        return list(mended.values())
