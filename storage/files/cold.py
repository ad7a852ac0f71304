"""The cold tier: Zstd Parquet files in the order of `seq`, one folder a table and chain.

Row groups are small, so that fetching one row decompresses little. A file of transactions
also carries `copies` of its highest-scoring rows, which Parquet readers step over. The `INDEXES`
of its table lie beside them, so they are written, checked and deleted with it.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any, Protocol

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from storage.files import terms
from storage.files.checked import CheckedFile, CheckedReader, write_checked
from storage.files.copies import FileCopies
from storage.files.disk import Chunk, Disk
from storage.files.manifest import Part
from storage.types.batch import Indices
from storage.types.ranges import Ranges
from storage.types.schema import conform, from_ipc, numbers, signal_columns
from storage.types.selection import LARGEST, Selection

GROUP_ROWS = {"transactions": 4096, "logs": 8192, "calls": 16_384}
_OTHER_GROUP_ROWS = 16_384
_GROUPS_AT_ONCE = 4
_BYTES_AT_ONCE = 64 * 2**20
_PIECE_BYTES = 2**20

_BLOOM = ("hash", "tx_hash")
_DELTA = ("seq", "block_number", "block_time", "tx_index", "log_index")
_DICTIONARY = (
    *("chain_id", "shard", "block_hash", "to_address", "selector", "protocol", "address"),
    *("topic0", "tx_type", "status", "facts", "miner", "source", "call_type", "error"),
    *("kind", "features.list.element"),
)
_STATISTICS = ("chain_id", "seq", "block_number", "block_time", "score")
_PLACE = pa.schema(dict.fromkeys(("seq", "block_number", "block_time"), pa.int64()))


class IndexBuilder(Protocol):
    """Sees all of a file's rows, in order, as they are written."""

    def offer(self, rows: pa.Table) -> None: ...

    def encode(self) -> Chunk: ...


# By table and name. `Part.indexes` tells where each lies; a file may lack any of them.
INDEXES: dict[str, dict[str, Callable[[], IndexBuilder]]] = {
    table: {terms.NAME: partial(terms.TermIndexBuilder, table)} for table in terms.COLUMNS
}


def part_name(shard: int, table: str, chain_id: int | None, number: int) -> str:
    """Give the file's path below `cold/`."""
    chain = "" if chain_id is None else f"chain_id={chain_id}/"
    return f"{table}/{chain}{shard:03}-{number:08}.parquet"


def _options(schema: pa.Schema, group_rows: int) -> dict[str, Any]:
    def among(names: Sequence[str]) -> list[str]:
        return [name for name in names if name in schema.names]

    signals = [name for name in schema.names if name.startswith("signal_")]
    return {
        "compression": "zstd",
        "compression_level": 1,
        "store_schema": False,
        "use_dictionary": [*_DICTIONARY, *signals],
        "column_encoding": dict.fromkeys(among(_DELTA), "DELTA_BINARY_PACKED"),
        "write_statistics": among(_STATISTICS),
        "bloom_filter_options": {name: {"ndv": group_rows, "fpp": 0.002} for name in among(_BLOOM)},
    }


def _whole_groups(tables: Iterable[pa.Table], group_rows: int) -> Iterator[pa.Table]:
    """Cut tables anew into whole row groups, or less if the rows are bulky."""
    waiting: list[pa.Table] = []
    rows = size = 0
    for table in tables:
        waiting.append(table)
        rows, size = rows + table.num_rows, size + table.get_total_buffer_size()
        if rows >= group_rows or size >= _BYTES_AT_ONCE:
            joined, whole = pa.concat_tables(waiting), rows - rows % group_rows or rows
            yield joined[:whole]
            waiting, rows, size = [joined[whole:]], rows - whole, 0
    if rows:
        yield pa.concat_tables(waiting)


class _Encoder:
    """Turns rows into a file's bytes piece by piece, so that the file is never whole in memory."""

    closed = False  # Arrow asks this of the file that it writes to

    def __init__(self, group_rows: int, builders: dict[str, IndexBuilder]) -> None:
        self._group_rows, self._builders = group_rows, builders
        self._pieces: list[bytes] = []
        self.indexes: dict[str, tuple[int, int]] = {}
        self.footer = b""

    def write(self, piece: bytes) -> None:
        self._pieces.append(piece)

    def body(self, schema: pa.Schema, tables: Iterable[pa.Table]) -> Iterator[Chunk]:
        import pyarrow.parquet as pq

        # Buffered, or each page's header would be a call into Python.
        sink = pa.BufferedOutputStream(pa.PythonFile(self, "w"), _PIECE_BYTES)
        with pq.ParquetWriter(sink, schema, **_options(schema, self._group_rows)) as writer:
            for rows in tables:
                writer.write_table(rows, row_group_size=self._group_rows)
                for builder in self._builders.values():
                    builder.offer(rows)
                pieces, self._pieces = self._pieces, []
                yield from pieces
        size = sink.tell()
        sink.detach()
        rest = b"".join(self._pieces)
        self.footer = rest[-8 - int.from_bytes(rest[-8:-4], "little") :]
        yield rest[: -len(self.footer)]
        size -= len(self.footer)
        for name, builder in self._builders.items():
            yield bytes(-size % 8)
            yield (data := builder.encode())
            start = size + -size % 8
            size = start + len(data)
            self.indexes[name] = start, size


def write_part(
    disk: Disk,
    path: Path,
    tables: Iterable[pa.Table],
    *,
    number: int,
    table: str,
    chain_id: int | None,
    most_rows: int,
) -> Part | None:
    """Write tables of one schema as a file, unless they have no rows."""
    group_rows = GROUP_ROWS.get(table, _OTHER_GROUP_ROWS)
    groups = _whole_groups(tables, group_rows)
    if (first := next(groups, None)) is None:
        return None
    schema, groups = first.schema, chain([first], groups)
    builders = {name: make() for name, make in INDEXES.get(table, {}).items()}
    best = FileCopies(most_rows)
    if table == "transactions" and best.worthwhile:
        builders["best"] = best
    encoder, edges, scores = _Encoder(group_rows, builders), [], []

    def measured(rows: pa.Table) -> pa.Table:
        seqs, blocks, times = (numbers(column) for column in conform(rows, _PLACE).columns)
        oldest = times.min(initial=LARGEST, where=times >= 0)
        edges.append(
            (len(seqs), seqs[0], seqs[-1], blocks.min(), blocks.max(), oldest, times.max())
        )
        scores.append(numbers(rows["score"]).max() if "score" in schema.names else math.inf)
        return rows

    body = encoder.body(schema, map(measured, groups))
    checksum = write_checked(disk, path, body, lambda: encoder.footer)
    counts, firsts, lasts, lowest, greatest, oldest, newest = np.array(edges).T.tolist()
    copies = best.placed(encoder.indexes.pop("best")[0]) if "best" in builders else []
    return Part(
        number=number,
        table=table,
        chain_id=chain_id,
        checksum=checksum,
        rows=sum(counts),
        seqs=(firsts[0], lasts[-1]),
        blocks=(min(lowest), max(greatest)),
        oldest=min(*oldest, max(newest)) // 1000,
        newest=max(newest) // 1000,
        top_score=float(max(scores)),
        signals=signal_columns(schema.names),
        width=len(schema),
        best=copies[0].place if copies else None,
        copies=tuple(copies[1:]),
        indexes=encoder.indexes,
    )


class ColdFile(CheckedFile):
    @cached_property
    def _metadata(self) -> Any:
        import pyarrow.parquet as pq

        return pq.read_metadata(CheckedReader(self))

    def _bounds(self, column: str) -> NDArray[Any]:
        """Give the least and the greatest value in each row group, as two rows; -1 if all null."""
        metadata = self._metadata
        position = metadata.schema.names.index(column)
        groups = (metadata.row_group(group) for group in range(metadata.num_row_groups))
        statistics = (group.column(position).statistics for group in groups)
        pairs = [(s.min_raw, s.max_raw) if s and s.has_min_max else (-1, -1) for s in statistics]
        return np.array(pairs).T

    def with_bounds(self, part: Part) -> Part:
        """Add the bounds that format 1 did not list, from the footer."""
        names, oldest, top_score = self._metadata.schema.names, -1, math.inf
        if "block_time" in names:
            known = [time // 1000 for time in self._bounds("block_time")[0].tolist() if time >= 0]
            oldest = min(known, default=-1)
        if "score" in names:
            top_score = float(self._bounds("score").max())
        return msgspec.structs.replace(part, oldest=oldest, top_score=top_score)

    @cached_property
    def _seq_bounds(self) -> Indices:
        return self._bounds("seq")

    def read_rows(
        self, part: Part, columns: Sequence[str], selection: Selection
    ) -> Iterator[pa.Table]:
        """Yield the row groups that may hold wanted rows, a few at a time."""
        copied = None if selection.seqs is None else self._from_best(part, columns, selection.seqs)
        return (
            self._read_groups(columns, selection, part.dead) if copied is None else iter([copied])
        )

    def _read_groups(
        self, columns: Sequence[str], selection: Selection, dead: Ranges
    ) -> Iterator[pa.Table]:
        import pyarrow.parquet as pq

        wanted = selection.may_hold_seqs(*self._seq_bounds) & ~dead.covers(*self._seq_bounds)
        if selection.blocks:
            wanted &= selection.may_hold_blocks(*self._bounds("block_number"))
        if selection.times:
            wanted &= selection.may_hold_times(*self._bounds("block_time") // 1000)
        if selection.min_score is not None:
            wanted &= self._bounds("score")[1] >= selection.min_score
        groups = np.flatnonzero(wanted).tolist()
        file = pq.ParquetFile(CheckedReader(self), metadata=self._metadata, pre_buffer=False)
        for start in range(0, len(groups), _GROUPS_AT_ONCE):
            chosen = groups[start : start + _GROUPS_AT_ONCE]
            yield file.read_row_groups(chosen, columns=columns, use_threads=False)

    def read_best(self, place: tuple[int, int], columns: Sequence[str]) -> pa.Table:
        """Give the copy of the highest-scoring rows, best first, dead ones included."""
        return from_ipc(self.read(*place), columns)

    def _from_best(self, part: Part, columns: Sequence[str], seqs: Indices) -> pa.Table | None:
        """Serve the file's share of `seqs` from the copy, if all of it is there."""
        if part.best:
            seqs = np.sort(seqs[part.span.holds(seqs)])
            seqs = seqs[np.diff(seqs, prepend=-1) > 0]  # `np.unique` hashes, which is far slower
            copied = numbers(self.read_best(part.best, ["seq"])["seq"])
            _, places, _ = np.intersect1d(copied, seqs, assume_unique=True, return_indices=True)
            if len(places) == len(seqs):
                return self.read_best(part.best, columns).take(places)
        return None
