"""Listing Parquet files that no manifest lists, and saving the sound rows of damaged ones."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from zlib_ng.zlib_ng import crc32

from storage.files.checked import BLOCK_BYTES, CheckedReader, Checksum
from storage.files.cold import ColdFile, part_name, write_part
from storage.files.manifest import Bounded, ChainTotals, Part
from storage.files.source import map_file
from storage.repair.draft import Draft, number_of
from storage.types.batch import CHILDREN, Indices
from storage.types.errors import DamageError
from storage.types.ranges import Ranges
from storage.types.schema import (
    TRANSACTION_FACTS,
    numbers,
    overlaid,
    signal_columns,
)
from storage.types.selection import EVERYTHING, Selection

_UNREADABLE = (DamageError, OSError, pa.ArrowException)


def part_in(path: Path, cold: Path) -> Part:
    """Work out a file's entry from the file. Where its indexes lie is not known, so it has none."""
    data = memoryview(map_file(path, 12)).cast("B")
    summed = max(len(data) - 8 - int.from_bytes(data[-8:-4], "little"), 0)
    body = summed - 4 * math.ceil(summed / (BLOCK_BYTES + 4))
    file = ColdFile(path, Checksum(len(data), body, crc32(data[body:])))
    parquet = pq.ParquetFile(pa.py_buffer(data))
    names = parquet.schema_arrow.names
    place = parquet.read([name for name in ("seq", "block_number") if name in names])
    seqs = numbers(place["seq"])
    blocks = numbers(place["block_number"]) if "block_number" in names else np.array([-1])
    times = parquet.read(["block_time"])[0].cast(pa.int64()) if "block_time" in names else None
    table, *chain, _ = path.relative_to(cold).parts
    part = Part(
        number=number_of(path),
        table=table,
        chain_id=int(chain[0].partition("=")[2]) if chain else None,
        checksum=file.checksum,
        rows=len(seqs),
        seqs=(int(seqs[0]), int(seqs[-1])),
        blocks=(int(blocks.min()), int(blocks.max())),
        newest=-1 if times is None else int(numbers(times).max()) // 1000,
        signals=signal_columns(names),
        width=len(names),
    )
    return file.with_bounds(part)


def adopt_parts(draft: Draft, paths: Iterable[Path], within: Ranges) -> list[Part]:
    """List the files whose rows no other has. A merge's result goes before what it replaced."""
    adopted = []
    for path in sorted(paths, key=number_of, reverse=True):
        try:
            part = part_in(path, draft.shard.cold)
        except _UNREADABLE as error:
            draft.shop.note(path, f"it cannot be read ({error})", lost="any rows that it held")
            continue
        kin = (
            p for p in draft.catalog.loose if (p.table, p.chain_id) == (part.table, part.chain_id)
        )
        if part.span & within and not any(
            other.seqs[0] <= part.seqs[1] and part.seqs[0] <= other.seqs[1] for other in kin
        ):
            draft.catalog.loose.append(part)
            adopted.append(part)
    draft.adopted += adopted
    draft.rows_changed = True
    return adopted


def _groups(draft: Draft, part: Part) -> Iterator[pa.Table]:
    """Yield the row groups that pass their checksums."""
    file = draft.shard.part_file(part)
    try:
        metadata = pq.read_metadata(pa.py_buffer(file.tail))
    except _UNREADABLE:
        return
    parquet = pq.ParquetFile(CheckedReader(file), metadata=metadata, pre_buffer=False)
    for group in range(parquet.num_row_groups):
        with suppress(*_UNREADABLE):
            yield parquet.read_row_group(group, use_threads=False)


def _replace(draft: Draft, part: Part, tables: Iterable[pa.Table]) -> Part | None:
    number = draft.new_number()
    path = draft.shard.cold / part_name(draft.shard.number, part.table, part.chain_id, number)
    place = {"number": number, "most_rows": part.rows}
    new = write_part(
        draft.shop.disk, path, tables, table=part.table, chain_id=part.chain_id, **place
    )
    draft.catalog.loose.remove(part)
    if new:
        new.dead, new.refreshed_to = part.dead & new.span, part.refreshed_to
        draft.catalog.loose.append(new)
    return new


def mend_part(draft: Draft, part: Part, problem: str) -> None:
    new = _replace(draft, part, _groups(draft, part))
    if new and part in draft.adopted:
        draft.adopted.append(new)
    kept, draft.rows_changed = new.rows if new else 0, True
    rebuilt = f"a file of its {kept:,} sound rows" if kept else None
    count = f"{part.rows - kept:,}"
    # Their rows cannot be counted against its own: the merge dropped the dead ones.
    if not new and _adopt_sources(draft, part):
        rebuilt, count = "the rows of the files that it was merged from", "any others"
    lost = f"{count} of its {part.rows:,} rows of {part.table}"
    draft.shop.note(
        draft.shard.part_path(part),
        problem,
        rebuilt=rebuilt,
        lost=f"{lost}{lose_from(draft, part)}: ingest them again" if kept < part.rows else None,
    )


def _adopt_sources(draft: Draft, merged: Part) -> list[Part]:
    """A plain copy of a running store may lack a merged file, but hold some that it was made of."""
    listed = {draft.shard.part_path(part) for part in draft.catalog.loose}
    folder = draft.shard.part_path(merged).parent
    older = [p for p in draft.files() if p.parent == folder and number_of(p) < merged.number]
    sources = []
    for part in adopt_parts(draft, set(older) - listed, merged.span):
        try:
            draft.shard.part_file(part).read()
        except DamageError:
            draft.catalog.loose.remove(part)
        else:
            part.dead = merged.dead & part.span
            sources.append(part)
    return sources


def lose_from(draft: Draft, part: Bounded) -> str:
    """Record that a file's heights lack rows, but for pruned ones, and say where they are."""
    if part.chain_id is None:
        return ""
    first, last = part.blocks
    pruned_below = draft.head.chains.get(part.chain_id, ChainTotals()).pruned_below or 0
    if last >= pruned_below:
        draft.shop.lost_heights[part.chain_id].append((max(first, pruned_below), last))
    return f" of chain {part.chain_id}" + (f" in blocks {first} to {last}" if last >= 0 else "")


def match_children(draft: Draft, chain_id: int, table: str) -> int:
    """Drop children without a parent, and make those of a parent that lacks some unknown.

    The transaction then gains them when it is ingested again. Gives how many lack some.
    """
    count, whole, lacking = CHILDREN[table][0], Ranges(), 0
    own = [part for part in draft.catalog.loose if part.chain_id == chain_id]
    children = [part for part in own if part.table == table]
    for part in (part for part in own if part.table == "transactions"):
        snapshot = draft.snapshot()
        parents = snapshot.only(parts=[part]).collect("transactions", [count], EVERYTHING)
        span = Selection(from_seq=part.seqs[0], to_seq=part.seqs[1] + 1)
        found = numbers(snapshot.only(parts=children).collect(table, [], span)["seq"])
        seqs = numbers(parents["seq"])
        short = found.searchsorted(seqs, "right") - found.searchsorted(seqs) != numbers(
            parents[count], 0
        )
        whole |= Ranges.of(seqs[~short])
        if short.any():
            lacking += int(short.sum())
            _replace(draft, part, (_without(g, count, seqs[short]) for g in _groups(draft, part)))
    for part in children:
        held = draft.snapshot().only(parts=[part]).collect(table, [], EVERYTHING)
        if strays := Ranges.of(numbers(held["seq"])) - whole:
            draft.shop.set_aside(draft.shard.part_path(part), copy=True)
            part.dead |= strays
    return lacking


def _without(rows: pa.Table, count: str, seqs: Indices) -> pa.Table:
    short = np.isin(numbers(rows["seq"]), seqs)
    known = np.where(short, ~np.uint32(1 << TRANSACTION_FACTS.index(count)), ~np.uint32(0))
    facts = numbers(rows["facts"], 0) & known
    return overlaid(rows, pa.table({count: pc.if_else(short, None, rows[count]), "facts": facts}))
