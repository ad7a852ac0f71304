"""The fast form of `pipeline.evm.transfers`: the same transfers in the same order, as columns."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.evm.events import PAYING_CALLS
from pipeline.evm.facts import text
from pipeline.evm.facts.keys import (
    COIN,
    FIRST_CALL_PLACE,
    MINT_PLACE,
    NO_ADDRESS,
    VALUE_PLACE,
    ZERO_ADDRESS,
    MoveKind,
)
from pipeline.evm.facts.logged import NO_MOVES, Logs, Moves, logged_moves
from pipeline.evm.facts.ways import Flags, Integers, Ways
from storage.types.batch import Batch

Known = dict[str, Any]


def move_columns(batch: Batch, known: Known, logs: Logs, ways: Ways) -> Known:
    """`known` holds the row and log columns of `Facts`."""
    failed = known["status"] == 0
    logged, bookkeeping = logged_moves(logs, ways)
    if failed[logged.row].any():
        logged = logged[~failed[logged.row]]
    coin = logged[np.flatnonzero(logged.kind == MoveKind.COIN)]
    coin = coin[ways.among("coin_loggers", logs.address[coin.place], coin.row)]
    silent, unsent = failed.copy(), failed.copy()
    silent[coin.row] = True
    unsent[coin.row[coin.payer == known["sender"][coin.row]]] = True
    taken, given = _inferred(logged, known, ~silent & ~known["traced"])
    unlogged = [_minted(batch, known, ways), _sent(batch, known, unsent), _called(batch, silent)]
    moves = Moves.joined([*unlogged, taken, logged, given])
    moves = moves[np.argsort(moves.row << 32 | np.maximum(moves.place + 1, 0), kind="stable")]
    wrapped = ways.wrapped(moves.row, COIN)
    native = moves.token == COIN
    backing = (moves.kind == MoveKind.COIN) & (
        (moves.payer == wrapped) | (moves.receiver == wrapped)
    )
    moves.kind[backing] = MoveKind.BACKING
    first_log = known["log_offsets"][moves.row]
    return {
        "log_bookkeeping": bookkeeping,
        "move_offsets": np.searchsorted(moves.row, np.arange(len(failed) + 1)),
        "move_log": np.where(moves.place < 0, moves.place, moves.place - first_log),
        "move_kind": moves.kind,
        "move_token": np.where(native, wrapped, moves.token),
        "move_id": moves.token_id,
        "move_from": moves.payer,
        "move_to": moves.receiver,
        "move_amount": moves.amount,
    }


def _coin(row: Integers, place: Any, *rest: Any, kind: MoveKind = MoveKind.COIN) -> Moves:
    return Moves.of(row, place, kind, COIN, 0, *rest)


def _inferred(logged: Moves, known: Known, unseen: Flags) -> tuple[Moves, Moves]:
    """The coin that wraps took, and that unwraps gave, where nothing else shows it."""
    wraps = logged[
        np.flatnonzero((logged.kind == MoveKind.WRAP) | (logged.kind == MoveKind.UNWRAP))
    ]
    row = wraps.row
    paid = (
        (known["value"][row] > 0) & (known["callee"][row] == wraps.token) & ~known["created"][row]
    )
    hidden = unseen[row] & (wraps.amount > 0)
    ins = wraps[hidden & (wraps.kind == MoveKind.WRAP) & ~paid]
    outs = wraps[hidden & (wraps.kind == MoveKind.UNWRAP)]
    return (
        _coin(ins.row, ins.place, ins.receiver, ins.token, ins.amount, kind=MoveKind.INFERRED),
        _coin(outs.row, outs.place, outs.token, outs.payer, outs.amount, kind=MoveKind.INFERRED),
    )


def _minted(batch: Batch, known: Known, ways: Ways) -> Moves:
    minting = ways.among("minting_types", known["tx_type"], np.arange(len(known["value"])))
    mint = batch.transactions["mint"]
    amounts = np.where(
        minting, known["value"], text.floats(mint) if mint.null_count < len(mint) else 0
    )
    row = np.flatnonzero(amounts > 0)
    return _coin(row, MINT_PLACE, ZERO_ADDRESS, known["sender"][row], amounts[row])


def _sent(batch: Batch, known: Known, unsent: Flags) -> Moves:
    row = np.flatnonzero((known["value"] > 0) & ~unsent)
    receiver, kept = known["callee"][row], np.ones(len(row), np.bool_)
    if len(traced := np.flatnonzero(known["traced"][row])):
        roots = batch.calls.select(["to_address", "reverted"]).take(batch.call_offsets[row[traced]])
        kept[traced] = ~roots["reverted"].to_numpy()
        named = receiver[traced]
        receiver[traced] = np.where(named == NO_ADDRESS, text.addresses(roots["to_address"]), named)
    return _coin(row, VALUE_PLACE, known["sender"][row], receiver, known["value"][row])[kept]


def _calls_where(batch: Batch, wanted: Any) -> tuple[Integers, Integers, pa.Table]:
    """The row, index and columns of the wanted inner calls that were not reverted."""
    at = np.flatnonzero(pc.and_not(wanted, batch.calls["reverted"]).to_numpy())
    row = np.searchsorted(batch.call_offsets, at, side="right") - 1
    index = at - batch.call_offsets[row]
    inner = index > 0
    columns = batch.calls.select(["call_type", "from_address", "to_address", "value"])
    return row[inner], index[inner], columns.take(at[inner])


def _called(batch: Batch, silent: Flags) -> Moves:
    if not len(batch.calls):
        return NO_MOVES
    row, index, calls = _calls_where(batch, pc.not_equal(batch.calls["value"], "0"))
    paying = pc.is_in(calls["call_type"], pa.array(PAYING_CALLS)).to_numpy()
    parties = (text.addresses(calls[name]) for name in ("from_address", "to_address"))
    moves = _coin(row, FIRST_CALL_PLACE - index, *parties, text.floats(calls["value"]))
    return moves[paying & ~silent[row]]


def creation_columns(batch: Batch) -> Known:
    """The contracts that inner calls made, and their makers."""
    row, maker, made = NO_MOVES.row, NO_MOVES.payer, NO_MOVES.receiver
    if len(batch.calls):
        row, _, calls = _calls_where(batch, pc.equal(batch.calls["call_type"], "CREATE"))
        maker, made = (text.addresses(calls[name]) for name in ("from_address", "to_address"))
    offsets = np.searchsorted(row, np.arange(len(batch.transactions) + 1))
    return {"made_offsets": offsets, "made_by": maker, "made": made}
