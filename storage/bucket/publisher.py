"""Keeping the bucket up to date with a shard that is written here, on a thread of its own.

A commit never waits for the bucket. Each round sends the new files, then one manifest for all
the commits since the last.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, cast

from msgspec.structs import replace

from storage.bucket import takeover
from storage.bucket.away import left_in_bucket, send_away
from storage.bucket.following import ReplicaShard
from storage.bucket.ledger import Ledger, create_next, fenced
from storage.bucket.listing import index_files, rewritten_logs, row_files, store_path
from storage.bucket.manifests import Manifest, contents, newest, shard_prefix
from storage.bucket.objects import Bucket
from storage.bucket.receipts import Sent, read_receipt
from storage.bucket.sweep import sweep
from storage.bucket.views import publish_views
from storage.files.checked import CheckedFile
from storage.files.faults import crash_point
from storage.files.hot import Changes, Hot
from storage.files.manifest import Head, load_head, save
from storage.types.errors import (
    BacklogError,
    BucketDamageError,
    BucketError,
    BucketRefusedError,
    BucketUnavailableError,
    DiskError,
    FencedError,
    IncompatibleStoreError,
    MissingFileError,
    ShardBusyError,
    StorageError,
)
from storage.types.values import Take
from storage.write.manifest_writer import ManifestWriter

HEARTBEAT_SECONDS = takeover.SILENT_SECONDS / 3
SWEEP_SECONDS = 600
_BEHIND_SECONDS = 2 * HEARTBEAT_SECONDS
_BUSY_POLL_SECONDS, _AHEAD_POLL_SECONDS = 0.5, 0.02
_WORKERS = ("assigned", "any")

_log = logging.getLogger(__name__)


class Pace(NamedTuple):
    seconds: float = 5  # between rounds
    unsent_bytes: int = 10**10  # of a shard's commits, beyond which it takes no more rows
    local_bytes: int | None = None  # of a shard's Parquet files that stay on the disk, or all


class Publisher:
    """The `Replica` of a shard's writer. It is made with the shard's lock held."""

    def __init__(self, bucket: Bucket, store: str, pace: Pace, writer: ManifestWriter) -> None:
        self._bucket, self._store, self._pace, self._writer = bucket, store, pace, writer
        self._shard, self._hot = writer.shard, Hot(writer.shard.hot_path)
        self._receipt = read_receipt(self._shard.path)
        self._ledger: Ledger | None = None  # None until the bucket has answered the claim
        self._unsent: Changes = {}  # taken by a round, but not yet in a manifest
        self._heard: Changes = {}  # guarded by the writer's mutex
        self._sweep_at = 0.0
        self._warned = False  # of the present outage
        self._shown: int | None = None  # the catalog's version that the bucket's views have
        self._round = threading.Lock()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="golem-publish", daemon=True)
        self.fenced: FencedError | None = None

    def take(self, take: Take, wait: float | None, on_wait: Callable[[str], None] | None) -> None:
        """Own the shard, and have its newest state in this folder."""
        started, state = time.monotonic(), self._receipt.state
        while not self._ledger:
            try:
                self._claim(take)
            except ShardBusyError as busy:
                if wait is not None and time.monotonic() - started >= wait:
                    raise
                if on_wait:
                    on_wait(str(busy))
                on_wait = None
                time.sleep(_BUSY_POLL_SECONDS)
            except (BucketUnavailableError, BucketRefusedError) as error:
                # Workers hand shards round, so one that was let go has likely moved on.
                if self._receipt.state == "lost" or (state == "released" and take in _WORKERS):
                    raise
                self._failed(error, state="held")
                break
        self._writer.listeners.append(lambda changes: self._heard.update(changes))
        self._shard.pin()

    def _claim(self, take: Take | None) -> None:
        """Try once. With None the writer is at work already, and only its own copy will do."""
        bucket, number = self._bucket, self._shard.number
        last = newest(bucket, number, self._store)
        ours = last is not None and last.claim in self._receipt.claims
        if take is None and not ours:
            raise fenced(bucket, number)
        if last and take and not ours:
            takeover.require_free(bucket, number, last, take)
        with self._hot.read() as entries:
            own, theirs = load_head(entries), last.head if last else None
        epoch = 1 + max(own.epoch, theirs.epoch if theirs else 0)
        stale = theirs and not (
            ours and own.epoch == theirs.epoch and own.version >= theirs.version
        )
        if stale:
            self._require_nothing_lost(own, take)
        claim = takeover.new_claim(
            self._store, last, replace(theirs, epoch=epoch) if theirs and stale else None
        )
        bucket.require_create_if_absent(shard_prefix(number))
        state = "held" if ours and not stale else "lost"
        own_last = [last.claim] if last and ours else []
        self._note(claims=(*self._receipt.claims[-2:], *own_last, claim.claim), state=state)
        if not create_next(bucket, number, claim):
            return
        crash_point("bucket.claimed")
        if not theirs and take:
            with self._hot.write() as entries:
                save(entries, replace(own, epoch=epoch), None)
        self._go_on_from(claim, restore=bool(stale))
        self._note(state="held", sent=Sent.of(theirs, self._receipt.sent.time), problem=None)

    def _require_nothing_lost(self, own: Head, take: Take | None) -> None:
        if take is None:
            raise fenced(self._bucket, self._shard.number)
        if own.next_frame <= self._receipt.sent.next_frame:
            return
        what = (
            f"{self._shard.path} has {own.next_seq - self._receipt.sent.next_seq:,} transactions "
            f"that may never have reached {self._bucket.url}, where another host has written since"
        )
        if take not in _WORKERS or not self._receipt.claims:
            raise IncompatibleStoreError(
                f"{what}. Nothing was changed. Go on in an empty data directory, and ingest them "
                "again; without the bucket's setting, this one can still be read."
            )
        _log.warning("%s. They are dropped here; the topic gives its own again.", what)

    def _go_on_from(self, claim: Manifest, *, restore: bool) -> None:
        shard = self._shard
        try:
            published, files = contents(self._bucket, claim)
        except BucketDamageError as error:
            if restore:
                raise
            _log.warning("%s/%s is damaged, so the shard is sent anew.", error.url, error.name)
            claim, published, files = replace(claim, tables=(), recent={}), {}, {}
        ledger = Ledger(self._bucket, shard.number, claim, files)
        if restore:
            root, disk = shard.cold.parent, self._writer.disk
            if self._pace.local_bytes is not None:
                files = left_in_bucket(disk, root, files)
            takeover.restore(self._bucket, root, self._hot, disk, published, files)
        else:
            with self._hot.read() as entries:
                self._unsent = takeover.changes_between(published, dict(entries.contents()))
                ledger.doubted.update(rewritten_logs(shard.snapshot_of(entries), files))
        self._ledger = ledger

    def start(self) -> None:
        self._thread.start()

    def _run(self) -> None:
        while not self.fenced and not self._stop.wait(self._pace.seconds):
            with suppress(Exception):  # it has been noted, and the next round tries again
                self.flush()

    def flush(self, *, release: bool = False) -> None:
        """Publish every commit so far, or raise why not."""
        with self._round:
            if self.fenced:
                raise self.fenced
            try:
                while not self._ledger:
                    self._claim(None)
                self._publish(self._ledger, release)
            except FencedError as error:
                self.fenced = error
                self._failed(error, state="lost")
                raise
            except Exception as error:
                if isinstance(error, BucketDamageError):  # of a table, which a new claim replaces
                    self._ledger = None
                self._failed(error)
                raise
            self._follow_catalog(self._ledger)

    def _follow_catalog(self, ledger: Ledger) -> None:
        """Do what is due when other files are published. It can wait for a later round."""
        head, writer = ledger.manifest.head, self._writer
        if head and head.catalog_version != self._shown:
            with suppress(StorageError):
                if self._pace.local_bytes is not None:
                    send_away(writer.disk, self._shard, ledger.files, self._pace.local_bytes)
                shards = cast(Sequence[ReplicaShard], writer.everyone)
                publish_views(self._bucket, shards, writer.definitions)
                self._shown = head.catalog_version

    def _publish(self, ledger: Ledger, release: bool) -> None:
        ledger.settle()
        if time.monotonic() >= self._sweep_at and ledger.manifest.head:
            ledger.doubted |= sweep(ledger)
            self._sweep_at = time.monotonic() + SWEEP_SECONDS
        while True:
            # First, or it could be ahead of the rows.
            files = index_files(self._shard, ledger, last=release)
            with self._writer.mutex:
                now, snapshot = time.time(), self._shard.snapshot()
                self._unsent, self._heard = self._unsent | self._heard, {}
            due = release or abs(now - ledger.manifest.time) >= HEARTBEAT_SECONDS
            news = self._unsent or ledger.doubted or any(files.values())
            if not (due or news or self._receipt.problem):
                return
            try:
                files |= row_files(snapshot, ledger)
                ledger.append(self._unsent, files, "" if release else takeover.holder_name())
                break
            except MissingFileError:  # unless a merge has just replaced it
                if self._shard.head().catalog_version == snapshot.head.catalog_version:
                    raise
        self._unsent = {}
        if self._warned:
            self._warned = False
            _log.warning("%s has caught up with shard %d.", self._bucket.url, self._shard.number)
        state = "released" if release else "held"
        self._note(state=state, sent=Sent.of(snapshot.head, now), problem=None)

    def _note(self, **changed: Any) -> None:
        self._receipt = replace(self._receipt, **changed)
        if not self._writer.closed:  # an upload may outlive a close that was interrupted
            self._receipt.save(self._shard.path, self._writer.disk)

    def _failed(self, error: Exception, **changed: Any) -> None:
        if not (self._warned or self.fenced):
            self._warned = True
            _log.warning("Shard %d is kept on this disk for now. %s", self._shard.number, error)
        with suppress(DiskError):
            self._note(problem=str(error), **changed)

    def send_ahead(self, files: Iterable[CheckedFile]) -> None:
        """Upload files that a commit is about to list, for as long as the rounds keep up.

        Otherwise readers gain nothing, and warm logs would pile up and be uploaded too.
        """
        named = {store_path(self._shard, file.path): file for file in files}
        while (ledger := self._ledger) and not self._receipt.problem:
            if time.time() - self._receipt.sent.time > _BEHIND_SECONDS or ledger.ahead.send(named):
                return
            time.sleep(_AHEAD_POLL_SECONDS)

    def make_room(self) -> None:
        """Past the bound on unsent commits, wait for the bucket, or raise why it takes none."""
        unsent = self._shard.head().logged_bytes - self._receipt.sent.logged_bytes
        if unsent >= self._pace.unsent_bytes:
            try:
                self.flush()
            except BucketError as error:
                raise BacklogError(
                    f"Shard {self._shard.number} takes no more rows until the bucket has its last "
                    f"{unsent / 1e6:,.1f} MB, or store.unsent_mb is raised. Nothing is lost. "
                    f"{error}"
                ) from None

    def close(self) -> None:
        """Send the rest and let go. What the bucket does not take waits for the next writer."""
        self._stop.set()
        try:
            if self._thread.ident:  # or the writer failed to open, and its copy is in doubt
                self._thread.join()
                with suppress(BucketError):
                    self.flush(release=True)
        finally:
            self._shard.unpin()
