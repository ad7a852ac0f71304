"""Find the height of logs and receipts that name only their transaction's hash."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.evm.facts.text import buffers, leading_numbers
from pipeline.sources.exports.runs import Sorter, merge
from pipeline.sources.exports.window import with_column
from storage import Store

HASH_KEY = "#hash"
_WINDOW_BYTES = 8 << 20


def keyed_by_hash(table: pa.Table) -> pa.Table:
    keys = leading_numbers(*buffers(table["hash"]), 15).astype(np.int64)
    return table.append_column(HASH_KEY, pa.array(keys))


def placed(
    unplaced: list[Sorter], transactions: Sorter, store: Store | None
) -> Iterator[tuple[int, pa.Table]]:
    """Yield each sorter's number and rows, with a height where their transaction is known."""
    places = Sorter(HASH_KEY)
    for run in transactions.drain():
        for piece in run.pieces():
            transactions.add(piece)
            places.add(keyed_by_hash(piece.select(["hash", "block_number"])))
    groups = [sorter.drain() for sorter in (places, *unplaced)]
    for known, *others in merge(groups, HASH_KEY, _WINDOW_BYTES):
        for number, parts in enumerate(others):
            if parts:
                rows = pa.concat_tables(parts).drop_columns(HASH_KEY)
                if known:
                    rows = _with_heights(rows, pa.concat_tables(known))
                lacking = rows["hash"].filter(rows["block_number"].is_null()).unique().drop_null()
                if store and len(lacking):
                    found = store.find(lacking.to_pylist(), columns=["hash", "block_number"])
                    rows = _with_heights(rows, found.transactions)
                yield number, rows


def _with_heights(rows: pa.Table, known: pa.Table) -> pa.Table:
    heights = known["block_number"].take(pc.index_in(rows["hash"], known["hash"].combine_chunks()))
    return with_column(rows, "block_number", pc.coalesce(rows["block_number"], heights))
