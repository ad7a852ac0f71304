"""The columnar batch that every source yields and every stage reads.

Arrow tables nest by counts: a record owns the next `tx_count` transactions, and a transaction
the next rows of each table in `CHILDREN`, such as `log_count` logs. Hashes, addresses and bytes
are lower-case 0x text, 256-bit amounts decimal text, and null is unknown. Stages may add columns.
"""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


class RecordKind(IntEnum):
    BLOCK = 0  # a whole block
    LOOSE = 1  # transactions of one height, without the rest of their block
    RETRACT = 2  # drop every block above `block_number`
    SIGNALS = 3  # from a producer: regime signals, or a price
    REJECT = 4  # input that could not be read
    TOKEN = 5  # what is known of a token
    TRACE = 6  # a trace without its transaction: one row, with what the root call tells


# How the `signals` of a price begin. A regime's signals hold no object, so theirs never do.
PRICE_SIGNAL = '{"price":{'

RECORD_SCHEMA = pa.schema(
    [
        ("kind", pa.uint8()),
        ("chain_id", pa.int64()),
        ("block_number", pa.int64()),
        ("block_hash", pa.string()),
        ("parent_hash", pa.string()),
        ("timestamp", pa.int64()),  # Unix seconds
        ("tx_count", pa.int32()),  # never null
        ("miner", pa.string()),
        ("gas_used", pa.uint64()),
        ("gas_limit", pa.uint64()),
        ("base_fee_per_gas", pa.string()),
        ("signals", pa.string()),  # a JSON object
        ("source", pa.string()),  # a file, a node, or a topic and partition
        ("line", pa.int64()),  # counted from 1, or a Kafka offset
        ("cause", pa.string()),
        ("excerpt", pa.string()),
        ("token", pa.string()),  # a JSON object: address, symbol, decimals and name
    ]
)

TRANSACTION_SCHEMA = pa.schema(
    [
        ("chain_id", pa.int64()),
        ("block_number", pa.int64()),
        ("block_hash", pa.string()),
        ("block_time", pa.timestamp("ms")),  # UTC
        ("tx_index", pa.int64()),
        ("hash", pa.string()),
        ("from_address", pa.string()),
        ("to_address", pa.string()),
        ("nonce", pa.uint64()),
        ("value", pa.string()),
        ("input", pa.string()),
        ("gas", pa.uint64()),
        ("gas_price", pa.string()),  # the price paid, where the source tells it
        ("tx_type", pa.int64()),
        ("gas_used", pa.uint64()),
        ("status", pa.int8()),
        ("contract_address", pa.string()),
        ("log_count", pa.int32()),  # null when the logs are unknown
        ("call_count", pa.int32()),  # null when not traced; the root call counts
        ("extra_fee", pa.string()),  # wei paid beyond gas_used x gas_price: rollup fees, blob gas
        ("mint", pa.string()),  # the coin that a deposit mints
        ("authorizations", pa.string()),  # EIP-7702, as a JSON list
    ]
)

LOG_SCHEMA = pa.schema(
    [
        ("log_index", pa.int64()),
        ("address", pa.string()),
        ("topic0", pa.string()),
        ("topic1", pa.string()),
        ("topic2", pa.string()),
        ("topic3", pa.string()),
        ("data", pa.string()),
    ]
)

# A trace's calls in pre-order.
CALL_SCHEMA = pa.schema(
    [
        ("call_index", pa.int32()),  # 0 is the root
        ("depth", pa.int16()),
        ("call_type", pa.string()),  # CREATE2 is spelled CREATE, since tracers disagree
        ("from_address", pa.string()),
        ("to_address", pa.string()),
        ("value", pa.string()),  # never null
        ("input", pa.string()),  # its first 260 bytes; 4 of the root's, and none of a CREATE's
        ("error", pa.string()),
        ("reverted", pa.bool_()),  # it or an ancestor failed
    ]
)
_NO_CALLS = CALL_SCHEMA.empty_table()

# The tables whose rows belong to a transaction, each with the column that counts them.
# Each is also a field of `Batch`, in this order.
CHILDREN = {"logs": ("log_count", LOG_SCHEMA), "calls": ("call_count", CALL_SCHEMA)}

Indices = NDArray[np.int64]


def offsets_of(counts: Indices) -> Indices:
    """Turn n counts into the n + 1 boundaries of a ragged array."""
    offsets = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def positions_of(firsts: Indices, lengths: Indices) -> Indices:
    """List the positions in stretches of the given starts and lengths, one after the other."""
    bounds = offsets_of(lengths)
    return np.repeat(firsts.astype(np.int64) - bounds[:-1], lengths) + np.arange(bounds[-1])


def children_of(offsets: Indices, parents: Indices) -> Indices:
    """List the positions that the given parents own in a ragged array, in their order.

    >>> children_of(np.array([0, 2, 2, 5]), np.array([2, 0])).tolist()
    [2, 3, 4, 0, 1]
    """
    return positions_of(offsets[parents], offsets[parents + 1] - offsets[parents])


def widened(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Add, as nulls, the schema's columns that a table lacks."""
    present = set(table.schema.names)
    for column in schema:
        if column.name not in present:
            table = table.append_column(column, pa.nulls(table.num_rows, column.type))
    return table


def table_of(columns: Mapping[str, Any], schema: pa.Schema) -> pa.Table:
    """Make a table of this schema. A column that is not given is null."""
    rows = len(next(iter(columns.values())))
    lacking = {each.name: pa.nulls(rows, each.type) for each in schema if each.name not in columns}
    return pa.table({**columns, **lacking}, schema)


def _count_offsets(counts: pa.ChunkedArray) -> Indices:
    return offsets_of((counts.fill_null(0) if counts.null_count else counts).to_numpy())


@dataclass(frozen=True, eq=False)
class Batch:
    """Records in arrival order, with their transactions, logs and calls."""

    records: pa.Table
    transactions: pa.Table
    logs: pa.Table = field(default_factory=LOG_SCHEMA.empty_table)
    calls: pa.Table = field(default_factory=lambda: _NO_CALLS)

    @classmethod
    def empty(cls) -> "Batch":
        return cls(RECORD_SCHEMA.empty_table(), TRANSACTION_SCHEMA.empty_table())

    @classmethod
    def reject(cls, *, source: str, line: int | None, cause: str, excerpt: str = "") -> "Batch":
        """Make a batch of one record that could not be read."""
        texts = {"source": source, "cause": cause, "excerpt": excerpt[:200]}
        # A file name or a cut-off line may hold lone surrogates, which Arrow refuses.
        row = {key: text.encode(errors="replace").decode() for key, text in texts.items()}
        record = {"kind": RecordKind.REJECT, "tx_count": 0, "line": line, **row}
        return cls(pa.Table.from_pylist([record], RECORD_SCHEMA), TRANSACTION_SCHEMA.empty_table())

    @classmethod
    def concat(cls, batches: Sequence["Batch"]) -> "Batch":
        if len(batches) <= 1:
            return batches[0] if batches else cls.empty()
        parts = zip(*((b.records, b.transactions, *b.children) for b in batches), strict=True)
        return cls(*(pa.concat_tables(tables, promote_options="default") for tables in parts))

    def joined(self) -> "Batch":
        """Give each column as one array: every later stage pays for each piece."""
        tables = (self.records, self.transactions, *self.children)
        return Batch(*(table.combine_chunks() for table in tables))

    def widened(self) -> "Batch":
        """Add, as nulls, the columns that an older source or file did not know."""
        tables = (self.records, self.transactions, *self.children)
        schemas = (RECORD_SCHEMA, TRANSACTION_SCHEMA, *(own for _, own in CHILDREN.values()))
        wide = list(map(widened, tables, schemas))
        return self if all(map(operator.is_, wide, tables)) else Batch(*wide)

    @property
    def children(self) -> list[pa.Table]:
        return [getattr(self, name) for name in CHILDREN]

    @cached_property
    def tx_offsets(self) -> Indices:
        """Record i owns transactions `tx_offsets[i]:tx_offsets[i + 1]`."""
        return _count_offsets(self.records["tx_count"])

    @cached_property
    def offsets(self) -> dict[str, Indices]:
        """For each child table, transaction i owns rows `offsets[i]:offsets[i + 1]`."""
        return {name: _count_offsets(self.transactions[n]) for name, (n, _) in CHILDREN.items()}

    @property
    def log_offsets(self) -> Indices:
        return self.offsets["logs"]

    @property
    def call_offsets(self) -> Indices:
        return self.offsets["calls"]

    def slice(self, start: int, stop: int) -> "Batch":
        """Keep records `start:stop`, without copying."""
        if start == 0 and stop >= self.records.num_rows:
            return self
        first, last = self.tx_offsets[[start, min(stop, self.records.num_rows)]].tolist()
        children = (getattr(self, name)[at[first] : at[last]] for name, at in self.offsets.items())
        return Batch(self.records[start:stop], self.transactions[first:last], *children)

    def take(self, records: Indices) -> "Batch":
        """Keep the given records, in the given order."""
        rows = children_of(self.tx_offsets, records)
        return self.take_transactions(rows, self.records.take(records))

    def take_transactions(self, rows: Indices, records: pa.Table) -> "Batch":
        """Put the given transactions, with their children, under other records."""
        places = {name: children_of(offsets, rows) for name, offsets in self.offsets.items()}
        children = (getattr(self, name).take(places[name]) for name in CHILDREN)
        return Batch(records, self.transactions.take(rows), *children)

    def filter_transactions(self, keep: NDArray[np.bool_]) -> "Batch":
        """Keep every record, but only the marked transactions."""
        if keep.all():
            return self
        counts = np.diff(offsets_of(keep.astype(np.int64))[self.tx_offsets])
        position = self.records.schema.get_field_index("tx_count")
        records = self.records.set_column(position, "tx_count", pa.array(counts, pa.int32()))
        return self.take_transactions(np.flatnonzero(keep), records)
