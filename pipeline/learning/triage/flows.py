"""Who ended a transaction with more or less of each asset: the fast form of `net_changes`."""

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
    owners,
    paired,
)

# Amounts are floats, so a balance this small a part of the turnover is rounding.
ROUNDING = 1e-9


@dataclass(frozen=True)
class Flows:
    """One entry for each row, party and asset whose balance changed; the zero address has none."""

    row: Integers
    party: Keys
    holder: Integers  # the same number for all of one party's entries in a row
    move: Integers  # the party's first move of the asset
    net: Floats  # in the asset's smallest unit; negative for a loss
    fungible: Flags
    by_actor: Flags
    one_way: Flags  # nothing went the other way for this party, in any asset
    unseen_source: Flags  # it wrapped coin that it may have been handed in an untraced call


def net_flows(facts: Facts, move_row: Integers, agent: Keys | None = None) -> Flows:
    """Sum the moves. Given each row's `agent`, the actor and its contracts are one party."""
    move = np.arange(2 * len(move_row)) >> 1  # two legs a move: the payer's, then the receiver's
    row, offsets = move_row[move], 2 * facts.move_offsets
    party, amount = np.empty(len(move), np.uint64), facts.move_amount[move]
    party[::2], party[1::2] = facts.move_from, facts.move_to
    amount[::2] *= -1
    _hand_on(facts, move_row, amount)
    kind, token = facts.move_kind[move], facts.move_token[move]
    # The coin in the wrapping contract is its holders', and is counted as theirs.
    amount[(party <= ZERO_ADDRESS) | ((kind >= MoveKind.COIN) & (party == token))] = 0
    if agent is not None:
        party = np.where(on_actors_side(facts, agent, row, party), facts.actor[row], party)

    holding = paired(party, token ^ facts.move_id[move])
    first = first_match(holding, holding, offsets)
    net = np.bincount(first, amount, len(move)).astype(np.float64, copy=False)
    turnover = np.bincount(first, np.abs(amount), len(move))
    kept = np.flatnonzero(np.abs(net) > ROUNDING * turnover)
    net, holder = net[kept], first_match(party, party, offsets)[kept]
    gains, loses = marked(holder[net > 0], len(move)), marked(holder[net < 0], len(move))
    row, party = row[kept], party[kept]
    operations = np.flatnonzero(facts.log_account)
    bundles = np.searchsorted(facts.log_offsets, operations, side="right") - 1
    bundled = among(row, party, bundles, facts.log_account[operations])
    return Flows(
        row=row,
        party=party,
        holder=holder,
        move=move[kept],
        net=net,
        fungible=kind[kept] != MoveKind.NFT,
        by_actor=(party == facts.actor[row]) | bundled,
        one_way=(gains ^ loses)[holder],
        unseen_source=marked(first[(kind == MoveKind.INFERRED) & (amount < 0)], len(move))[kept],
    )


def _hand_on(facts: Facts, move_row: Integers, legs: Floats) -> None:
    """With no trace and no value sent, coin unwrapped just before a wrap is what paid for it."""
    inferred = np.flatnonzero(facts.move_kind == MoveKind.INFERRED)
    given, taken = inferred[:-1], inferred[1:]
    row, wrapped = move_row[given], facts.move_token[given]
    handed = (row == move_row[taken]) & (facts.move_log[facts.move_offsets[row]] >= 0)
    handed &= (facts.move_from[given] == wrapped) & (facts.move_to[taken] == wrapped)
    amounts = np.minimum(facts.move_amount[given], facts.move_amount[taken]) * handed
    legs[2 * given + 1] -= amounts
    legs[2 * taken] += amounts


def on_actors_side(facts: Facts, agent: Keys, row: Integers, party: Keys) -> Flags:
    """Whether each party is its row's actor or agent, or a contract that their side made."""
    own: Flags = (party == facts.actor[row]) | (party == agent[row])
    if not len(facts.made):
        return own
    made_row = owners(facts.made_offsets)
    theirs = (facts.made_by == facts.actor[made_row]) | (facts.made_by == agent[made_row])
    maker = first_match(facts.made, facts.made_by, facts.made_offsets)
    while (heirs := ~theirs & (maker >= 0) & theirs[maker]).any():
        theirs |= heirs
    return own | among(row, party, made_row[theirs], facts.made[theirs])


def among(row: Integers, party: Keys, listed_row: Integers, listed: Keys) -> Flags:
    """Whether each party is listed for its row."""
    if not len(listed):
        return np.zeros(len(row), np.bool_)
    keys = np.sort(paired(listed, listed_row.view(np.uint64)))
    near = np.flatnonzero(marked(listed_row, max(row.max(initial=0), listed_row.max()) + 1)[row])
    wanted = paired(party[near], row[near].view(np.uint64))
    return marked(near[keys[np.searchsorted(keys[:-1], wanted)] == wanted], len(row))
