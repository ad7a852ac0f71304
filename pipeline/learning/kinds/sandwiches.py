"""The closing trade of a sandwich. The opening one is stored before anyone can know what it is."""

import numpy as np

from pipeline.evm.facts.logged import combined
from pipeline.learning.kinds.money import Money
from pipeline.learning.triage.ragged import Flags, Integers, Keys, marked

# A leg is one pool's net change of one asset in one transaction.
_LEG = np.dtype([("holding", "<u8"), ("trader", "<u8"), ("net", "<f8")])
_REACH = 512  # legs
_SAME_AMOUNT = 0.1


class Sandwiches:
    def __init__(self) -> None:
        self.recent = np.zeros(_REACH, _LEG)

    def observe(self, money: Money, rows: Flags) -> Flags:
        """Mark the rows that put back what their maker took from a pool earlier in the block."""
        facts, flows = money.facts, money.flows
        at = np.flatnonzero(money.pools & flows.fungible & rows[flows.row])
        row = flows.row[at]
        new = np.zeros(len(at), _LEG)
        token = facts.move_token[flows.move[at]]
        new["holding"] = combined(facts.block_number[row], flows.party[at], token)
        new["trader"], new["net"] = _traders(money)[row], flows.net[at]
        legs = np.concatenate([self.recent, new])
        self.recent[...] = legs[-_REACH:]

        holding, net = legs["holding"].copy(), legs["net"]
        opening, closing = _successive(combined(holding, legs["trader"].copy()))
        undone = np.abs(net[opening] + net[closing]) < -_SAME_AMOUNT * net[opening]
        undone &= (closing >= _REACH) & (closing - opening <= _REACH)
        opening, closing = opening[undone], closing[undone]
        # Between the two, someone else must have bought the same asset from that pool.
        order, purchases = np.argsort(holding, kind="stable"), np.zeros(len(legs), np.int64)
        purchases[order] = np.cumsum(net[order] < 0)
        return marked(row[closing[purchases[closing] > purchases[opening]] - _REACH], len(facts))


def _traders(money: Money) -> Keys:
    """A bot keeps the assets in its contract and may have many senders; a router keeps none."""
    facts, row = money.facts, money.move_row
    sender = facts.sender[row]
    personal = (facts.move_from == sender) | (facts.move_to == sender)
    personal &= facts.move_log >= 0
    by_contract = money.any(money.got) & ~money.any(personal, row)
    return np.where(by_contract & (facts.actor == facts.sender), facts.callee, facts.actor)


def _successive(keys: Keys) -> tuple[Integers, Integers]:
    """The places of each key's occurrences that follow one another."""
    order = np.argsort(keys, kind="stable")
    same = keys[order[1:]] == keys[order[:-1]]
    return order[:-1][same], order[1:][same]
