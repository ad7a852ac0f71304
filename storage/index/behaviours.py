"""The behaviours of a stretch of rows, from the index wherever it lists just the live ones."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from storage.files.manifest import Page, Part
from storage.index.reader import posting_files
from storage.index.runs import Run
from storage.read.reader import StoreReader
from storage.read.shard import Snapshot
from storage.types.batch import Indices
from storage.types.ranges import Ranges
from storage.types.schema import concat, numbers, schema_of
from storage.types.selection import Selection

_COLUMNS = ("behaviour_id", "features")


def behaviours_in(store: StoreReader, shard: int, selection: Selection) -> tuple[pa.Array, int]:
    """Give each behaviour's features once, and count the rows. Select by chain and `seq` only."""
    snapshot, schema = store.snapshots()[shard], schema_of("transactions", _COLUMNS)
    covered, runs = Ranges(), list[tuple[Run, Indices]]()
    for entry, run in posting_files(store, shard).open(Run.load).files:
        if run is not None and entry.first < selection.to_seq and entry.stop > selection.from_seq:
            covered |= Ranges.span(entry.first, entry.stop)
            runs.append((run, np.flatnonzero(run.chains == selection.chain_id)))
    listed = np.concatenate([np.empty(0, np.int64), *(run.seqs[own] for run, own in runs)])
    judged = list(_judged(snapshot, selection, listed.astype(np.int64), covered))
    unsure = [each for each, sure in judged if not sure and isinstance(each, Part)]
    scanned = snapshot.only(parts=unsure, segments=snapshot.head.segments)
    tables = list(scanned.read("transactions", _COLUMNS, selection))
    count = sum(map(len, tables))
    edges = [edge for each, sure in judged if sure for edge in (each.seqs[0], each.seqs[1] + 1)]
    trusted = Ranges(np.sort(np.array(edges, np.int64))) - snapshot.hidden
    trusted &= Ranges.span(selection.from_seq, selection.to_seq)
    for run, own in runs:
        own = own[trusted.holds(run.seqs[own].astype(np.int64))]
        slots = np.unique(run.behaviours.slots[own]).astype(np.int64)
        columns = [run.behaviours.keys[slots], run.features.keys_of(slots)]
        tables.append(pa.table(columns, schema=schema))
        count += len(own)
    rows = concat(tables, schema)
    _, examples = np.unique(numbers(rows["behaviour_id"]), return_index=True)
    return rows["features"].take(examples).combine_chunks(), count


def _judged(
    snapshot: Snapshot,
    selection: Selection,
    listed: Indices,
    covered: Ranges,
    page: Page | None = None,
) -> Iterator[tuple[Part | Page, bool]]:
    """Tell of each page or file whether the index lists all its rows, and no dead one."""
    for each in snapshot.listed("transactions", selection, page):
        start, stop = listed.searchsorted(each.span.edges)
        sure = not (each.dead or stop - start != each.rows or each.span - covered)
        if isinstance(each, Page) and not sure:
            yield from _judged(snapshot, selection, listed, covered, each)
        else:
            yield each, sure
