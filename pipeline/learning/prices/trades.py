"""The trades in a batch: one asset into a contract, and another out of it.

Both sides are transfers, which only the tokens themselves can log. An event merely says where to
look, so one from a contract that moved nothing is no trade.
"""

from typing import NamedTuple

import numpy as np

from pipeline.evm.events import Event, events
from pipeline.evm.facts.columns import Facts, Floats, Integers, Keys
from pipeline.evm.facts.keys import ZERO_ADDRESS, MoveKind
from pipeline.evm.facts.logged import combined
from pipeline.learning.triage.ragged import first_match

_SWAPS = {np.uint64(event.key): event for event in events("swap")}
_SWAP_KEYS = np.array(list(_SWAPS))
_LOAN_KEYS = np.array([event.key for event in events("flash_loan")], np.uint64)


class Trades(NamedTuple):
    """In the order of their rows. Each side is a position among the moves."""

    row: Integers
    paid: Integers
    got: Integers


class _Legs(NamedTuple):
    """Fungible moves. A token is the payer of its own mints and the receiver of its burns."""

    move: Integers
    row: Integers
    token: Keys
    payer: Keys
    receiver: Keys
    amount: Floats


def trades_of(facts: Facts, move_row: Integers) -> Trades:
    """Find swaps, and deposits for a receipt token or their reverse."""
    swaps = np.flatnonzero(np.isin(facts.log_event, _SWAP_KEYS))
    swap_row = _rows_of(facts, swaps)
    legs = _legs(facts, move_row, swap_row)
    ins, outs = combined(legs.row, legs.receiver), combined(legs.row, legs.payer)
    pools = combined(swap_row, facts.log_address[swaps])
    found = np.hstack(
        [_stated(facts, swaps, pools, legs, ins, outs), _sole(pools, legs, ins, outs)]
    )
    paid, got = found[:, np.unique(found[0], return_index=True)[1]]
    # There and back in one transaction is a wash, or a pool being bent. So is A for A.
    sold, bought = legs.token[paid], legs.token[got]
    one_way = ~np.isin(combined(ins[paid], sold, bought), combined(ins[paid], bought, sold))
    return Trades(legs.row[paid[one_way]], legs.move[paid[one_way]], legs.move[got[one_way]])


def _rows_of(facts: Facts, logs: Integers) -> Integers:
    return np.searchsorted(facts.log_offsets, logs, side="right") - 1


def _legs(facts: Facts, move_row: Integers, swap_row: Integers) -> _Legs:
    token, kind = facts.move_token, facts.move_kind
    payer = np.where(facts.move_from == ZERO_ADDRESS, token, facts.move_from)
    receiver = np.where(facts.move_to == ZERO_ADDRESS, token, facts.move_to)
    wanted = np.zeros(len(facts), np.bool_)
    wanted[swap_row] = True
    wanted[move_row[(kind == MoveKind.TOKEN) & ((payer == token) | (receiver == token))]] = True
    # Borrowed money trades at prices that nobody would pay with their own.
    wanted[_rows_of(facts, np.flatnonzero(np.isin(facts.log_event, _LOAN_KEYS)))] = False
    fungible = (kind == MoveKind.TOKEN) | (kind == MoveKind.COIN)
    at = np.flatnonzero(wanted[move_row] & fungible & (facts.move_amount > 0))
    return _Legs(at, move_row[at], token[at], payer[at], receiver[at], facts.move_amount[at])


def _stated(
    facts: Facts, swaps: Integers, pools: Keys, legs: _Legs, ins: Keys, outs: Keys
) -> Integers:
    """Pair the legs whose amounts a swap's event states."""
    gains, keys = np.zeros((2, len(swaps))), facts.log_event[swaps]
    for key in np.unique(keys):
        own = keys == key
        gains[:, own] = _pool_gains(_SWAPS[key], facts.log_words[swaps[own]])
    amounts = _roughly(legs.amount)
    paid = _only(combined(ins, amounts), combined(pools, _roughly(gains.max(axis=0))))
    got = _only(combined(outs, amounts), combined(pools, _roughly(-gains.min(axis=0))))
    return np.stack([paid, got])[:, (paid >= 0) & (got >= 0)]


def _pool_gains(event: Event, words: Floats) -> Floats:
    """What the pool says it gained of each of its two tokens; 0 if the layout is not known."""

    def word(name: str) -> Floats:
        place = event.places.get(name)
        return words[:, place.at] if place else np.zeros(len(words))

    sign = -1 if event.form == "uniswap_v4" else 1
    first = word("amountIn") + word("amount0In") - word("amount0Out") + sign * word("amount0")
    second = word("amount1In") - word("amount1Out") - word("amountOut") + sign * word("amount1")
    return np.stack([first, second])


def _sole(pools: Keys, legs: _Legs, ins: Keys, outs: Keys) -> Integers:
    """Pair a contract's one leg in with its one leg out, if it swapped or gave a receipt."""
    got = _only(outs, ins)
    paid = np.flatnonzero((got >= 0) & (_only(ins, ins) >= 0))
    got, venue = got[paid], legs.receiver[paid]
    receipt = (legs.token[paid] == venue) | (legs.token[got] == venue)
    receipt &= legs.payer[paid] == legs.receiver[got]
    return np.stack([paid, got])[:, receipt | np.isin(ins[paid], pools)]


def _roughly(amounts: Floats) -> Keys:
    """Drop the last bits, in which an amount read from hex and from decimal text may differ."""
    return (amounts.view(np.uint64) + np.uint64(1 << 11)) >> np.uint64(12)


def _only(keys: Keys, wanted: Keys) -> Integers:
    """The position of each wanted key, or -1 unless it is there exactly once."""
    both = np.concatenate([keys, wanted])
    first = first_match(both, both, np.array([0, len(both)]))
    own, asked = np.split(first, [len(keys)])
    return np.where(np.bincount(own, minlength=len(both))[asked] == 1, asked, -1)
