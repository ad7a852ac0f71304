"""The steps that replace files: archiving a segment, merging Parquet files, merging keys.

Every step is the same: 1. write and sync new files, 2. swap them in the manifest,
3. rewrite `views.sql`, 4. delete the old files. Commits may go on meanwhile.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from storage.files import policy
from storage.files.checked import write_checked
from storage.files.cold import part_name, write_part
from storage.files.faults import crash_point
from storage.files.keys import NO_ROW, Pairs, Run, hash_keys, merge_runs, pairs_of, sort_pairs
from storage.files.manifest import Blob, Part, Segment
from storage.read.shard import Snapshot
from storage.types.batch import RECORD_SCHEMA, TRANSACTION_SCHEMA, Batch, RecordKind
from storage.types.errors import DiskError
from storage.types.ranges import Ranges
from storage.types.schema import FINGERPRINTS, ROW_TABLES, TABLES, conform, numbers
from storage.types.selection import Selection
from storage.write.commit import checked_columns
from storage.write.manifest_writer import Edit, Ledger

Fingerprinter = Callable[[Batch], pa.Table]


class Upkeep:
    """The steps of one writer. The caller runs one at a time."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._shard = ledger.shard
        self._written: list[Path] = []
        self._retired: list[tuple[float, Path]] = []

    def archive(self, snapshot: Snapshot, segment: Segment) -> None:
        source, frames = snapshot.only(segments=[segment]), snapshot.frames(segment)
        wanted = {
            (table, chain_id)
            for frame in frames
            for table in frame.header.tables
            for chain_id in ([None] if table == "rejects" else frame.header.chains)
        }
        with self._undone_on_failure():
            written = [self._write_part(source, *each, segment.rows) for each in sorted(wanted)]
            runs = self._write_run(snapshot.warm[segment.number].runs(segment), segment.dead)
        with self._swap("archive") as edit:
            now = edit.head.segments.pop(0)
            for part in filter(None, written):
                by_row = part.table in ROW_TABLES
                died = (
                    now.dead - segment.dead if by_row else now.dead_records - segment.dead_records
                )
                part.dead = died & part.span
                edit.catalog.parts.append(part)
            edit.catalog.runs += runs
        self._ledger.disk.remove(self._shard.segment_path(segment.number))

    def merge(
        self, snapshot: Snapshot, parts: Sequence[Part], fingerprint: Fingerprinter | None = None
    ) -> None:
        """Rewrite neighbouring files as one, without their dead rows."""
        table, chain_id, rows = parts[0].table, parts[0].chain_id, sum(part.rows for part in parts)
        change = (lambda old: _refingerprint(snapshot, old, fingerprint)) if fingerprint else None
        with self._undone_on_failure():
            merged = self._write_part(snapshot.only(parts=parts), table, chain_id, rows, change)
        before = {part.number: part.dead for part in parts}
        with self._swap("merge") as edit:
            for part in edit.catalog.parts:
                if merged and part.number in before:
                    merged.dead |= (part.dead - before[part.number]) & merged.span
            kept = [part for part in edit.catalog.parts if part.number not in before]
            edit.catalog.parts = [*kept, merged] if merged else kept
        self._retired += [(time.monotonic(), self._shard.part_path(part)) for part in parts]

    def delete_retired(self, grace_seconds: float) -> None:
        while self._retired and time.monotonic() - self._retired[0][0] >= grace_seconds:
            self._ledger.disk.remove(self._retired.pop(0)[1])

    def merge_keys(self, snapshot: Snapshot, runs: Sequence[Blob], without: Ranges) -> None:
        with self._undone_on_failure():
            merged = self._write_run([snapshot.runs[run.number] for run in runs], without)
        self._swap_runs(runs, merged)

    def rebuild_keys(self, snapshot: Snapshot) -> None:
        """Make the key runs anew from the cold rows, without reading the old ones."""
        runs: list[Blob] = []
        with self._undone_on_failure():
            for part in snapshot.catalog.parts:
                pairs = sort_pairs(list(keys_in(snapshot.only(parts=[part]))))
                runs += self._write_run([Run(pairs)], Ranges())
        self._swap_runs(snapshot.catalog.runs, runs)

    def _swap_runs(self, old: Sequence[Blob], new: Sequence[Blob]) -> None:
        with self._swap("keys") as edit:
            edit.catalog.runs = [*(run for run in edit.catalog.runs if run not in old), *new]
        for run in old:
            self._ledger.disk.remove(self._shard.run_path(run.number))

    @contextmanager
    def _undone_on_failure(self) -> Iterator[None]:
        """Give a full disk its room back."""
        self._written = []
        try:
            yield
        except Exception:
            for path in self._written:
                with suppress(DiskError):
                    self._ledger.disk.remove(path)
            raise

    @contextmanager
    def _swap(self, step: str) -> Iterator[Edit]:
        crash_point(f"{step}.files_written")
        with self._ledger.edit() as edit:
            yield edit
            edit.catalog.parts.sort(key=policy.part_order)
        crash_point(f"{step}.committed")
        self._ledger.publish()
        crash_point(f"{step}.published")

    def _write_part(
        self,
        source: Snapshot,
        table: str,
        chain_id: int | None,
        most_rows: int,
        change: Callable[[pa.Table], pa.Table] | None = None,
    ) -> Part | None:
        number = self._ledger.new_number()
        path = self._shard.cold / part_name(self._shard.number, table, chain_id, number)
        self._written.append(path)
        rows: Iterable[pa.Table]
        rows = source.read(table, source.columns(table), Selection(chain_id=chain_id))
        return write_part(
            self._ledger.disk,
            path,
            map(change, rows) if change else rows,
            number=number,
            table=table,
            chain_id=chain_id,
            most_rows=most_rows,
        )

    def _write_run(self, runs: Sequence[Run], without: Ranges) -> list[Blob]:
        if not any(len(run.pairs) for run in runs):
            return []
        number = self._ledger.new_number()
        self._written.append(path := self._shard.run_path(number))
        return [Blob(number, write_checked(self._ledger.disk, path, merge_runs(runs, without)))]


def keys_in(snapshot: Snapshot) -> Iterator[Pairs]:
    """Work out from the rows themselves the keys that should find them."""
    for rows in snapshot.read("transactions", ["hash", "seq"]):
        yield pairs_of(hash_keys(rows["hash"]), numbers(rows["seq"]))
    for table in TABLES:
        if "key" in TABLES[table].names:
            for rows in snapshot.read(table, ["key"]):
                yield pairs_of(numbers(rows["key"]), np.full(rows.num_rows, NO_ROW))


def _refingerprint(snapshot: Snapshot, rows: pa.Table, fingerprint: Fingerprinter) -> pa.Table:
    """Show the rows to `fingerprint` as loose transactions, one a record."""
    records = rows.select(["chain_id", "block_number", "block_hash"])
    records = records.append_column("timestamp", pc.divide(rows["block_time"].cast("int64"), 1000))
    records = records.append_column("kind", [np.full(rows.num_rows, RecordKind.LOOSE, np.uint8)])
    records = records.append_column("tx_count", [np.ones(rows.num_rows, np.int32)])
    transactions = rows.select(TRANSACTION_SCHEMA.names)
    batch = Batch(conform(records, RECORD_SCHEMA), transactions, snapshot.logs_of(rows))
    made = checked_columns(fingerprint(batch), FINGERPRINTS, rows.num_rows)
    for name in FINGERPRINTS.names:
        rows = rows.set_column(rows.schema.get_field_index(name), name, made[name])
    return rows
