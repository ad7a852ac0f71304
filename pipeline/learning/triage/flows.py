"""Who ended a transaction with more or less of each token."""

from dataclasses import dataclass

import numpy as np

from pipeline.evm.facts.columns import Facts
from pipeline.evm.facts.keys import ZERO_ADDRESS, MoveKind
from pipeline.learning.triage.ragged import (
    Flags,
    Floats,
    Integers,
    Keys,
    first_match,
    marked,
    paired,
)

# Amounts are floats, so a balance this small a part of the turnover is rounding.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Flows:
    """One entry for each row, party and token whose balance changed; the zero address has none."""

    row: Integers
    party: Keys
    move: Integers  # the party's first move of the token
    net: Floats  # in the token's smallest unit; negative for a loss
    fungible: Flags
    by_sender: Flags  # the sender, together with the callee if that is its agent
    one_way: Flags  # nothing went the other way for this party, in any token


def net_flows(facts: Facts, move_row: Integers, agent: Keys) -> Flows:
    """Sum the moves. `agent` is the contract that acts for each row's sender, or the sender."""
    move = np.arange(2 * len(move_row)) >> 1  # two legs a move: the payer's, then the receiver's
    row, offsets = move_row[move], 2 * facts.move_offsets
    party, amount = np.empty(len(move), np.uint64), facts.move_amount[move]
    party[::2], party[1::2] = facts.move_from, facts.move_to
    amount[::2] *= -1
    sender, kind = facts.sender[row], facts.move_kind[move]
    by_sender = (party == sender) | (party == agent[row])
    party = np.where(by_sender, sender, party)
    # The sender keeps the ether it unwraps. Others pass it on unseen, so for them it is a loss.
    amount[(by_sender & (kind >= MoveKind.WRAP)) | (party == ZERO_ADDRESS)] = 0

    holding = paired(party, facts.move_token[move])
    first = first_match(holding, holding, offsets)
    net = np.bincount(first, amount, len(move)).astype(np.float64, copy=False)
    turnover = np.bincount(first, np.abs(amount), len(move))
    kept = np.flatnonzero(np.abs(net) > _ROUNDING * turnover)
    net, holder = net[kept], first_match(party, party, offsets)[kept]
    gains, loses = marked(holder[net > 0], len(move)), marked(holder[net < 0], len(move))
    return Flows(
        row=row[kept],
        party=party[kept],
        move=move[kept],
        net=net,
        fungible=kind[kept] != MoveKind.NFT,
        by_sender=by_sender[kept],
        one_way=(gains ^ loses)[holder],
    )
