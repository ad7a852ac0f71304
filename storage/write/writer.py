"""The one writer of a shard."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Self

import pyarrow as pa

from storage.files import policy
from storage.files.alerts import AlertChanges, read_outbox
from storage.files.checked import write_checked
from storage.files.checkpoints import encode_checkpoint
from storage.files.disk import Chunk, writing
from storage.files.faults import crash_point
from storage.files.keys import Pairs
from storage.files.manifest import Blob, Head
from storage.files.monitors import change_monitor_state
from storage.files.warm import Sections, encode_ahead, encode_attached, encode_bulk, encode_frame
from storage.read.reader import StoreReader
from storage.read.recovery import Recovery
from storage.sql.definitions import Definitions
from storage.types.batch import Batch
from storage.types.errors import BucketError, DamageError
from storage.types.values import Alert, Committed
from storage.write import commit, waiting_traces
from storage.write.admission import Admission, basis_of
from storage.write.compactor import Compactor
from storage.write.manifest_writer import Edit, ManifestWriter, Replica
from storage.write.orphans import Orphans
from storage.write.outbox import Outboxes
from storage.write.peer_shards import PeerSearch, finish_last_search
from storage.write.trace_admission import admit

_SMALLEST_WINDOW = 64
# From this size, rows are compressed and indexed on a thread while the caller scores them.
_PACK_AHEAD_ROWS = 1024


class ShardWriter:
    """Get one from `Store.writer`. Other threads may use its `compactor` and outboxes."""

    def __init__(
        self,
        store: StoreReader,
        shard: int,
        *,
        wait: float | None,
        on_wait: Callable[[str], None] | None,
        warm_seconds: float,
        definitions: Definitions,
        replicate: Callable[[ManifestWriter], Replica | None],
    ) -> None:
        self.shard = shard
        self._store = store
        self._warm_seconds = warm_seconds
        self._window: int | None = None
        self._orphans: tuple[Blob | None, Orphans] | None = None
        self._packer = ThreadPoolExecutor(1, "golem-pack")
        self._packing: tuple[Batch, Future[Sections]] | None = None
        self._manifest = ManifestWriter(
            store.open_shards(), shard, store.disk, wait, on_wait, definitions
        )
        self._files = self._manifest.shard
        self.mutex = self._manifest.mutex  # while a thread holds it, no other commits
        others = self._manifest.everyone if store.spread > 1 else ()
        self._peers = [other for other in others if other.number != shard]
        self.outboxes = Outboxes(self._manifest)
        self.compactor = Compactor(store, self._manifest, warm_seconds)
        try:
            replica = self._manifest.replica = replicate(self._manifest)
            self._manifest.recover()
            finish_last_search(store, self._manifest)
            if replica:
                replica.start()
        except BaseException:
            self._manifest.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Wait for the step of upkeep in progress, then release the shard."""
        self._packer.shutdown()
        self.compactor.close()

    @property
    def fenced(self) -> bool:
        """Whether another host has taken the shard, after which every change is refused."""
        return self._manifest.fenced is not None

    def flush(self) -> None:
        """Give the bucket every commit now, if there is a bucket."""
        self._manifest.require_open()
        if self._manifest.replica:
            self._manifest.replica.flush()

    @property
    def next_seq(self) -> int:
        return self._files.head().next_seq

    def offsets(self) -> dict[str, int]:
        return self._files.head().offsets

    def checkpoint(self) -> dict[str, bytes]:
        return self._files.snapshot().checkpoint(preview=False)

    @property
    def wants_checkpoint(self) -> bool:
        """Whether a sealed segment cannot move to the cold tier without one."""
        head = self._files.head()
        return any(each.sealed_at and not policy.is_covered(head, each) for each in head.segments)

    def since_checkpoint(self) -> Iterator[Batch]:
        """Yield what was learned after the checkpoint, a commit at a time, dead rows included."""
        return Recovery(self._files.snapshot()).since_checkpoint()

    def admit(self, batch: Batch) -> Admission:
        """Work out what the first records of a batch add. Nothing changes until `commit`."""
        self._manifest.require_open()
        if self._manifest.replica:
            self._manifest.replica.make_room()
        snapshot, batch = self._files.snapshot(), batch.widened()
        if self._orphans is None or self._orphans[0] != snapshot.head.orphans:
            self._orphans = snapshot.head.orphans, Orphans.load(snapshot)
        # Input that conflicts every few records would otherwise be examined whole each time.
        offered = batch.slice(0, self._window) if self._window else batch
        try:
            admission = admit(snapshot, self._orphans[1], offered, self._peers)
        except BucketError:  # peers only tell which waiting traces are spare, and those can stay
            admission = admit(snapshot, self._orphans[1], offered, ())
        if admission.consumed < offered.records.num_rows:
            self._window = _SMALLEST_WINDOW + 4 * admission.consumed
        elif self._window:
            self._window = 8 * self._window if offered is not batch else None
        if admission.rows.transactions.num_rows >= _PACK_AHEAD_ROWS:
            packing = self._packer.submit(encode_ahead, admission.rows, snapshot.head.next_seq)
            self._packing = admission.rows, packing
        return admission

    def commit(
        self,
        admission: Admission,
        fingerprints: pa.Table | None,
        scores: pa.Table | None,
        *,
        attached: Mapping[str, pa.Table] | None = None,
        alerts: Iterable[Alert] = (),
        offsets: Mapping[str, int] | None = None,
        checkpoint: Mapping[str, bytes] | None = None,
    ) -> Committed:
        """Store an admission, with fingerprints for all its rows and scores for the fresh ones.

        `attached` gives further columns, by table, for all the admitted rows of that table.

        1. Append the rows to the warm log and sync it.
        2. Write and sync the checkpoint, if there is one.
        3. The commit point: one LMDB transaction moves the log's end, the canonical blocks,
           the dead rows, the alerts, the checkpoint and the offsets.
        4. Rewrite `views.sql` if cold rows died, and delete the replaced checkpoint.
        """
        if not admission.rows.records.num_rows:
            return self.commit_state(offsets=offsets, checkpoint=checkpoint, alerts=alerts)
        with self._manifest.mutex:
            self._manifest.require_open()
            snapshot, plan, stamp = self._files.snapshot(), admission.plan, time.time_ns()
            if plan.basis != basis_of(snapshot):
                raise ValueError("the shard changed after this admission; admit the batch again")
            late = commit.checked_attached(admission.rows, attached or {})
            rows, keys = commit.stored_rows(
                snapshot.head, admission, fingerprints, scores, late.get("transactions")
            )
            search = PeerSearch(self._store, self._manifest, rows.transactions, plan.keys, stamp)
            supersessions = search.look()
            bulk = self._bulk(admission.rows) | encode_attached(late)
            segment, size = self._append(rows, keys, stamp, bulk)
            saved = self._save_checkpoint(checkpoint)
            orphans = None if plan.orphaned is None else self._save(plan.orphans.encode())
            with self._manifest.edit() as edit:
                alerting = AlertChanges(edit.entries, edit.head, [peer.hot for peer in self._peers])
                commit.apply_removals(edit, plan, snapshot, alerting)
                commit.apply_heights(edit, plan, rows)
                commit.apply_tokens(edit, rows)
                waiting_traces.apply(edit.entries, plan.waiting)
                commit.apply_returns(edit, plan, rows, alerting, supersessions, stamp)
                commit.apply_frame(edit.head, segment, rows, size)
                commit.apply_state(edit, alerting, alerts, offsets, saved)
                edit.head.orphans = orphans or edit.head.orphans
                policy.seal_if_full(edit.head, self._warm_seconds, time.time())
            self._after_commit(snapshot.head, edit)
            search.look_again()
            return Committed(snapshot.head.next_seq, tuple(alerting.queued))

    def commit_state(
        self,
        *,
        offsets: Mapping[str, int] | None = None,
        checkpoint: Mapping[str, bytes] | None = None,
        alerts: Iterable[Alert] = (),
        monitors: Mapping[bytes, bytes | None] | None = None,
    ) -> Committed:
        """Commit without rows. Offsets are merged; a checkpoint replaces the last one whole."""
        with self._manifest.mutex:
            self._manifest.require_open()
            before, alerts = self._files.head(), list(alerts)
            moves = not (offsets or {}).items() <= before.offsets.items()
            if not (moves or alerts or monitors or checkpoint is not None):
                return Committed(before.next_seq)
            saved = self._save_checkpoint(checkpoint)
            with self._manifest.edit() as edit:
                alerting = AlertChanges(edit.entries, edit.head, [peer.hot for peer in self._peers])
                commit.apply_state(edit, alerting, alerts, offsets, saved)
                change_monitor_state(edit.entries, monitors or {})
            self._after_commit(before, edit)
            return Committed(before.next_seq, tuple(alerting.queued))

    def commit_preview(self, state: Mapping[str, bytes]) -> None:
        """Show readers these values in place of the checkpoint's. Recovery never uses them."""
        with self._manifest.mutex:
            self._manifest.require_open()
            before, saved = self._files.head(), self._save(encode_checkpoint(state)[0])
            with self._manifest.edit() as edit:
                edit.head.preview = saved
            self._after_commit(before, edit)

    def _bulk(self, rows: Batch) -> Sections:
        packing, self._packing = self._packing, None
        return packing[1].result() if packing and packing[0] is rows else encode_bulk(rows)

    def _append(self, rows: Batch, keys: Pairs, stamp: int, bulk: Sections) -> tuple[int, int]:
        """Write a frame past the committed end; give its segment's number and its size."""
        head, disk = self._files.head(), self._store.disk
        segment = commit.open_segment(head, self._manifest.new_number())
        frame = encode_frame(head.next_frame, stamp, rows, keys, bulk)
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
        number = self._manifest.new_number()
        return Blob(number, write_checked(self._store.disk, self._files.blob_path(number), [data]))

    def _save_checkpoint(self, checkpoint: Mapping[str, bytes] | None) -> list[Blob] | None:
        """Write what has changed; give all the layers."""
        if checkpoint is None:
            return None
        snapshot, sound = self._files.snapshot(), {}
        with suppress(DamageError):  # then it is written whole, which mends it
            sound = {blob: snapshot.blob(blob) for blob in snapshot.head.layers}
        data, kept = encode_checkpoint(checkpoint, list(sound.values()))
        saved = self._save(data)
        crash_point("commit.checkpoint_written")
        return [*(list(sound)[place] for place in kept), saved]

    def _after_commit(self, before: Head, edit: Edit) -> None:
        crash_point("commit.committed")
        if edit.head.outbox_end != before.outbox_end:
            self.outboxes.on_queued()
        if edit.touches_catalog:
            self._manifest.publish()
        for blob in set(before.blobs) - set(edit.head.blobs):
            self._store.disk.remove(self._files.blob_path(blob.number))

    def outbox(self, limit: int | None = None, *, after: int = 0) -> list[tuple[int, Alert]]:
        """List the alerts and withdrawals that wait for the topic, numbered, oldest first."""
        with self._files.hot.read() as entries:
            return read_outbox(entries, limit, after)

    def acknowledge(self, number: int) -> None:
        """Drop the outbox's entries up to and including this one."""
        with self._manifest.edit() as edit:
            AlertChanges(edit.entries, edit.head).acknowledge(number)

    def maintain(self) -> bool:
        return self.compactor.maintain()

    def compact(self) -> None:
        self.compactor.compact(settle=True)

    def prune(self, keep_seconds: float) -> int:
        return self.compactor.prune(keep_seconds)
