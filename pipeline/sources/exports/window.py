"""The four tables for a range of heights, and the small tools that joining them takes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.sources.exports.columns import LINE_BITS, SCHEMAS, Dataset
from pipeline.sources.exports.coverage import Coverage
from storage.types.batch import Indices

Mask = NDArray[np.bool_]


@dataclass
class Origins:
    """What is known of the files that the rows came from, by file number."""

    names: list[str] = field(default_factory=list)
    chains: list[int | None] = field(default_factory=list)  # from its name, or from `--chain`
    log_spans: list[tuple[int, int, Coverage]] = field(default_factory=list)
    has_logs: bool = False

    def add(self, name: str, chain_id: int | None) -> int:
        self.names.append(name.encode(errors="replace").decode())
        self.chains.append(chain_id)
        return len(self.names) - 1

    def of(self, arrivals: Indices, values: Sequence[Any], kind: pa.DataType) -> pa.Array:
        files, places = np.unique(arrivals >> LINE_BITS, return_inverse=True)
        return pa.array([values[file] for file in files.tolist()], kind).take(places)

    def covers(self, heights: Indices, chain_id: int | None = None) -> Mask:
        covered = np.zeros(len(heights), bool)
        low, high = int(heights.min(initial=2**62)), int(heights.max(initial=0))
        for first, last, file in self.log_spans:
            same_chain = chain_id is None or file.chain_id in (None, chain_id)
            if first <= high and last >= low and same_chain:
                covered |= (heights >= first) & (heights <= last)
        return covered


@dataclass(frozen=True)
class Window:
    transactions: pa.Table
    receipts: pa.Table
    logs: pa.Table
    blocks: pa.Table

    @classmethod
    def of(cls, parts: Mapping[Dataset, Sequence[pa.Table]]) -> "Window":
        return cls(
            *(
                pa.concat_tables(parts[dataset]) if parts.get(dataset) else _EMPTY_TABLES[dataset]
                for dataset in SCHEMAS
            )
        )

    @property
    def tables(self) -> tuple[pa.Table, ...]:
        return self.transactions, self.receipts, self.logs, self.blocks

    def where(self, test: Callable[[pa.Table], Mask]) -> "Window":
        return Window(*(kept(table, test(table)) for table in self.tables))

    def between(self, first: int, last: int) -> "Window":
        return self.where(lambda table: (heights_of(table) >= first) & (heights_of(table) <= last))

    def agreeing(self, column: str, value: object) -> "Window":
        """Keep the rows that have this value, or none."""
        return self.where(lambda table: truths(pc.equal(table[column], value), default=True))

    def with_log_hashes(self) -> "Window":
        """Give a log that names no hash that of the one transaction at its block and index."""
        if not self.logs["hash"].null_count:
            return self
        place = ["block_number", "tx_index"]
        hashes = self.transactions.group_by(place, use_threads=False).aggregate(
            [("hash", "min"), ("hash", "max")]
        )
        hashes = hashes.filter(pc.equal(hashes["hash_min"], hashes["hash_max"]))
        asked, known = (
            pc.binary_join_element_wise(*(table[name].cast(pa.string()) for name in place), " ")
            for table in (self.logs, hashes)
        )
        found = hashes["hash_min"].take(pc.index_in(asked, known.combine_chunks()))
        return replace(
            self, logs=with_column(self.logs, "hash", pc.coalesce(self.logs["hash"], found))
        )

    def with_codes(self) -> "Window":
        """Number the transactions' hashes, and give each row its hash's `code`, if it has one."""
        tables = self.tables[:3]
        hashes = pa.chunked_array([c for t in tables for c in t["hash"].chunks], pa.string())
        codes = pc.index_in(hashes, self.transactions["hash"].combine_chunks())
        starts = accumulate(map(len, tables), initial=0)
        transactions, receipts, logs = (
            t.append_column("code", codes.slice(at, len(t)))
            for t, at in zip(tables, starts, strict=False)
        )
        return Window(transactions, receipts, logs, self.blocks)

    def with_chains(self, origins: Origins) -> "Window":
        """Give transactions and blocks a chain: their own, their block's, or their file's."""
        if not self.transactions["chain_id"].null_count + self.blocks["chain_id"].null_count:
            return self
        columns = ["block_hash", "chain_id"]
        told = pa.concat_tables([table.select(columns) for table in self.tables]).drop_null()

        def filled(table: pa.Table) -> pa.Table:
            of_block = told["chain_id"].take(pc.index_in(table["block_hash"], told["block_hash"]))
            of_file = origins.of(table["arrival"].to_numpy(), origins.chains, pa.int64())
            return with_column(table, "chain_id", pc.coalesce(table["chain_id"], of_block, of_file))

        return replace(self, transactions=filled(self.transactions), blocks=filled(self.blocks))

    def branches(self) -> Iterator["Window"]:
        """Split one chain's rows so that each part has one block a height, in chain order.

        An export that ran through a reorg holds both blocks; the later one comes last, and wins.
        """
        columns = ["block_number", "block_hash", "arrival"]
        told = pa.concat_tables([self.transactions.select(columns), self.blocks.select(columns)])
        versions = told.drop_null().group_by(columns[:2], use_threads=False)
        versions = versions.aggregate([("arrival", "max")]).sort_by("arrival_max")
        heights, counts = np.unique(heights_of(versions), return_counts=True)
        first = 0
        for height in heights[counts > 1].tolist():
            yield self.between(first, height - 1)
            rivals = self.between(height, height)
            for block_hash in versions["block_hash"].filter(heights_of(versions) == height):
                yield rivals.agreeing("block_hash", block_hash)
            first = height + 1
        yield self.between(first, 2**62) if first else self


_EMPTY_TABLES = {dataset: schema.empty_table() for dataset, schema in SCHEMAS.items()}


def heights_of(table: pa.Table) -> Indices:
    heights: Indices = table["block_number"].to_numpy()
    return heights


def numbers(column: pa.ChunkedArray | pa.Array, default: int = -1) -> Indices:
    if column.null_count == len(column):
        return np.full(len(column), default)
    column = column if column.type == pa.int64() else column.cast(pa.int64())
    return np.asarray(column.fill_null(default) if column.null_count else column)


def truths(column: pa.ChunkedArray | pa.Array, *, default: bool = False) -> Mask:
    return np.asarray(column.fill_null(default) if column.null_count else column, bool)


def kept(table: pa.Table, keep: Mask) -> pa.Table:
    return table if keep.all() else table.filter(keep)


def taken(table: pa.Table, rows: Indices) -> pa.Table:
    """Take rows, with nulls for -1. Most exports are in order, and then nothing is copied."""
    if len(rows) == len(table) and (rows == np.arange(len(rows))).all():
        return table
    return table.take(pa.array(rows, mask=rows < 0))


def with_column(table: pa.Table, name: str, column: Any) -> pa.Table:
    return table.set_column(table.schema.get_field_index(name), name, column)


def positions(wanted: Indices, among: Indices) -> Indices:
    """Find each wanted key among distinct keys; -1 where it is not."""
    if not len(among):
        return np.full(len(wanted), -1)
    order = np.argsort(among)
    found = order[np.searchsorted(among, wanted, sorter=order).clip(max=len(among) - 1)]
    return np.where(among[found] == wanted, found, -1)


def merged(table: pa.Table, keys: Indices) -> tuple[pa.Table, Indices]:
    """Make one row of those that share a key, with the latest known value of each column."""
    if np.diff(np.sort(keys)).all():
        return table, keys
    ordered = table.append_column("#key", pa.array(keys)).sort_by("arrival")
    groups = ordered.group_by("#key", use_threads=False)
    rows = groups.aggregate([(name, "last") for name in table.column_names])
    columns = [rows[f"{name}_last"] for name in table.column_names]
    return pa.Table.from_arrays(columns, schema=table.schema), rows["#key"].to_numpy()


def first_known(column: pa.ChunkedArray, groups: Indices, count: int) -> pa.ChunkedArray:
    """Give each of `count` groups a value that one of its rows has. Group -1 is none."""
    rows = np.flatnonzero(truths(column.is_valid()) & (groups >= 0))[::-1]
    chosen = np.full(count, -1)
    chosen[groups[rows]] = rows
    return column.take(pa.array(chosen, mask=chosen < 0))
