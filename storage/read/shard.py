"""Reading a shard: its files, and snapshots of them that later changes cannot disturb.

A snapshot holds the few files that the head and the catalog name themselves. Those on the
catalog's pages are opened when they are read. If one has been replaced by then, its rows are
read from its successors, which lack only rows that have died since.
"""

import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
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
from storage.files.hot import Entries, Hot
from storage.files.manifest import Blob, Catalog, Head, Page, Part, Segment, load_catalog, load_head
from storage.files.pages import PageFile
from storage.files.policy import part_order
from storage.files.source import MappedFile, Opener
from storage.files.warm import Frame, WarmFile
from storage.read.frames import fewest_frames
from storage.types.batch import CHILDREN, RECORD_SCHEMA, Batch, Indices
from storage.types.errors import DamageError, MissingFileError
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
from storage.types.selection import EVERYTHING, LARGEST, Selection

_ROWS_AT_ONCE = 8192


def shard_folder(root: Path, number: int) -> Path:
    return root / "shards" / f"{number:03}"


class Shard:
    """The paths and open files of one shard. Safe to share between threads."""

    def __init__(self, root: Path, number: int, opener: Opener = MappedFile) -> None:
        self.number = number
        self.opener = opener
        self.path = shard_folder(root, number)
        self.cold = root / "cold"
        self.hot_path = self.path / "hot.mdb"
        self.publishing = threading.Lock()
        self._lock = threading.Lock()
        self._latest: Snapshot | None = None

    @cached_property
    def own_hot(self) -> Hot:
        """Opened when first needed, so that its damage stops only those who need it."""
        return Hot(self.hot_path)

    @property
    def hot(self) -> Hot:
        return self.own_hot

    @property
    def followed(self) -> bool:
        """Whether it is read from a bucket, which has a later state than this folder."""
        return False

    @property
    def elsewhere(self) -> str | None:
        """Name the bucket, if this folder may lack some of the shard's Parquet files."""
        return None

    def index_file(self, name: str) -> Path:
        """Give a local path to read a file of the look-alike index from."""
        return self.path / "index" / name

    def pin(self) -> None:
        """Read this folder's own copy until `unpin`, whoever a bucket says owns the shard."""

    def unpin(self) -> None:
        """End what `pin` began."""

    def segment_path(self, number: int) -> Path:
        return self.path / "warm" / f"{number:08}.log"

    def run_path(self, number: int) -> Path:
        return self.path / "keys" / f"{number:08}.keys"

    def blob_path(self, number: int) -> Path:
        return self.path / "state" / f"{number:08}.state"

    def page_path(self, number: int) -> Path:
        return self.path / f"catalog/{number:08}.page"

    def page_file(self, page: Page) -> PageFile:
        return PageFile(self.page_path(page.number), page.checksum, self.opener)

    def part_file(self, part: Part) -> ColdFile:
        return ColdFile(self.part_path(part), part.checksum, self.opener)

    def part_path(self, part: Part) -> Path:
        return self.cold / part_name(self.number, part.table, part.chain_id, part.number)

    def head(self) -> Head:
        with self.hot.read() as entries:
            return load_head(entries)

    def snapshot(self) -> "Snapshot":
        """Give the shard as it stands, trying again on a newer manifest if a file has just gone."""
        with self._lock:
            while True:
                with self.hot.read() as entries:
                    self._latest = latest = self.snapshot_of(entries)
                if latest.whole or not self.overtaken(latest):
                    return latest

    def held_snapshot(self) -> "Snapshot":
        """Like `snapshot`, but holding every file, for a reader of them all."""
        while True:
            (snapshot := self.snapshot()).hold_all()
            if not self.overtaken(snapshot):
                return snapshot

    def overtaken(self, snapshot: "Snapshot") -> bool:
        """Tell whether a file that could not be held may have been replaced, and not lost."""
        lost = any(isinstance(failure, MissingFileError) for failure in snapshot.failures())
        return lost and self.head().version != snapshot.head.version

    def snapshot_of(self, entries: Entries) -> "Snapshot":
        head, known = load_head(entries), self._latest
        if known and not (known.whole and known.head.epoch == head.epoch and known.shard is self):
            known = None
        if known and known.head.version == head.version:
            return known
        same = known and known.head.catalog_version == head.catalog_version
        return self.open(head, known.catalog if known and same else load_catalog(entries), known)

    def open(self, head: Head, catalog: Catalog, known: "Snapshot | None") -> "Snapshot":
        old = known or Snapshot(self, head, Catalog(), {}, {}, {}, {}, {})
        cold, runs, pages = old.cold, old.runs, old.pages
        if catalog is not old.catalog:
            cold = {p.number: cold.get(p.number) or self.part_file(p) for p in catalog.loose}
            pages = {p.number: pages.get(p.number) or self.page_file(p) for p in catalog.pages}
            runs = {
                run.number: runs.get(run.number)
                or keys.KeyFile(CheckedFile(self.run_path(run.number), run.checksum, self.opener))
                for run in catalog.runs
            }
            for each in (*cold.values(), *pages.values(), *(run.file for run in runs.values())):
                each.hold()
        blobs = {
            blob.number: old.blobs.get(blob.number)
            or CheckedFile(self.blob_path(blob.number), blob.checksum, self.opener)
            for blob in head.blobs
        }
        for each in blobs.values():
            each.hold()
        warm = {}
        for segment in head.segments:
            path = self.segment_path(segment.number)
            warm[segment.number] = old.warm.get(segment.number) or WarmFile(path, self.opener)
            warm[segment.number].reach(segment.end)
        return Snapshot(self, head, catalog, warm, cold, runs, blobs, pages)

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
    cold: dict[int, ColdFile]  # those opened so far
    runs: dict[int, keys.KeyFile]
    blobs: dict[int, CheckedFile]
    pages: dict[int, PageFile]
    hidden: Ranges = Ranges()  # noqa: RUF009 (immutable)
    _fewest: dict[object, list[Frame]] = field(default_factory=dict)  # those found so far

    def file(self, part: Part) -> ColdFile:
        if part.number not in self.cold:
            self.cold[part.number] = self.shard.part_file(part)
        return self.cold[part.number]

    def hold_all(self) -> None:
        for page in self.pages.values():
            with suppress(DamageError):  # raised again by any read that needs the page
                for part in page.parts():
                    self.file(part).hold()

    def named_files(self) -> list[CheckedFile]:
        """List the files that the head and the catalog name, and any opened since."""
        runs = (run.file for run in self.runs.values())
        return [*self.cold.values(), *runs, *self.blobs.values(), *self.pages.values()]

    def checked_files(self) -> list[CheckedFile]:
        """List every file but the warm logs, and those on a damaged page."""
        self.hold_all()
        return self.named_files()

    def failures(self) -> list[Exception]:
        """Tell why files could not be held."""
        files: list[CheckedFile | WarmFile] = [*self.named_files(), *self.warm.values()]
        return [file.failure for file in files if file.failure]

    @cached_property
    def whole(self) -> bool:
        return not self.failures()

    def only(self, *, parts: Iterable[Part] = (), segments: Iterable[Segment] = ()) -> "Snapshot":
        """Narrow the snapshot to some of its files."""
        head = msgspec.structs.replace(self.head, segments=list(segments))
        return replace(self, head=head, catalog=Catalog(loose=list(parts)))

    def frames(self, segment: Segment) -> list[Frame]:
        return self.warm[segment.number].frames(segment)

    def _fewest_frames(self, segment: Segment, bulk: bool) -> list[Frame]:
        key = segment.number, segment.frames, tuple(segment.joined), bulk
        if key not in self._fewest:
            log = self.warm[segment.number]
            self._fewest[key] = fewest_frames(segment, log, self.blobs, bulk=bulk)
        return self._fewest[key]

    def check_frames(self, segment: Segment) -> None:
        for frame in self.frames(segment):
            for name in frame.header.sections:
                frame.section(name)

    def listed(
        self, table: str | None, selection: Selection, page: Page | None = None
    ) -> list[Part | Page]:
        """Give what the catalog itself lists, or one page, as far as it may hold selected rows."""
        catalog = self.catalog
        every: Sequence[Part | Page]
        every = self.pages[page.number].parts() if page else (*catalog.pages, *catalog.loose)
        chain_id = selection.chain_id
        own = [e for e in every if table in (None, e.table) and chain_id in (None, e.chain_id)]
        return selection.may_hold(own)

    def parts(self, table: str | None = None, selection: Selection = EVERYTHING) -> list[Part]:
        """List the files that may hold selected rows, in order."""
        found = self.listed(table, selection)
        for page in [each for each in found if isinstance(each, Page)]:
            found += self.listed(table, selection, page)
        return sorted((each for each in found if isinstance(each, Part)), key=part_order)

    @cached_property
    def signals(self) -> tuple[str, ...]:
        """Name every signal and detail column in the shard."""
        warm = [frame.header.signals for each in self.head.segments for frame in self.frames(each)]
        cold = [each.signals for each in (*self.catalog.pages, *self.catalog.loose)]
        distinct = dict.fromkeys([*cold, *warm])
        return signal_columns(name for names in distinct for name in names)

    def columns(self, table: str) -> list[str]:
        return [*TABLES[table].names, *(self.signals if table == "transactions" else ())]

    def blob(self, blob: Blob) -> memoryview:
        return self.blobs[blob.number].read()

    def checkpoint(self, prefix: str = "", *, preview: bool = True) -> dict[str, bytes]:
        newer = [self.head.preview] if preview and self.head.preview else []
        return decode_checkpoint([self.blob(blob) for blob in (*self.head.layers, *newer)], prefix)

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
        for part in self.parts(table, selection):
            yield from self._read_part(part, columns, selection)

    def _read_part(
        self, part: Part, columns: Sequence[str], selection: Selection
    ) -> Iterator[tuple[pa.Table, Ranges]]:
        # A scan keeps no file, or it would end with every footer in memory.
        scanning = selection.seqs is None and part.number not in self.cold
        file = self.shard.part_file(part) if scanning else self.file(part)
        begun = False
        try:
            for rows in file.read_rows(part, columns, selection):
                yield rows, part.dead
                begun = True
        except MissingFileError:
            latest = self.shard.snapshot()
            rest = Selection(chain_id=part.chain_id, from_seq=part.seqs[0], to_seq=part.seqs[1] + 1)
            successors = latest.parts(part.table, rest)
            if begun or any(each.number == part.number for each in successors):
                raise
            unwanted = part.dead | (Ranges.span(0, LARGEST) - part.span)
            for each in successors:
                stand_in = msgspec.structs.replace(each, dead=unwanted)
                yield from latest._read_part(stand_in, columns, selection)

    def warm_frames(
        self, table: str, columns: Sequence[str], selection: Selection
    ) -> Iterator[tuple[list[Frame], Ranges]]:
        """Yield each segment's frames that may hold selected rows, and its dead rows."""
        by_row, bulk = table in ROW_TABLES, table in CHILDREN or "input" in columns
        for segment in self.head.segments:
            frames = {
                frame.header.number: frame
                for frame in self._fewest_frames(segment, bulk)
                if table in frame.header.tables
                and selection.chain_id in (None, *frame.header.chains)
            }
            headers = [frame.header for frame in frames.values()]
            if not by_row:
                headers = [msgspec.structs.replace(each, seqs=each.records) for each in headers]
            chosen = [frames[header.number] for header in selection.may_hold(headers)]
            yield chosen, segment.dead if by_row else segment.dead_records

    def _read_warm(
        self, table: str, columns: Sequence[str], selection: Selection
    ) -> Iterator[tuple[pa.Table, Ranges]]:
        """Join small frames, since each table costs its reader about the same whatever its size."""
        for frames, dead in self.warm_frames(table, columns, selection):
            waiting, count = [], 0
            for frame in frames:
                waiting.append(frame.read(table, columns))
                count += waiting[-1].num_rows
                if count >= _ROWS_AT_ONCE or frame is frames[-1]:
                    joined = pa.concat_tables(waiting, promote_options="default")
                    yield joined.combine_chunks() if len(waiting) > 1 else joined, dead
                    waiting, count = [], 0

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
