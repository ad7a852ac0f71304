"""The columns of stored rows.

A further column is one line, and reads as null in older files. Put it in `SCORES` if a row keeps
it when it arrives again, and in `ATTACHED` if the commit is given it for every row. If a source
fills it, put it in its table's schema in `batch`, and in `TRANSACTION_FACTS` to have it merged.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from storage.types.batch import CHILDREN, RECORD_SCHEMA, TRANSACTION_SCHEMA, Batch

FINGERPRINTS = pa.schema(
    [
        ("behaviour_id", pa.uint64()),
        ("features", pa.list_(pa.uint64())),
        ("contracts", pa.list_(pa.uint64())),
    ]
)
OF_ALERT = ("severity", "incident")  # null in a row without an alert; a repair needs them
SCORES = pa.schema(
    [
        ("protocol", pa.string()),
        ("score", pa.float64()),
        ("rarity", pa.float32()),
        ("alert", pa.bool_()),
        *((name, pa.string()) for name in OF_ALERT),
    ]
)
# A price is dollars for a raw unit, and `price_limit` the largest raw amount that it may value.
ATTACHED = {
    "transactions": pa.schema(
        [("coin_price", pa.float64()), ("kind", pa.string()), ("usd", pa.float64())]
    ),
    "logs": pa.schema([("price", pa.float64()), ("price_limit", pa.float64())]),
    "calls": pa.schema([]),
}
TOKEN_FACTS = pa.schema(
    [
        ("address", pa.string()),
        ("symbol", pa.string()),
        ("decimals", pa.int32()),
        ("name", pa.string()),
    ]
)
SIGNAL_PREFIXES = ("signal_", "detail_")

# A child row repeats these columns of its transaction.
INHERITED = {name: name for name in ("chain_id", "block_number", "block_time", "tx_index")}
INHERITED |= {"tx_hash": "hash"}

_PARENT = [TRANSACTION_SCHEMA.field(source).with_name(name) for name, source in INHERITED.items()]
_PLACE = [("shard", pa.int32()), ("seq", pa.int64())]
_KEY = ("key", pa.uint64())


def _of_records(*names: str) -> list[pa.Field]:
    return [RECORD_SCHEMA.field(name) for name in names]


TABLES = {
    "transactions": pa.schema(
        [
            *TRANSACTION_SCHEMA,
            ("selector", pa.string()),
            *FINGERPRINTS,
            *SCORES,
            *ATTACHED["transactions"],
            ("facts", pa.uint32()),
            *_PLACE,
        ]
    ),
    **{
        name: pa.schema([*_PARENT, *own, *ATTACHED[name], *_PLACE])
        for name, (_, own) in CHILDREN.items()
    },
    "blocks": pa.schema(
        [
            *_of_records("chain_id", "block_number", "block_hash", "parent_hash"),
            ("block_time", pa.timestamp("ms")),
            *_of_records("miner", "gas_used", "gas_limit", "base_fee_per_gas"),
            ("transaction_count", pa.int32()),
            *_PLACE,
        ]
    ),
    "rejects": pa.schema([*_of_records("source", "line", "cause", "excerpt"), _KEY, *_PLACE]),
    "signals": pa.schema([*_of_records("chain_id", "timestamp", "signals"), _KEY, *_PLACE]),
    "tokens": pa.schema([*_of_records("chain_id"), *TOKEN_FACTS, *_PLACE]),
}
# These are numbered by transaction; the other tables share a count of records.
ROW_TABLES = ("transactions", *CHILDREN)

# Bit i of `facts` says that column i is known. The order is part of the stored format.
TRANSACTION_FACTS = (
    *("log_count", "status", "block_hash", "block_time", "nonce", "value", "input"),
    *("gas", "gas_price", "tx_type", "gas_used", "to_address", "contract_address"),
    *("call_count", "extra_fee", "mint", "authorizations"),
)
HEADER_FACTS = (
    *("block_hash", "parent_hash", "timestamp", "miner"),
    *("gas_used", "gas_limit", "base_fee_per_gas"),
)
KNOWS_OUTCOME = 0b111  # logs, status and block

# On hex text this is as small as LZ4, in two thirds of the time.
_QUICK_ZSTD = -7


def facts_of(table: pa.Table, names: Sequence[str]) -> NDArray[np.uint32]:
    """Give each row a bit for each of the named columns that is not null."""
    facts = np.zeros(table.num_rows, np.uint32)
    for bit, name in enumerate(names):
        column = table[name]
        if not column.null_count:
            facts |= 1 << bit
        elif column.null_count < len(column):
            facts |= column.is_valid().to_numpy().astype(np.uint32) << bit
    return facts


def signal_columns(names: Iterable[str]) -> tuple[str, ...]:
    """Pick the signal and detail columns, each once."""
    return tuple(name for name in dict.fromkeys(names) if name.startswith(SIGNAL_PREFIXES))


def schema_of(table: str, columns: Iterable[str]) -> pa.Schema:
    fields, fixed = [], TABLES[table]
    for name in dict.fromkeys(columns):
        if name.startswith(SIGNAL_PREFIXES):
            fields.append(pa.field(name, pa.float32()))
        elif (position := fixed.get_field_index(name)) >= 0:
            fields.append(fixed.field(position))
        else:
            raise ValueError(f"{table} has no column {name!r}; it has {', '.join(fixed.names)}")
    return pa.schema(fields)


def conform(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Give a table exactly this schema; a column that it lacks is null."""
    present = set(table.schema.names)
    if (names := schema.names) and present.issuperset(names):
        chosen = table.select(names)  # many times quicker than building a table
        if chosen.schema.equals(schema, check_metadata=True):
            return chosen
    columns = [
        table[field.name] if field.name in present else pa.nulls(table.num_rows, field.type)
        for field in schema
    ]
    return pa.Table.from_arrays(columns, schema=schema)


def overlaid(table: pa.Table, columns: pa.Table) -> pa.Table:
    """Add columns to a table, in place of any with the same names."""
    joined = {name: each[name] for each in (table, columns) for name in each.schema.names}
    return pa.table(joined)


def attached_columns(rows: Batch) -> dict[str, pa.Table]:
    """Pick the `ATTACHED` columns that a batch has, as a commit takes them."""
    found = {}
    for name, schema in ATTACHED.items():
        table = getattr(rows, name)
        if table.num_rows and (names := [n for n in schema.names if n in table.schema.names]):
            found[name] = table.select(names)
    return found


def concat(tables: Iterable[pa.Table], schema: pa.Schema) -> pa.Table:
    return pa.concat_tables(list(tables) or [schema.empty_table()])


def numbers(column: pa.ChunkedArray, null: int = -1) -> NDArray[Any]:
    """View a numeric column in numpy."""
    return np.asarray((column.fill_null(null) if column.null_count else column).to_numpy())


def to_ipc(table: pa.Table, level: int = _QUICK_ZSTD, *, threads: bool = False) -> memoryview:
    sink, codec = pa.BufferOutputStream(), pa.Codec("zstd", level)
    options = pa.ipc.IpcWriteOptions(compression=codec, use_threads=threads)
    with pa.ipc.new_stream(sink, table.schema, options=options) as stream:
        stream.write_table(table)
    return memoryview(sink.getvalue()).cast("B")


@lru_cache(maxsize=64)
def _places_in(first_message: bytes) -> dict[str, int]:
    """Many streams share a schema, and parsing it costs more than a column does."""
    return {
        name: at for at, name in enumerate(pa.ipc.read_schema(pa.py_buffer(first_message)).names)
    }


def from_ipc(data: memoryview, columns: Iterable[str] | None = None) -> pa.Table:
    """Decompress only the wanted columns, of those that are there."""
    buffer, fields = pa.py_buffer(data), None
    if columns is not None:
        places = _places_in(bytes(data[: 8 + int.from_bytes(data[4:8], "little")]))
        fields = sorted({places[name] for name in columns if name in places}) or [0]
    options = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False)
    return pa.ipc.open_stream(buffer, options=options).read_all()
