"""Stored transactions, brought back so that logs, receipts or blocks can complete them."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.sources.exports.columns import SCHEMAS, Dataset
from pipeline.sources.exports.window import Origins, Window, heights_of, numbers, truths
from storage import Store
from storage.types.batch import TRANSACTION_SCHEMA, Indices

# Blocks alone are small rows that each bring back hundreds.
_HEIGHTS_AT_ONCE = 128


def with_stored(window: Window, store: Store | None, origins: Origins) -> Iterator[Window]:
    """Add the store's transactions at the heights for which the input has none."""
    if store is None:
        yield window
        return
    is_empty = (numbers(window.blocks["tx_count"]) == 0) | truths(
        pc.equal(window.blocks["gas_used"], 0)
    )
    told = [*map(heights_of, (window.logs, window.receipts)), heights_of(window.blocks)[~is_empty]]
    given = heights_of(window.transactions)
    wanted = np.setdiff1d(np.concatenate(told), given)
    if not len(wanted):
        yield window
        return
    starts = [0, *wanted[_HEIGHTS_AT_ONCE::_HEIGHTS_AT_ONCE].tolist(), 2**62 + 1]
    for first, stop in itertools.pairwise(starts):
        part = window.between(first, stop - 1)
        heights = wanted[(wanted >= first) & (wanted < stop)]
        # A block that a logs file leaves out gains something too: it has no logs.
        near = np.unique(heights[:, None] + np.arange(-8, 9))
        near = near[(near >= first) & (near < stop) & origins.covers(near)]
        rows = _rows_at(store, np.setdiff1d(np.union1d(heights, near), given), part, origins)
        yield replace(part, transactions=pa.concat_tables([part.transactions, rows]))


def _rows_at(store: Store, heights: Indices, window: Window, origins: Origins) -> pa.Table:
    span = (int(heights[0]), int(heights[-1]))
    found = [
        table.filter(np.isin(heights_of(table), heights)).select(TRANSACTION_SCHEMA.names)
        for shard in range(store.shards)
        for table in store.scan(shard, TRANSACTION_SCHEMA.names, blocks=span)
    ]
    rows = pa.concat_tables(found) if found else TRANSACTION_SCHEMA.empty_table()
    # Other chains have the same heights: keep those that the input points to.
    blocks = window.with_chains(origins).blocks
    hashes = pa.concat_arrays([t["hash"].combine_chunks() for t in (window.logs, window.receipts)])
    is_named = truths(pc.is_in(rows["hash"], hashes)) | truths(
        pc.is_in(rows["block_hash"], blocks["block_hash"].combine_chunks(), skip_nulls=True)
    )
    chains = numbers(rows["chain_id"])
    hashless = numbers(window.logs["arrival"].filter(window.logs["hash"].is_null()))
    is_named = is_named | np.isin(chains, numbers(origins.of(hashless, origins.chains, pa.int64())))
    rows = rows.filter(np.isin(chains, np.union1d(chains[is_named], numbers(blocks["chain_id"]))))
    arrival = min(pc.min(t["arrival"]).as_py() for t in window.tables if len(t))
    return _as_input(rows, arrival)


def _as_input(rows: pa.Table, arrival: int) -> pa.Table:
    columns = {
        **dict(zip(rows.column_names, rows.columns, strict=True)),
        "timestamp": pc.divide(rows["block_time"].cast(pa.timestamp("ms")).cast(pa.int64()), 1000),
        "paid": pa.nulls(len(rows), pa.string()),
        "has_stored_logs": rows["log_count"].is_valid().cast(pa.int8()),
        "created": rows["contract_address"],
        "arrival": np.full(len(rows), arrival),
    }
    return pa.table(columns, SCHEMAS[Dataset.TRANSACTIONS])
