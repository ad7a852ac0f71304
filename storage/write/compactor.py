"""Keeping a shard in shape: moving warm rows to Parquet, merging files and pruning.

Every step that replaces files is the same: 1. write and sync new files, 2. swap them in the
manifest, 3. rewrite `views.sql`, 4. delete the old files. `policy` says when a step is due.
"""

import operator
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from storage.files import policy, terms
from storage.files.checked import CheckedFile, write_checked
from storage.files.cold import part_name, write_part
from storage.files.faults import crash_point
from storage.files.joined import join_frames
from storage.files.keys import NO_ROW, KeyRun, Pairs, hash_keys, merge_runs, pairs_of, sort_pairs
from storage.files.manifest import Blob, Joined, Part, Segment
from storage.files.pages import write_page
from storage.files.warm import pack_outline
from storage.read.reader import StoreReader
from storage.read.shard import Snapshot
from storage.types.batch import RECORD_SCHEMA, TRANSACTION_SCHEMA, Batch, RecordKind
from storage.types.cores import spare_threads
from storage.types.errors import BucketError, DiskError, StorageError
from storage.types.ranges import Ranges
from storage.types.schema import FINGERPRINTS, ROW_TABLES, TABLES, conform, numbers
from storage.types.selection import Selection
from storage.write import prune
from storage.write.commit import checked_columns
from storage.write.manifest_writer import Edit, ManifestWriter
from storage.write.page_copy import page_copy
from storage.write.peer_shards import LateSearch

Fingerprinter = Callable[[Batch], pa.Table]

# A stock DuckDB that read `views.sql` just before a background merge still finds its files.
_GRACE_SECONDS = 30.0
_PARALLEL_ROWS = 10_000


class Compactor:
    """Runs one job at a time, from any thread. Commits go on beside `maintain`."""

    def __init__(self, store: StoreReader, manifest: ManifestWriter, warm_seconds: float) -> None:
        self._store = store
        self._manifest = manifest
        self._shard = manifest.shard
        self._warm_seconds = warm_seconds
        self._working = threading.RLock()
        self._late_search = LateSearch(store, manifest)
        self._written: list[Path] = []
        self._retired: list[tuple[float, Path]] = []
        self._tidy_at = -1, False  # the catalog's version when it last had nothing to merge

    def close(self) -> None:
        """Wait for the step in progress, then release the shard."""
        with self._working:
            try:
                self._delete_retired(0)
            finally:
                self._manifest.close()

    def maintain(self) -> bool:
        """Move aged rows to the cold tier and merge small files. True if anything was due."""
        worked = False
        while self.step():
            worked = True
        return worked

    def step(self, *, settle: bool = False) -> bool:
        """Do one thing that is due, if there is any. `settle` also merges large files."""
        with self._working:
            if self._manifest.closed:
                return False
            self._shard.hot.clear_dead_readers()
            self._delete_retired(_GRACE_SECONDS)
            self._seal(self._warm_seconds)
            with suppress(BucketError):  # it goes on where it was, once the bucket is back
                if self._late_search.step():
                    return True
            snapshot = self._shard.snapshot()
            if runs := policy.runs_to_merge(snapshot.catalog.runs):
                self._merge_keys(snapshot, runs, Ranges(), ahead=True)
            elif segment := policy.next_to_archive(snapshot.head, self._warm_seconds, time.time()):
                self._archive(snapshot, segment, ahead=True)
            elif self._join(snapshot):
                pass
            elif self._tidy_at == (snapshot.head.catalog_version, settle):
                return False
            elif groups := policy.parts_to_merge(snapshot.parts(), thorough=False, settle=settle):
                self._merge(snapshot, groups[0], ahead=True)
            elif not self._fold():
                self._tidy_at = snapshot.head.catalog_version, settle
                return False
            return True

    def _join(self, snapshot: Snapshot) -> bool:
        """Copy the newest segment's latest frames as one, if that is due."""
        segment = snapshot.head.segments[-1] if snapshot.head.segments else None
        if not segment or not (due := policy.frames_to_join(segment)):
            return False
        staying, stop, bulk = due
        kept, number = segment.joined[:staying], self._manifest.new_number()
        frames = snapshot.frames(segment)[sum(each.frames for each in kept) : stop]
        path, disk = self._shard.blob_path(number), self._manifest.disk
        body, outline = join_frames(frames, bulk=bulk), pack_outline(frames)
        copy = Blob(number, write_checked(disk, path, body, lambda: outline))
        crash_point("join.files_written")
        with self._manifest.edit() as edit:
            [now] = (each for each in edit.head.segments if each.number == segment.number)
            now.joined = [*kept, Joined(copy, len(frames), bulk)]
        crash_point("join.committed")
        self._remove_copies(segment.joined[staying:])
        return True

    def _remove_copies(self, copies: Iterable[Joined]) -> None:
        for each in copies:
            self._manifest.disk.remove(self._shard.blob_path(each.blob.number))

    def _fold(self) -> bool:
        """Move older parts of one table and chain to pages, if that is due."""
        with self._manifest.mutex:  # or a commit could mark their rows dead meanwhile
            snapshot, disk, made = self._shard.snapshot(), self._manifest.disk, []
            parts, short = policy.parts_to_fold(snapshot.catalog)
            if not parts:
                return False
            parts += [part for page in short for part in snapshot.pages[page.number].parts()]
            parts.sort(key=policy.part_order)
            with self._undone_on_failure():
                for start in range(0, len(parts), policy.PAGE_PARTS):
                    self._written.append(
                        path := self._shard.page_path(n := self._manifest.new_number())
                    )
                    own = parts[start : start + policy.PAGE_PARTS]
                    made.append(write_page(disk, path, n, own, page_copy(snapshot, own, short)))
            folded = {each.number for each in (*parts, *short)}
            crash_point("fold.files_written")
            with self._manifest.edit() as edit:
                catalog = edit.catalog
                catalog.loose = [part for part in catalog.loose if part.number not in folded]
                catalog.pages = [*(p for p in catalog.pages if p.number not in folded), *made]
                edit.unfolded += [self._shard.page_path(page.number) for page in short]
            crash_point("fold.committed")
            return True

    def add_bounds(self) -> None:
        """Give the parts of format 1 their bounds of time and score, and fold the catalog."""
        with self._working:
            with self._manifest.edit() as edit:
                edit.catalog.loose = [
                    self._shard.part_file(part).with_bounds(part) if part.oldest is None else part
                    for part in edit.catalog.loose
                ]
            while self._fold():
                pass

    def _seal(self, warm_seconds: float) -> None:
        # Try it on a copy first, to spare an idle shard the write.
        if policy.seal_if_full(self._shard.head(), warm_seconds, time.time()):
            with self._manifest.edit() as edit:
                policy.seal_if_full(edit.head, warm_seconds, time.time())

    def _require_checkpoint(self) -> None:
        self._manifest.require_open()
        head = self._shard.head()
        if head.checkpoint_frame < head.next_frame:
            raise StorageError("Commit a checkpoint first: the model still needs the warm log.")

    def compact(self, *, settle: bool = False) -> None:
        """Move all warm rows to the cold tier, merge small files and drop dead rows.

        Like `prune` and `rewrite`, it needs a checkpoint that covers every commit.
        """
        with self._working:
            self._require_checkpoint()
            self._seal(warm_seconds=0)
            for _ in self._shard.head().segments:
                snapshot = self._shard.snapshot()
                self._archive(snapshot, snapshot.head.segments[0])
            self._merge_all(settle=settle)
            snapshot = self._shard.snapshot()
            if runs := policy.runs_to_merge(snapshot.catalog.runs):
                self._merge_keys(snapshot, runs, Ranges())
            while self._fold():
                pass
            self._manifest.publish()
            self._shard.release()

    def _merge_all(self, *, settle: bool = False) -> None:
        groups = policy.parts_to_merge(self._shard.snapshot().parts(), thorough=True, settle=settle)
        # Files that are wholly dead go first, which makes room on a full disk.
        for group in sorted(groups, key=lambda parts: sum(len(p.span - p.dead) for p in parts)):
            self._merge(self._shard.snapshot(), group)
            self._delete_retired(0)
        self._delete_retired(0)

    def prune(self, keep_seconds: float) -> int:
        """Remove transactions older than that before their chain's newest; give their number.

        Labelled and alerted transactions stay, with their children and their block's header.
        """
        if not keep_seconds >= 0:
            raise ValueError(f"cannot keep {keep_seconds} seconds")
        with self._working:
            self._require_checkpoint()
            chosen = prune.choose(self._store, self._shard.snapshot(), keep_seconds)
            # The snapshot's mappings would keep the deleted files on the disk.
            self._shard.release()
            crash_point("prune.chosen")
            gone = Ranges()
            with self._manifest.edit() as edit:
                for pruning in chosen:
                    prune.mark_dead(edit, pruning)
                    gone |= pruning.rows
            crash_point("prune.committed")
            self._merge_all()
            if gone:
                self._merge_all_keys(gone)
            self.compact()
            return len(gone)

    def rewrite(self, fingerprint: Fingerprinter) -> None:
        """Recompute every row's fingerprint columns, and record this process's encoder.

        A change of encoder that was cut short skips the files that it had done.
        """
        with self._working:
            self.compact()
            encoder = self._store.encoder_version
            changing = self._shard.head().encoder_version != encoder
            for part in self._shard.snapshot().parts("transactions"):
                if not (changing and part.refreshed_to == encoder):
                    self._merge(self._shard.snapshot(), [part], fingerprint)
                    self._delete_retired(0)
            self._add_terms()
            with self._manifest.edit() as edit:
                edit.head.encoder_version = encoder

    def _add_terms(self) -> None:
        """Index the files of format 1 by address."""
        for part in self._shard.snapshot().parts():
            if part.table in ROW_TABLES and not part.indexes:
                self._merge(self._shard.snapshot(), [part])
                self._delete_retired(0)
        if self._shard.snapshot().catalog.spans_from != 0:
            self.rebuild_keys()

    def rebuild_keys(self) -> None:
        """Make the files that find rows by hash anew, without reading the old ones."""
        with self._working:
            snapshot = self._shard.snapshot()
            runs: list[Blob] = []
            with self._undone_on_failure():
                for part in snapshot.parts():
                    pairs = sort_pairs(list(keys_in(snapshot.only(parts=[part]))))
                    runs += self._write_run([KeyRun(pairs), self._spans([part])], Ranges())
            bare = (p for p in snapshot.parts() if p.table in ROW_TABLES and not p.indexes)
            spans_from = max((part.seqs[1] + 1 for part in bare), default=0)
            self._swap_runs(snapshot.catalog.runs, runs, spans_from)
            self._merge_all_keys(Ranges())

    def _merge_all_keys(self, without: Ranges) -> None:
        snapshot = self._shard.snapshot()
        if snapshot.catalog.runs:
            self._merge_keys(snapshot, snapshot.catalog.runs, without)

    def _archive(self, snapshot: Snapshot, segment: Segment, *, ahead: bool = False) -> None:
        logged = msgspec.structs.replace(segment, joined=[])
        source, frames = snapshot.only(segments=[logged]), snapshot.frames(segment)
        wanted = {
            (table, chain_id)
            for frame in frames
            for table in frame.header.tables
            for chain_id in ([None] if table == "rejects" else frame.header.chains)
        }
        with self._undone_on_failure():
            written = self._write_parts(source, sorted(wanted), segment.rows)
            keyed = [*snapshot.warm[segment.number].runs(segment), self._spans(written)]
            runs = self._write_run(keyed, segment.dead)
        if ahead:
            self._send_ahead(written, runs)
        with self._swap("archive") as edit:
            now = edit.head.segments.pop(0)
            for part in filter(None, written):
                by_row = part.table in ROW_TABLES
                died = (
                    now.dead - segment.dead if by_row else now.dead_records - segment.dead_records
                )
                part.dead = died & part.span
                edit.catalog.loose.append(part)
            edit.catalog.runs += runs
            if edit.catalog.spans_from is None:
                edit.catalog.spans_from = segment.first_seq
        self._manifest.disk.remove(self._shard.segment_path(segment.number))
        self._remove_copies(segment.joined)

    def _spans(self, parts: Iterable[Part | None]) -> KeyRun:
        indexed = (part for part in parts if part and terms.NAME in part.indexes)
        read = (self._shard.part_file(part).read(*part.indexes[terms.NAME]) for part in indexed)
        return KeyRun(terms.span_pairs(read))

    def _merge(
        self,
        snapshot: Snapshot,
        parts: Sequence[Part],
        fingerprint: Fingerprinter | None = None,
        *,
        ahead: bool = False,
    ) -> None:
        """Rewrite neighbouring files as one, without their dead rows."""
        table, chain_id, rows = parts[0].table, parts[0].chain_id, sum(part.rows for part in parts)
        change = (lambda old: _refingerprint(snapshot, old, fingerprint)) if fingerprint else None
        with self._undone_on_failure():
            merged = self._write_part(snapshot.only(parts=parts), table, chain_id, rows, change)
        if merged and fingerprint:
            merged.refreshed_to = self._store.encoder_version
        if ahead:
            self._send_ahead([merged], [])
        before = {part.number: part.dead for part in parts}
        with self._swap("merge") as edit:
            edit.unfold(chain_id, [table], Ranges.span(parts[0].seqs[0], parts[-1].seqs[1] + 1))
            for part in edit.catalog.loose:
                if merged and part.number in before:
                    merged.dead |= (part.dead - before[part.number]) & merged.span
            kept = [part for part in edit.catalog.loose if part.number not in before]
            edit.catalog.loose = [*kept, merged] if merged else kept
        self._retired += [(time.monotonic(), self._shard.part_path(part)) for part in parts]

    def _delete_retired(self, grace_seconds: float) -> None:
        while self._retired and time.monotonic() - self._retired[0][0] >= grace_seconds:
            self._manifest.disk.remove(self._retired.pop(0)[1])

    def _merge_keys(
        self, snapshot: Snapshot, runs: Sequence[Blob], without: Ranges, *, ahead: bool = False
    ) -> None:
        with self._undone_on_failure():
            merged = self._write_run([snapshot.runs[run.number] for run in runs], without)
        if ahead:
            self._send_ahead([], merged)
        self._swap_runs(runs, merged)

    def _send_ahead(self, parts: Iterable[Part | None], runs: Iterable[Blob]) -> None:
        """Once new files are listed, no commit reaches a bucket's readers before they do."""
        if replica := self._manifest.replica:
            files: list[CheckedFile] = [self._shard.part_file(part) for part in parts if part]
            files += [CheckedFile(self._shard.run_path(run.number), run.checksum) for run in runs]
            replica.send_ahead(files)

    def _swap_runs(
        self, old: Sequence[Blob], new: Sequence[Blob], spans_from: int | None = None
    ) -> None:
        with self._swap("keys") as edit:
            if spans_from is not None:
                edit.catalog.spans_from = spans_from
            edit.catalog.runs = [*(run for run in edit.catalog.runs if run not in old), *new]
        for run in old:
            self._manifest.disk.remove(self._shard.run_path(run.number))

    @contextmanager
    def _undone_on_failure(self) -> Iterator[None]:
        """Give a full disk its room back."""
        self._written = []
        try:
            yield
        except Exception:
            for path in self._written:
                with suppress(DiskError):
                    self._manifest.disk.remove(path)
            raise

    @contextmanager
    def _swap(self, step: str) -> Iterator[Edit]:
        crash_point(f"{step}.files_written")
        with self._manifest.edit() as edit:
            yield edit
        crash_point(f"{step}.committed")
        self._manifest.publish()
        crash_point(f"{step}.published")

    def _write_parts(
        self, source: Snapshot, wanted: Sequence[tuple[str, int | None]], rows: int
    ) -> list[Part | None]:
        """Write a file for each table and chain; side by side if they are large."""
        jobs = [partial(self._write_part, source, *each, rows) for each in wanted]
        if rows < _PARALLEL_ROWS or (threads := spare_threads()) == 1:
            return [job() for job in jobs]
        for table, chain_id in wanted:  # another thread must not use a folder before it is synced
            path = self._shard.cold / part_name(self._shard.number, table, chain_id, 0)
            self._manifest.disk.make_folder(path.parent)
        with ThreadPoolExecutor(threads, "golem-archive") as pool:
            return list(pool.map(operator.call, jobs))

    def _write_part(
        self,
        source: Snapshot,
        table: str,
        chain_id: int | None,
        most_rows: int,
        change: Callable[[pa.Table], pa.Table] | None = None,
    ) -> Part | None:
        number = self._manifest.new_number()
        path = self._shard.cold / part_name(self._shard.number, table, chain_id, number)
        self._written.append(path)
        rows: Iterable[pa.Table]
        rows = source.read(table, source.columns(table), Selection(chain_id=chain_id))
        return write_part(
            self._manifest.disk,
            path,
            map(change, rows) if change else rows,
            number=number,
            table=table,
            chain_id=chain_id,
            most_rows=most_rows,
        )

    def _write_run(self, runs: Sequence[KeyRun], without: Ranges) -> list[Blob]:
        if not any(len(run.pairs) for run in runs):
            return []
        number = self._manifest.new_number()
        self._written.append(path := self._shard.run_path(number))
        return [Blob(number, write_checked(self._manifest.disk, path, merge_runs(runs, without)))]


def keys_in(snapshot: Snapshot) -> Iterator[Pairs]:
    """Work out from the rows themselves the keys that should find them."""
    for rows in snapshot.read("transactions", ["hash", "seq"]):
        yield pairs_of(hash_keys(rows["hash"]), numbers(rows["seq"]))
    for table in TABLES:
        if "key" in TABLES[table].names:
            for rows in snapshot.read(table, ["key"]):
                yield pairs_of(numbers(rows["key"]), np.full(rows.num_rows, NO_ROW))


def as_records(stored: Batch) -> Batch:
    """Make stored rows loose transactions, one a record."""
    rows = stored.transactions
    records = rows.select(["chain_id", "block_number", "block_hash"])
    records = records.append_column("timestamp", pc.divide(rows["block_time"].cast("int64"), 1000))
    records = records.append_column("kind", [np.full(rows.num_rows, RecordKind.LOOSE, np.uint8)])
    records = records.append_column("tx_count", [np.ones(rows.num_rows, np.int32)])
    return Batch(conform(records, RECORD_SCHEMA), rows, *stored.children)


def _refingerprint(snapshot: Snapshot, rows: pa.Table, fingerprint: Fingerprinter) -> pa.Table:
    whole = as_records(snapshot.with_children(rows))
    batch = Batch(whole.records, rows.select(TRANSACTION_SCHEMA.names), *whole.children)
    made = checked_columns(fingerprint(batch), FINGERPRINTS, rows.num_rows)
    for name in FINGERPRINTS.names:
        rows = rows.set_column(rows.schema.get_field_index(name), name, made[name])
    return rows
