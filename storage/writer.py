"""The one writer of a shard."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Self

import numpy as np
import pyarrow as pa

from storage import commit, policy, prune
from storage.admission import Admission, admit, basis_of
from storage.alerts import AlertBook, read_outbox
from storage.batch import RECORD_SCHEMA, Batch, Indices
from storage.checked import write_checked
from storage.checkpoints import encode_checkpoint
from storage.disk import Chunk, writing
from storage.errors import DiskError, StorageError
from storage.faults import crash_point
from storage.keys import Keys, Pairs
from storage.ledger import Edit, Ledger
from storage.manifest import Blob, Head
from storage.orphans import Orphans
from storage.ranges import Ranges
from storage.schema import numbers
from storage.shard import Snapshot
from storage.sql.stock import publish_views
from storage.twins import NO_CLAIMS, claims_against, claims_of, make_claims, update_claims
from storage.upkeep import GRACE_SECONDS, Fingerprinter, Upkeep
from storage.values import Alert, Committed
from storage.warm import encode_frame

if TYPE_CHECKING:
    from storage.store import Store

_SMALLEST_WINDOW = 64


class ShardWriter:
    """Get one from `Store.writer`. `maintain` and the outbox may be used from other threads."""

    def __init__(
        self,
        store: "Store",
        shard: int,
        *,
        wait: float | None,
        on_wait: Callable[[str], None] | None,
        warm_seconds: float,
    ) -> None:
        self.shard = shard
        self._store = store
        self._everyone = store.open_shards()
        self._files = self._everyone[shard]
        self._warm_seconds = warm_seconds
        self._window: int | None = None
        self._orphans: tuple[Blob | None, Orphans] | None = None
        self._tidying = threading.RLock()
        self._ledger = Ledger(self._files, store.disk, wait, on_wait)
        self._upkeep = Upkeep(self._ledger, self._publish)
        try:
            self._recover()
        except BaseException:
            self._ledger.close()
            raise

    def _recover(self) -> None:
        self._ledger.recover()
        # A full disk must not stop the sweep that makes room, nor a prune after it.
        with suppress(DiskError):
            self._publish()
        self._ledger.sweep()
        snapshot = self._files.snapshot()
        if self._store.spread > 1 and snapshot.head.segments:
            frame = snapshot.frames(snapshot.head.segments[-1])[-1]
            first, last = frame.header.seqs
            rows = snapshot.fetch(np.arange(first, last + 1), ["chain_id", "hash"])
            self._claim_late(rows, None, frame.header.stamp, {})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Wait for the step of upkeep in progress, then release the shard."""
        with self._tidying:
            try:
                self._upkeep.delete_retired(0)
            finally:
                self._ledger.close()
                self._files.release()

    @property
    def next_seq(self) -> int:
        return self._files.head().next_seq

    @property
    def encoder_version(self) -> int:
        """The version that made this shard's fingerprints."""
        return self._files.head().encoder_version

    def offsets(self) -> dict[str, int]:
        return self._files.head().offsets

    def checkpoint(self) -> dict[str, bytes]:
        return self._files.snapshot().checkpoint()

    @property
    def wants_checkpoint(self) -> bool:
        """Whether a sealed segment cannot move to the cold tier without one."""
        head = self._files.head()
        return any(each.sealed_at and not policy.is_covered(head, each) for each in head.segments)

    def since_checkpoint(self) -> Iterator[Batch]:
        """Yield what was learned after the checkpoint, a commit at a time, dead rows included."""
        snapshot = self._files.snapshot()
        for segment in snapshot.head.segments:
            for frame in snapshot.frames(segment):
                if frame.header.number >= snapshot.head.checkpoint_frame:
                    stored = frame.batch()
                    rows = stored.transactions.drop_columns(["fresh", "facts"])
                    batch = Batch(stored.records.select(RECORD_SCHEMA.names), rows, stored.logs)
                    yield batch.filter_transactions(numbers(stored.transactions["fresh"]))

    def admit(self, batch: Batch) -> Admission:
        """Work out what the first records of a batch add. Nothing changes until `commit`."""
        self._ledger.require_open()
        snapshot = self._files.snapshot()
        if self._orphans is None or self._orphans[0] != snapshot.head.orphans:
            self._orphans = snapshot.head.orphans, Orphans.load(snapshot)
        # Input that conflicts every few records would otherwise be examined whole each time.
        offered = batch.slice(0, self._window) if self._window else batch
        admission = admit(snapshot, self._orphans[1], offered)
        if admission.consumed < offered.records.num_rows:
            self._window = _SMALLEST_WINDOW + 4 * admission.consumed
        elif self._window:
            self._window = 8 * self._window if offered is not batch else None
        return admission

    def commit(
        self,
        admission: Admission,
        fingerprints: pa.Table | None,
        scores: pa.Table | None,
        *,
        alerts: Iterable[Alert] = (),
        offsets: Mapping[str, int] | None = None,
        checkpoint: Mapping[str, bytes] | None = None,
    ) -> Committed:
        """Store an admission, with fingerprints for all its rows and scores for the fresh ones.

        1. Append the rows to the warm log and sync it.
        2. Write and sync the checkpoint, if there is one.
        3. The commit point: one LMDB transaction moves the log's end, the canonical blocks,
           the dead rows, the alerts, the checkpoint and the offsets.
        4. Rewrite `views.sql` if cold rows died, and delete the replaced checkpoint.
        """
        if not admission.rows.records.num_rows and not admission.plan.heights.changes:
            return self.commit_state(offsets=offsets, checkpoint=checkpoint, alerts=alerts)
        with self._ledger.mutex:
            self._ledger.require_open()
            snapshot, plan, stamp = self._files.snapshot(), admission.plan, time.time_ns()
            if plan.basis != basis_of(snapshot):
                raise ValueError("the shard changed after this admission; admit the batch again")
            rows, keys = commit.stored_rows(snapshot.head, admission, fingerprints, scores)
            number, size = self._append(rows, keys, stamp)
            saved = self._save_checkpoint(checkpoint)
            orphans = None if plan.orphaned is None else self._save(plan.orphans.encode())
            seen: dict[int, int] = {}
            claims = self._sibling_claims(rows.transactions, plan.keys, stamp, seen)
            with self._ledger.edit() as edit:
                book = self._apply(edit, snapshot, admission, rows, claims, stamp)
                if size:
                    commit.apply_frame(
                        edit.head, commit.open_segment(edit.head, number), rows, size
                    )
                    self._seal_if_full(edit.head)
                edit.head.orphans = orphans or edit.head.orphans
                _apply_state(edit, book, alerts, offsets, saved)
            self._after_commit(snapshot.head, edit)
            self._claim_late(rows.transactions, plan.keys, stamp, seen)
            return Committed(snapshot.head.next_seq, tuple(book.queued))

    def commit_state(
        self,
        *,
        offsets: Mapping[str, int] | None = None,
        checkpoint: Mapping[str, bytes] | None = None,
        alerts: Iterable[Alert] = (),
    ) -> Committed:
        """Commit without rows. Offsets are merged; a checkpoint replaces the last one whole."""
        with self._ledger.mutex:
            self._ledger.require_open()
            before, alerts = self._files.head(), list(alerts)
            if (
                not alerts
                and checkpoint is None
                and (offsets or {}).items() <= before.offsets.items()
            ):
                return Committed(before.next_seq)
            saved = self._save_checkpoint(checkpoint)
            with self._ledger.edit() as edit:
                book = AlertBook(edit.entries, edit.head)
                _apply_state(edit, book, alerts, offsets, saved)
            self._after_commit(before, edit)
            return Committed(before.next_seq, tuple(book.queued))

    def _append(self, rows: Batch, keys: Pairs, stamp: int) -> tuple[int, int]:
        """Write a frame past the committed end; give its segment's number and its size."""
        if not rows.records.num_rows:
            return 0, 0
        head, disk = self._files.head(), self._store.disk
        segment = commit.open_segment(head, self._ledger.new_number())
        frame = encode_frame(head.next_frame, stamp, rows, keys)
        path = self._files.segment_path(segment.number)
        disk.make_folder(path.parent)
        with writing(path):
            disk.write(path, segment.end, frame)
            crash_point("commit.log_written")
            disk.sync(path)
            if not segment.end:
                disk.sync(path.parent)
        crash_point("commit.log_synced")
        return segment.number, sum(map(len, frame))

    def _save(self, data: Chunk) -> Blob:
        number = self._ledger.new_number()
        return Blob(number, write_checked(self._store.disk, self._files.blob_path(number), [data]))

    def _save_checkpoint(self, checkpoint: Mapping[str, bytes] | None) -> Blob | None:
        if checkpoint is None:
            return None
        saved = self._save(encode_checkpoint(checkpoint))
        crash_point("commit.checkpoint_written")
        return saved

    def _apply(
        self,
        edit: Edit,
        snapshot: Snapshot,
        admission: Admission,
        rows: Batch,
        claims: Indices,
        stamp: int,
    ) -> AlertBook:
        plan, book = admission.plan, AlertBook(edit.entries, edit.head)
        commit.apply_removals(edit, plan, snapshot, book)
        commit.apply_heights(edit, plan, rows)
        own = make_claims(
            edit.head.next_seq + plan.twins[:, 0], stamp, self.shard, plan.twins[:, 1]
        )
        if len(own) or len(claims):
            update_claims(edit.catalog, self.shard, np.concatenate([own, claims]), Ranges())
        if plan.returning.any():
            book.follow(rows.transactions.filter(plan.returning))
        return book

    def _after_commit(self, before: Head, edit: Edit) -> None:
        crash_point("commit.committed")
        if edit.touches_catalog:
            self._publish()
        for blob in {before.checkpoint, before.orphans} - {edit.head.checkpoint, edit.head.orphans}:
            if blob:
                self._store.disk.remove(self._files.blob_path(blob.number))

    def _sibling_claims(
        self, rows: pa.Table, keys: Keys | None, stamp: int, seen: dict[int, int]
    ) -> Indices:
        """Look for the rows in the chain's other shards, unless those are as last `seen`."""
        claims = [NO_CLAIMS]
        if self._store.spread > 1:
            chains = np.unique(numbers(rows["chain_id"])).tolist()
            for other in {s for chain in chains for s in self._store.shards_of(chain)} - {
                self.shard
            }:
                sibling = self._everyone[other].snapshot()
                if seen.get(other) != sibling.head.next_seq:
                    seen[other] = sibling.head.next_seq
                    claims.append(claims_against(sibling, rows, keys, stamp))
        return np.concatenate(claims)

    def _claim_late(
        self, rows: pa.Table, keys: Keys | None, stamp: int, seen: dict[int, int]
    ) -> None:
        """Look again after committing: of two shards that race, at least one sees the other."""
        claims = self._sibling_claims(rows, keys, stamp, seen)
        if len(claims):
            with self._ledger.edit() as edit:
                merged = np.unique(np.concatenate([claims_of(edit.catalog), claims]), axis=0)
                edit.catalog.claims = merged.astype("<i8").tobytes()
            self._publish()

    def _publish(self) -> None:
        publish_views(self._everyone, self._store.disk, self.shard)

    def outbox(self, limit: int | None = None, *, after: int = 0) -> list[tuple[int, Alert]]:
        """List the alerts and withdrawals not yet acknowledged, numbered, oldest first."""
        with self._files.hot.read() as entries:
            return read_outbox(entries, limit, after)

    def acknowledge(self, number: int) -> None:
        """Drop the outbox's entries up to and including this one."""
        with self._ledger.edit() as edit:
            AlertBook(edit.entries, edit.head).acknowledge(number)

    def _seal_if_full(self, head: Head, *, force: bool = False) -> bool:
        for segment in head.segments[-1:]:
            now = time.time()
            if not segment.sealed_at and (
                force or policy.is_full(segment, self._warm_seconds, now)
            ):
                segment.sealed_at = now
                return True
        return False

    def _seal(self, *, force: bool) -> None:
        if self._seal_if_full(self._files.head(), force=force):
            with self._ledger.edit() as edit:
                self._seal_if_full(edit.head, force=force)

    def maintain(self) -> bool:
        """Move aged rows to the cold tier and merge small files. True if anything was due."""
        worked = False
        while self._maintain_once():
            worked = True
        return worked

    def _maintain_once(self) -> bool:
        with self._tidying:
            if self._ledger.closed:
                return False
            self._files.hot.clear_dead_readers()
            self._upkeep.delete_retired(GRACE_SECONDS)
            self._seal(force=False)
            snapshot = self._files.snapshot()
            if runs := policy.runs_to_merge(snapshot.catalog.runs):
                self._upkeep.merge_keys(snapshot, runs, Ranges())
            elif segment := policy.next_to_archive(snapshot.head, self._warm_seconds, time.time()):
                self._upkeep.archive(snapshot, segment)
            elif groups := policy.parts_to_merge(snapshot.catalog.parts, thorough=False):
                self._upkeep.merge(snapshot, groups[0])
            else:
                return False
            return True

    def compact(self) -> None:
        """Move all warm rows to the cold tier, merge small files and drop dead rows."""
        with self._tidying:
            self._require_checkpoint()
            self._seal(force=True)
            for _ in self._files.head().segments:
                snapshot = self._files.snapshot()
                self._upkeep.archive(snapshot, snapshot.head.segments[0])
            self._merge_all()
            self._publish()

    def _require_checkpoint(self) -> None:
        self._ledger.require_open()
        head = self._files.head()
        if head.checkpoint_frame < head.next_frame:
            raise StorageError("Commit a checkpoint first: the model still needs the warm log.")

    def _merge_all(self, pruned: Ranges | None = None) -> None:
        groups = policy.parts_to_merge(self._files.snapshot().catalog.parts, thorough=True)
        # Files that are wholly dead go first, which makes room on a full disk.
        for group in sorted(groups, key=lambda parts: sum(len(p.span - p.dead) for p in parts)):
            self._upkeep.merge(self._files.snapshot(), group)
            self._upkeep.delete_retired(0)
        snapshot = self._files.snapshot()
        if runs := snapshot.catalog.runs if pruned else policy.runs_to_merge(snapshot.catalog.runs):
            self._upkeep.merge_keys(snapshot, runs, pruned or Ranges())
        self._upkeep.delete_retired(0)
        self._files.release()

    def prune(self, keep_seconds: float) -> int:
        """Remove transactions older than that before their chain's newest; give their number.

        Labelled and alerted transactions stay, with their logs and their block's header.
        """
        if not keep_seconds >= 0:
            raise ValueError(f"cannot keep {keep_seconds} seconds")
        with self._tidying:
            self._require_checkpoint()
            snapshot, heads = self._files.snapshot(), self._store.heads()
            precious = [(label["chain_id"], label["hash"]) for label in self._store.labels()]
            precious += [(alert.chain_id, alert.hash) for alert in self._store.alerts()]
            chosen = [
                prune.choose(
                    snapshot,
                    chain_id,
                    (heads[chain_id].timestamp or 0) - keep_seconds,
                    [name for chain, name in precious if name and chain in (None, chain_id)],
                )
                for chain_id in snapshot.head.chains
            ]
            crash_point("prune.chosen")
            gone = Ranges()
            with self._ledger.edit() as edit:
                for pruning in chosen:
                    prune.bury(edit, pruning)
                    gone |= pruning.rows
            crash_point("prune.committed")
            self._merge_all(gone)
            self.compact()
            return len(gone)

    def rewrite(self, fingerprint: Fingerprinter) -> None:
        """Recompute every row's fingerprint columns, and record this process's encoder."""
        with self._tidying:
            self.compact()
            for part in self._files.snapshot().parts("transactions"):
                self._upkeep.merge(self._files.snapshot(), [part], fingerprint)
                self._upkeep.delete_retired(0)
            with self._ledger.edit() as edit:
                edit.head.encoder_version = self._store.encoder_version

    def rebuild_keys(self) -> None:
        """Replace the files that find rows by hash, damaged or not."""
        with self._tidying:
            self._upkeep.rebuild_keys(self._files.snapshot())
            snapshot = self._files.snapshot()
            if len(snapshot.catalog.runs) > 1:
                self._upkeep.merge_keys(snapshot, snapshot.catalog.runs, Ranges())


def _apply_state(
    edit: Edit,
    book: AlertBook,
    alerts: Iterable[Alert],
    offsets: Mapping[str, int] | None,
    checkpoint: Blob | None,
) -> None:
    for alert in alerts:
        book.raise_alert(alert)
    edit.head.offsets.update({name: int(offset) for name, offset in (offsets or {}).items()})
    if checkpoint:
        edit.head.checkpoint, edit.head.checkpoint_frame = checkpoint, edit.head.next_frame
