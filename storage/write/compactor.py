"""Keeping a shard in shape: what to age, merge and prune, and in which order."""

import threading
import time

from storage.files import policy
from storage.files.faults import crash_point
from storage.read.reader import StoreReader
from storage.types.errors import StorageError
from storage.types.ranges import Ranges
from storage.write import prune
from storage.write.manifest_writer import Ledger
from storage.write.replacing import Fingerprinter, Upkeep

# A stock DuckDB that read `views.sql` just before a background merge still finds its files.
_GRACE_SECONDS = 30.0


class Keeper:
    """Runs one job at a time, from any thread. Commits go on beside `maintain`."""

    def __init__(self, store: StoreReader, ledger: Ledger, warm_seconds: float) -> None:
        self._store = store
        self._ledger = ledger
        self._shard = ledger.shard
        self._warm_seconds = warm_seconds
        self._upkeep = Upkeep(ledger)
        self._working = threading.RLock()

    def close(self) -> None:
        """Wait for the step in progress, then release the shard."""
        with self._working:
            try:
                self._upkeep.delete_retired(0)
            finally:
                self._ledger.close()

    def step(self) -> bool:
        """Do one thing that is due, if there is any."""
        with self._working:
            if self._ledger.closed:
                return False
            self._shard.hot.clear_dead_readers()
            self._upkeep.delete_retired(_GRACE_SECONDS)
            self._seal(self._warm_seconds)
            snapshot = self._shard.snapshot()
            if runs := policy.runs_to_merge(snapshot.catalog.runs):
                self._upkeep.merge_keys(snapshot, runs, Ranges())
            elif segment := policy.next_to_archive(snapshot.head, self._warm_seconds, time.time()):
                self._upkeep.archive(snapshot, segment)
            elif groups := policy.parts_to_merge(snapshot.catalog.parts, thorough=False):
                self._upkeep.merge(snapshot, groups[0])
            else:
                return False
            return True

    def _seal(self, warm_seconds: float) -> None:
        # Try it on a copy first, to spare an idle shard the write.
        if policy.seal_if_full(self._shard.head(), warm_seconds, time.time()):
            with self._ledger.edit() as edit:
                policy.seal_if_full(edit.head, warm_seconds, time.time())

    def _require_checkpoint(self) -> None:
        self._ledger.require_open()
        head = self._shard.head()
        if head.checkpoint_frame < head.next_frame:
            raise StorageError("Commit a checkpoint first: the model still needs the warm log.")

    def compact(self) -> None:
        with self._working:
            self._require_checkpoint()
            self._seal(warm_seconds=0)
            for _ in self._shard.head().segments:
                snapshot = self._shard.snapshot()
                self._upkeep.archive(snapshot, snapshot.head.segments[0])
            self._merge_all()
            snapshot = self._shard.snapshot()
            if runs := policy.runs_to_merge(snapshot.catalog.runs):
                self._upkeep.merge_keys(snapshot, runs, Ranges())
            self._ledger.publish()
            self._shard.release()

    def _merge_all(self) -> None:
        groups = policy.parts_to_merge(self._shard.snapshot().catalog.parts, thorough=True)
        # Files that are wholly dead go first, which makes room on a full disk.
        for group in sorted(groups, key=lambda parts: sum(len(p.span - p.dead) for p in parts)):
            self._upkeep.merge(self._shard.snapshot(), group)
            self._upkeep.delete_retired(0)
        self._upkeep.delete_retired(0)

    def prune(self, keep_seconds: float) -> int:
        if not keep_seconds >= 0:
            raise ValueError(f"cannot keep {keep_seconds} seconds")
        with self._working:
            self._require_checkpoint()
            chosen = prune.choose(self._store, self._shard.snapshot(), keep_seconds)
            # The snapshot's mappings would keep the deleted files on the disk.
            self._shard.release()
            crash_point("prune.chosen")
            gone = Ranges()
            with self._ledger.edit() as edit:
                for pruning in chosen:
                    prune.bury(edit, pruning)
                    gone |= pruning.rows
            crash_point("prune.committed")
            self._merge_all()
            if gone:
                self._merge_all_keys(gone)
            self.compact()
            return len(gone)

    def rewrite(self, fingerprint: Fingerprinter) -> None:
        with self._working:
            self.compact()
            for part in self._shard.snapshot().parts("transactions"):
                self._upkeep.merge(self._shard.snapshot(), [part], fingerprint)
                self._upkeep.delete_retired(0)
            with self._ledger.edit() as edit:
                edit.head.encoder_version = self._store.encoder_version

    def rebuild_keys(self) -> None:
        with self._working:
            self._upkeep.rebuild_keys(self._shard.snapshot())
            self._merge_all_keys(Ranges())

    def _merge_all_keys(self, without: Ranges) -> None:
        snapshot = self._shard.snapshot()
        if snapshot.catalog.runs:
            self._upkeep.merge_keys(snapshot, snapshot.catalog.runs, without)
