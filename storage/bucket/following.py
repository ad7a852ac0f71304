"""A data directory as a replica: each shard is read from its own copy, or from the bucket.

The own copy counts while this process writes it, or while the bucket holds nothing newer.
A reader fails rather than answer from a manifest that it could not confirm lately. A process that
writes goes on with the last one that it knows, since its own shards must not wait for the bucket.
"""

import logging
import math
import threading
import time
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from storage.bucket.away import FileOrNote
from storage.bucket.cache import Cache
from storage.bucket.manifests import Manifest, Piece, newest, published_layout
from storage.bucket.objects import Bucket, MissingObjectError
from storage.bucket.remote import PublishedEntries, PublishedShard, RemoteFile
from storage.files.hot import Entries, Hot
from storage.files.manifest import Head, load_head
from storage.files.source import Checksum, MappedFile, Source
from storage.read.layout import AWAY, StoreLayout
from storage.read.shard import Shard, Snapshot
from storage.types.errors import BucketError, DamageError, StorageError

CACHE_BYTES = 10**9
_ASK_AFTER_SECONDS = 2  # in the background
_TRUSTED_SECONDS = 10
_WRITERS_WAIT_SECONDS = 2
_log = logging.getLogger(__name__)


class Following:
    """Opens a store's shards. Pickled, it gives another process the same view of them."""

    def __init__(
        self,
        bucket: Bucket,
        cache_bytes: int = CACHE_BYTES,
        pins: Counter[int] | None = None,
        known: dict[int, tuple[Manifest | None, float]] | None = None,
    ) -> None:
        self.bucket, self._cache_bytes = bucket, cache_bytes
        self.pins = pins or Counter()
        self._known = known or {}
        self.watches: list[_Watch] = []
        self.warned = False

    def __reduce__(self) -> tuple[Any, ...]:
        known = {each.number: (each.manifest, each.confirmed_at) for each in self.watches}
        return Following, (self.bucket, self._cache_bytes, self.pins, known)

    def __call__(self, root: Path, layout: StoreLayout) -> list[Shard]:
        cache, known, self._known = Cache(root / "cache", self._cache_bytes), self._known, {}
        self.watches = [
            _Watch(self, layout.id, number, *known.get(number, (None, -math.inf)))
            for number in range(layout.shards)
        ]
        return [ReplicaShard(root, self, watch, cache) for watch in self.watches]

    def pinned(self, shards: int) -> "Following":
        return Following(self.bucket, self._cache_bytes, Counter(range(shards)))

    @property
    def writes(self) -> bool:
        return self.pins.total() > 0


class _Watch:
    """The newest manifest of one shard. The bucket is asked only while someone reads."""

    def __init__(
        self, following: Following, store: str, number: int, known: Manifest | None, at: float
    ) -> None:
        self._following, self._store, self.number = following, store, number
        self.manifest, self.confirmed_at = known, at
        self.failure: StorageError | None = None
        self._asked_at, self._answered_at = at, at
        self._asking: threading.Thread | None = None
        self._lock = threading.Lock()

    def _start(self, after_seconds: float) -> threading.Thread | None:
        with self._lock:
            if not self._asking and time.monotonic() - self._asked_at >= after_seconds:
                self._asked_at = time.monotonic()
                self._asking = threading.Thread(target=self._ask, name="golem-watch", daemon=True)
                self._asking.start()
            return self._asking

    def _ask(self) -> None:
        try:
            found = newest(self._following.bucket, self.number, self._store, self.manifest)
            if not found and (self.manifest or self.confirmed_at == -math.inf):
                published_layout(self._following.bucket)  # a failing server may list nothing
            self.manifest = found
            self.confirmed_at, self.failure = self._asked_at, None
            self._following.warned = False
        except StorageError as error:
            self.failure = error
        finally:
            with self._lock:
                self._asking, self._answered_at = None, time.monotonic()

    def refresh(self) -> None:
        """Learn all that was published before this call."""
        called = time.monotonic()
        while self.confirmed_at < called:
            if asking := self._start(0):
                asking.join()
            if self.failure:
                raise self.failure

    def confirm(self) -> bool:
        """Tell whether the manifest was the newest lately, waiting for the bucket if need be."""
        following, asking = self._following, self._start(_ASK_AFTER_SECONDS)
        now = time.monotonic()
        if now - self.confirmed_at < _TRUSTED_SECONDS:
            return True
        if asking and not (self.failure and now - self._answered_at < _TRUSTED_SECONDS):
            if following.writes:
                asking.join(max(self._asked_at + _WRITERS_WAIT_SECONDS - now, 0))
            else:
                for other in following.watches:  # a reader wants them all, so ask at once
                    other._start(_ASK_AFTER_SECONDS)
                asking.join()
        return not self.failure and (not following.writes or self.confirmed_at >= self._asked_at)


class ReplicaShard(Shard):
    def __init__(self, root: Path, following: Following, watch: _Watch, cache: Cache) -> None:
        super().__init__(root, watch.number, self._open_file)
        self._following, self._watch, self._cache = following, watch, cache
        self._away = root / AWAY
        self._compared: tuple[Manifest | None, bool] = None, False
        url = following.bucket.url
        self.published = PublishedShard(url, self.number, cache, self._fetch, self._manifest)

    def pin(self) -> None:
        self._following.pins[self.number] += 1

    def unpin(self) -> None:
        self._following.pins[self.number] -= 1

    def refresh(self) -> Manifest | None:
        """Ask the bucket now, and give the newest manifest."""
        self._watch.refresh()
        return self._watch.manifest

    def _manifest(self, anew: bool) -> Manifest:
        if anew:
            self._watch.refresh()
        elif not self._watch.confirm() and not self._following.writes and self._watch.failure:
            raise self._watch.failure
        if (manifest := self._watch.manifest) is None:
            raise DamageError(self.published.path, "its manifests have gone")
        return manifest

    def _fetch(self, name: str, start: int, stop: int) -> memoryview:
        watch = self._watch
        if watch.failure and self._following.writes:
            raise watch.failure
        try:
            return self._following.bucket.read(name, start, stop)
        except BucketError as error:
            if not isinstance(error, MissingObjectError):
                watch.failure = error
            raise

    def _own_head(self) -> Head:
        with suppress(DamageError), self.own_hot.read() as entries:
            return load_head(entries)
        return Head(encoder_version=0)

    @property
    def followed(self) -> bool:
        following, watch = self._following, self._watch
        if following.pins[self.number] > 0:
            return False
        confirmed = watch.confirm()
        manifest, (compared, behind) = watch.manifest, self._compared
        if behind or manifest is not compared:  # an own copy only moves on
            own, theirs = self._own_head(), manifest.head if manifest else None
            behind = bool(theirs and (theirs.epoch, theirs.version) > (own.epoch, own.version))
            self._compared = manifest, behind
        if not confirmed and not following.writes and (failure := watch.failure):
            never_written = self._own_head().version <= 1
            if behind or (never_written and watch.confirmed_at < 0):
                raise failure
            if not following.warned:
                following.warned = True
                _log.warning("%s Reading the copy on this disk, which may be behind.", failure)
        return behind

    @property
    def elsewhere(self) -> str | None:
        return self._following.bucket.url if self.followed or self._away.exists() else None

    @property
    def hot(self) -> Hot:
        return self.published.hot if self.followed else self.own_hot

    def snapshot_of(self, entries: Entries) -> Snapshot:
        if isinstance(entries, PublishedEntries):
            return self.published.snapshot_of(entries)
        return super().snapshot_of(entries)

    def snapshot(self) -> Snapshot:
        if not self.followed:
            return super().snapshot()
        super().release()
        return self.published.snapshot()

    def release(self) -> None:
        super().release()
        self.published.release()

    def index_file(self, name: str) -> Path:
        return self.published.index_file(name) if self.followed else super().index_file(name)

    def _open_file(self, path: Path, size: int, checksum: Checksum | None) -> Source:
        if checksum and path.suffix == ".parquet":
            return FileOrNote(path, checksum, partial(self._open_object, path))
        return MappedFile(path, size)

    def _open_object(self, path: Path, piece: Piece) -> Source:
        return RemoteFile(self._cache, self._following.bucket.read, path, lambda _: (piece,))
