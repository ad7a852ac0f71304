"""Reading a shard: its files, and snapshots of them that later changes cannot disturb."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from storage.files import keys
from storage.files.checked import CheckedFile
from storage.files.checkpoints import decode_checkpoint
from storage.files.cold import ColdFile, part_name
from storage.files.hot import Hot
from storage.files.manifest import Blob, Catalog, Head, Part, Segment, load_catalog, load_head
from storage.files.warm import Frame, WarmFile
from storage.types.batch import CHILDREN, RECORD_SCHEMA, Batch, Indices
from storage.types.errors import MissingFileError
from storage.types.ranges import Ranges
from storage.types.schema import (
    ATTACHED,
    ROW_TABLES,
    TABLES,
    concat,
    conform,
    numbers,
    schema_of,
    signal_columns,
)
from storage.types.selection import EVERYTHING, Selection


def shard_folder(root: Path, number: int) -> Path:
    return root / "shards" / f"{number:03}"


class Shard:
    """The paths and open files of one shard. Safe to share between threads."""

    def __init__(self, root: Path, number: int) -> None:
        self.number = number
        self.path = shard_folder(root, number)
        self.cold = root / "cold"
        self.hot = Hot(self.path / "hot.mdb")
        self.publishing = threading.Lock()
        self._lock = threading.Lock()
        self._latest: Snapshot | None = None

    def segment_path(self, number: int) -> Path:
        return self.path / "warm" / f"{number:08}.log"

    def run_path(self, number: int) -> Path:
        return self.path / "keys" / f"{number:08}.keys"

    def blob_path(self, number: int) -> Path:
        return self.path / "state" / f"{number:08}.state"

    def part_path(self, part: Part) -> Path:
        return self.cold / part_name(self.number, part.table, part.chain_id, part.number)

    def head(self) -> Head:
        with self.hot.read() as entries:
            return load_head(entries)

    def snapshot(self) -> "Snapshot":
        """Map every listed file, trying again on a newer manifest if one has just gone."""
        with self._lock:
            while True:
                known = self._latest
                with self.hot.read() as entries:
                    head = load_head(entries)
                    if known and known.head.version == head.version and known.whole:
                        return known
                    same = known and known.head.catalog_version == head.catalog_version
                    catalog = known.catalog if known and same else load_catalog(entries)
                self._latest = latest = self._open(head, catalog, known)
                lost = any(isinstance(failure, MissingFileError) for failure in latest.failures())
                if not lost or self.head().version == head.version:
                    return latest

    def _open(self, head: Head, catalog: Catalog, known: "Snapshot | None") -> "Snapshot":
        known = known if known and known.whole else None
        old = known or Snapshot(self, head, Catalog(), {}, {}, {}, {})
        cold, runs = old.cold, old.runs
        if catalog is not old.catalog:
            cold = {
                part.number: cold.get(part.number) or ColdFile(self.part_path(part), part.checksum)
                for part in catalog.parts
            }
            runs = {
                run.number: runs.get(run.number)
                or keys.KeyFile(CheckedFile(self.run_path(run.number), run.checksum))
                for run in catalog.runs
            }
        blobs = {
            blob.number: old.blobs.get(blob.number)
            or CheckedFile(self.blob_path(blob.number), blob.checksum)
            for blob in (head.checkpoint, head.orphans)
            if blob
        }
        warm = {}
        for segment in head.segments:
            file = old.warm.get(segment.number) or WarmFile(self.segment_path(segment.number))
            file.reach(segment.end)
            warm[segment.number] = file
        return Snapshot(self, head, catalog, warm, cold, runs, blobs)

    def release(self) -> None:
        """Let go of the mappings, which keep deleted files on the disk."""
        self._latest = None


@dataclass(frozen=True)
class Snapshot:
    """A shard as of one commit. Reads skip dead rows, and any that are `hidden`."""

    shard: Shard
    head: Head
    catalog: Catalog
    warm: dict[int, WarmFile]
    cold: dict[int, ColdFile]
    runs: dict[int, keys.KeyFile]
    blobs: dict[int, CheckedFile]
    hidden: Ranges = Ranges()  # noqa: RUF009 (immutable)

    def checked_files(self) -> list[CheckedFile]:
        return [
            *self.cold.values(),
            *(run.file for run in self.runs.values()),
            *self.blobs.values(),
        ]

    def failures(self) -> list[Exception]:
        files: list[CheckedFile | WarmFile] = [*self.checked_files(), *self.warm.values()]
        return [file.failure for file in files if file.failure]

    @cached_property
    def whole(self) -> bool:
        return not self.failures()

    def only(self, *, parts: Iterable[Part] = (), segments: Iterable[Segment] = ()) -> "Snapshot":
        """Narrow the snapshot to some of its files."""
        head = msgspec.structs.replace(self.head, segments=list(segments))
        return replace(self, head=head, catalog=Catalog(parts=list(parts)))

    def frames(self, segment: Segment) -> list[Frame]:
        return self.warm[segment.number].frames(segment)

    def check_frames(self, segment: Segment) -> None:
        for frame in self.frames(segment):
            for name in frame.header.sections:
                frame.section(name)

    def parts(self, table: str) -> list[Part]:
        return [part for part in self.catalog.parts if part.table == table]

    @cached_property
    def signals(self) -> tuple[str, ...]:
        """Name every signal and detail column in the shard."""
        warm = [frame.header.signals for each in self.head.segments for frame in self.frames(each)]
        distinct = dict.fromkeys([*(part.signals for part in self.catalog.parts), *warm])
        return signal_columns(name for names in distinct for name in names)

    def columns(self, table: str) -> list[str]:
        return [*TABLES[table].names, *(self.signals if table == "transactions" else ())]

    def blob(self, blob: Blob) -> memoryview:
        return self.blobs[blob.number].read()

    def checkpoint(self, prefix: str = "") -> dict[str, bytes]:
        saved = self.head.checkpoint
        return decode_checkpoint(self.blob(saved), prefix) if saved else {}

    def read(
        self, table: str, columns: Sequence[str], selection: Selection = EVERYTHING
    ) -> Iterator[pa.Table]:
        """Yield the selected rows, in the order of `seq` within each chain."""
        schema = schema_of(table, columns)
        needed = [name for name in dict.fromkeys([*columns, *selection.columns]) if name != "shard"]
        hidden = self.hidden if table in ROW_TABLES else Ranges()
        for source in (self._read_cold, self._read_warm):
            for rows, dead in source(table, needed, selection):
                rows = selection.apply(rows, dead | hidden)
                if rows.num_rows:
                    yield self._shape(rows, schema)

    def _shape(self, rows: pa.Table, schema: pa.Schema) -> pa.Table:
        if "shard" in schema.names and "shard" not in rows.schema.names:
            rows = rows.append_column(
                "shard", [np.full(rows.num_rows, self.shard.number, np.int32)]
            )
        return conform(rows, schema)

    def _read_cold(
        self, table: str, columns: Sequence[str], selection: Selection
    ) -> Iterator[tuple[pa.Table, Ranges]]:
        parts = [part for part in self.parts(table) if selection.chain_id in (None, part.chain_id)]
        for index in selection.may_hold([p.seqs for p in parts], [p.blocks for p in parts]):
            part = parts[index]
            for rows in self.cold[part.number].read_rows(part, columns, selection):
                yield rows, part.dead

    def _read_warm(
        self, table: str, columns: Sequence[str], selection: Selection
    ) -> Iterator[tuple[pa.Table, Ranges]]:
        by_row = table in ROW_TABLES
        for segment in self.head.segments:
            frames = [
                frame
                for frame in self.frames(segment)
                if table in frame.header.tables
                and selection.chain_id in (None, *frame.header.chains)
            ]
            seqs = [frame.header.seqs if by_row else frame.header.records for frame in frames]
            for index in selection.may_hold(seqs, [frame.header.blocks for frame in frames]):
                dead = segment.dead if by_row else segment.dead_records
                yield frames[index].read(table, columns), dead

    def collect(self, table: str, columns: Sequence[str], selection: Selection) -> pa.Table:
        """Gather the selected rows with their `seq`, in its order."""
        columns = [*columns, "seq"]
        rows = concat(self.read(table, columns, selection), schema_of(table, columns))
        seqs = numbers(rows["seq"])
        return rows.take(np.argsort(seqs, kind="stable")) if (np.diff(seqs) < 0).any() else rows

    def fetch(self, seqs: Indices, columns: Sequence[str]) -> pa.Table:
        return self.collect("transactions", columns, Selection(seqs=np.unique(seqs)))

    def fetch_rows(self, seqs: Indices) -> Batch:
        return self.with_children(self.fetch(seqs, self.columns("transactions")))

    def with_children(self, rows: pa.Table) -> Batch:
        """Add their logs and other children to rows in the order of `seq`, but no records."""
        children = []
        for table, (count, schema) in CHILDREN.items():
            parents = Selection(seqs=numbers(rows["seq"])[numbers(rows[count]) > 0])
            names = [*schema.names, *ATTACHED[table].names]
            children.append(self.collect(table, names, parents).drop_columns("seq"))
        return Batch(RECORD_SCHEMA.empty_table(), rows, *children)

    def lookup(self, wanted: keys.Keys) -> tuple[Indices, Indices]:
        """Propose rows for keys: each match's place in `wanted`, and its seq."""
        warm = [run for each in self.head.segments for run in self.warm[each.number].runs(each)]
        return keys.lookup([*self.runs.values(), *warm], wanted)

    def locate(
        self, hashes: pa.ChunkedArray, columns: Sequence[str], known: keys.Keys | None = None
    ) -> tuple[Indices, pa.Table]:
        """Find the rows with these hashes: each one's place in `hashes`, and its columns."""
        asked, seqs = self.lookup(keys.hash_keys(hashes) if known is None else known)
        columns = [*columns, "hash", "seq"]
        if not asked.size:
            return asked, schema_of("transactions", columns).empty_table()
        rows = self.fetch(seqs, columns)
        live = np.isin(seqs, numbers(rows["seq"]))
        asked, rows = asked[live], rows.take(numbers(rows["seq"]).searchsorted(seqs[live]))
        same = numbers(pc.equal(rows["hash"], hashes.take(asked))).astype(np.bool_)
        return asked[same], rows.filter(same)
