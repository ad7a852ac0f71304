"""Prices, between a batch's stored columns and the moves of `Facts`. NaN is unknown."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.evm.facts.keys import MOST_USD, MoveKind
from storage.types.batch import Batch
from storage.types.schema import overlaid

Floats = NDArray[np.float64]
Known = dict[str, Any]


def price_columns(batch: Batch, known: Known) -> Known:
    """Read the prices that the batch carries. `known` holds the other columns of `Facts`."""
    coin = _floats(batch.transactions, "coin_price")
    row = np.repeat(np.arange(len(coin)), np.diff(known["move_offsets"]))
    price = np.where(known["move_kind"] >= MoveKind.WRAP, coin[row], np.nan)
    limit = MOST_USD / price
    if "price" in batch.logs.schema.names:
        moves, logs = _token_logs(known, row)
        price[moves] = _floats(batch.logs, "price")[logs]
        limit[moves] = _floats(batch.logs, "price_limit")[logs]
    return {"coin_price": coin, "move_price": price, "move_limit": limit}


def with_prices(batch: Batch, known: Known, coin: Floats, price: Floats, most_usd: Floats) -> Batch:
    """Give a batch the stored columns for these prices, but keep those that it carries."""
    row = np.repeat(np.arange(len(coin)), np.diff(known["move_offsets"]))
    held = known["coin_price"]
    coin = np.where(np.isnan(held), coin, held)
    # A power of two is as good a limit, and takes next to no room.
    limit = np.exp2(np.floor(np.log2(np.maximum(most_usd / price, 1))))
    if (kept := ~np.isnan(known["move_price"])).any():
        price = np.where(kept, known["move_price"], price)
        limit = np.where(kept, known["move_limit"], limit)
    is_coin = known["move_token"] == known["coin"][row]
    price = np.where(is_coin, coin[row], price)
    limit = np.where(is_coin, MOST_USD / price, limit)
    moves, logs = _token_logs(known, row)
    by_log = np.full((2, len(batch.logs)), np.nan)
    by_log[0, logs], by_log[1, logs] = price[moves], limit[moves]
    transactions = overlaid(batch.transactions, _table(coin_price=coin))
    logged = overlaid(batch.logs, _table(price=by_log[0], price_limit=by_log[1]))
    return Batch(batch.records, transactions, logged, batch.calls)


def _token_logs(known: Known, row: NDArray[np.int64]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The moves of fungible tokens, and the position in the batch of each one's log."""
    kind = known["move_kind"]
    moves = np.flatnonzero((kind < MoveKind.COIN) & (kind != MoveKind.NFT))
    return moves, known["log_offsets"][row[moves]] + known["move_log"][moves]


def _floats(table: pa.Table, name: str) -> Floats:
    if name not in table.schema.names:
        return np.full(len(table), np.nan)
    return np.array(table[name].to_numpy(), np.float64)


def _table(**columns: Floats) -> pa.Table:
    return pa.table({name: pa.array(each, mask=np.isnan(each)) for name, each in columns.items()})
