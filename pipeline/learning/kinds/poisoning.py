"""Address poisoning: a look-alike of someone's payee is planted in their history, or is paid."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from hdc.compiling import kernel
from pipeline.evm.facts import text
from pipeline.evm.facts.keys import VALUE_PLACE, ZERO_ADDRESS, MoveKind
from pipeline.evm.facts.logged import combined
from pipeline.learning.kinds.money import Money
from pipeline.learning.triage.ragged import Flags, Integers, Keys

_CELLS = 2**17
_TAG, _PAYEE, _PLANTED = range(3)
# Wallets shorten an address to its ends, so poisoners match at least these digits.
_ENDS = np.array([-40, -39, -38, -4, -3, -2, -1, -1])
_DUST_USD, _DUST_WEI = 10, 1e15


class Payees:
    """Whom each account has lately paid, filed by the account and the payee's look."""

    def __init__(self) -> None:
        self.cells = np.zeros((_CELLS, 3), np.uint32)

    def observe(self, money: Money, rows: Flags) -> Flags:
        """Mark the rows that plant a look-alike or pay a planted one, and learn their payees."""
        facts, place = money.facts, money.facts.move_log
        plain = (facts.move_kind == MoveKind.TOKEN) | (place == VALUE_PLACE)
        plain &= (facts.move_from > ZERO_ADDRESS) & (facts.move_to > ZERO_ADDRESS)
        at = np.flatnonzero(plain & (rows & ~money.roles.any("swap"))[money.move_row])
        row, payer, receiver = money.move_row[at], facts.move_from[at], facts.move_to[at]
        amount, usd = facts.move_amount[at], money.move_usd[at]
        pays = (payer == facts.actor[row]) & (amount > 0)
        small = np.where(place[at] == VALUE_PLACE, amount < _DUST_WEI, ~(usd >= _DUST_USD))
        payer_look, receiver_look = _looks(money, at)
        outward, inward = combined(payer, receiver_look), combined(receiver, payer_look)
        found = _observe(self.cells, outward, inward, payer, receiver, pays, small)
        return money.any(found, row)


def _looks(money: Money, moves: Integers) -> tuple[Keys, Keys]:
    """The ends of the payers' and the receivers' addresses."""
    facts, row = money.facts, money.move_row[moves]
    logged = facts.move_log[moves] >= 0
    first_log = facts.batch.log_offsets[facts.first_row]
    logs = (first_log + facts.log_offsets[row] + facts.move_log[moves])[logged]
    sent, looks = facts.first_row + row[~logged], np.zeros((2, len(moves)), np.uint64)
    for side, (topic, column) in enumerate([("topic1", "from_address"), ("topic2", "to_address")]):
        looks[side, logged] = _ends(facts.batch.logs[topic], logs)
        looks[side, ~logged] = _ends(facts.batch.transactions[column], sent)
    return looks[0], looks[1]


def _ends(column: pa.ChunkedArray, at: Integers) -> Keys:
    """Eight characters of each address as one number; 0 where there is no address."""
    offsets, characters = text.buffers(column)
    ends, named = np.zeros(len(at), np.uint64), offsets[at + 1] - offsets[at] >= 42
    ends[named] = characters[offsets[at[named] + 1, None] + _ENDS].view(np.uint64)[:, 0]
    return ends


@kernel
def _observe(
    cells: NDArray[np.uint32],
    outward: Keys,
    inward: Keys,
    payer: Keys,
    receiver: Keys,
    pays: Flags,
    small: Flags,
) -> Flags:
    found = np.zeros(len(pays), np.bool_)
    for move in range(len(pays)):
        for way in range(2):
            key = inward[move] if way else outward[move]
            other = np.uint32(payer[move] if way else receiver[move])
            cell, tag = np.int64(key) & (_CELLS - 1), np.uint32(key >> np.uint64(32))
            own = pays[move] and not way
            if cells[cell, _TAG] != tag:
                if own:
                    cells[cell, _TAG], cells[cell, _PAYEE], cells[cell, _PLANTED] = tag, other, 0
            elif own:
                found[move] |= cells[cell, _PLANTED] == other
            elif small[move] and cells[cell, _PAYEE] != other:
                found[move], cells[cell, _PLANTED] = True, other
    return found
