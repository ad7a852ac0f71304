"""A row's kind is the first, in a fixed order, whose rule holds."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from pipeline.evm.control import DELEGATED, control_changes_of
from pipeline.evm.events import CONTROL
from pipeline.evm.facts.keys import MINT_PLACE, NO_ADDRESS, ZERO_ADDRESS, MoveKind
from pipeline.evm.kinds import CODES, Kind
from pipeline.evm.names import Names
from pipeline.learning.kinds.gains import Gains, gains_of
from pipeline.learning.kinds.money import Money
from pipeline.learning.triage.ragged import Flags, Floats, owners, paired
from pipeline.learning.triage.signals.foreign_code import transaction_at

Rules = list[tuple[Kind, Flags]]

_SMALL_CHANGE_USD = 1
_names = cache(Names)


def kinds_of(money: Money, sandwich: Flags, poisoning: Flags) -> tuple[NDArray[np.int8], Floats]:
    """Give each row's code and its dollars at stake."""
    gains = gains_of(money)
    rules = _rules(money, gains, sandwich, poisoning)
    codes = [CODES[kind] for kind, _ in rules]
    kind = np.select([holds for _, holds in rules], codes, CODES[Kind.OTHER]).astype(np.int8)
    kind[_running_foreign_code(money, kind == CODES[Kind.OTHER])] = CODES[Kind.CONTROL]
    usd = money.at_stake()
    # What an arbitrage turns over was never at stake, and a loan's size is not what was taken.
    profits = np.isin(kind, [CODES[Kind.ARBITRAGE], CODES[Kind.UNEXPLAINED_GAIN]])
    # Cents beside an unpriced haul would pass for its worth.
    profit = np.where(gains.usd > gains.unexplained * _SMALL_CHANGE_USD, gains.usd, np.nan)
    return kind, np.where(profits, profit, usd)


def _rules(money: Money, gains: Gains, sandwich: Flags, poisoning: Flags) -> Rules:
    facts, has = money.facts, money.roles.any
    set_up = facts.created | has("set_up", "first_owner")
    paid, trades = money.any(money.paid), has("swap", "order")
    pooled = has("add_liquidity", "shared_mint", "remove_liquidity", "position")
    # A token that taxes a trade may add the tax to its own pool on the way.
    pooled &= ~has("swap") | money.any(money.got | money.paid) & ~(paid & money.any(money.robbed))
    deposit = money.any(facts.move_log == MINT_PLACE, money.move_row)
    nfts = money.any(facts.move_kind == MoveKind.NFT, money.move_row)
    return [
        (Kind.FAILED, facts.status == 0),
        (Kind.POISONING, poisoning),
        (Kind.UNEXPLAINED_GAIN, gains.unexplained),
        (Kind.LAUNCH, has("new_pool") | set_up & money.minted & ~paid & ~trades),
        (Kind.CONTROL, _changes_control(money, set_up)),
        (Kind.DEPLOYMENT, facts.created),
        (Kind.LIQUIDATION, has("liquidation")),
        (Kind.SANDWICH, sandwich),
        (Kind.ARBITRAGE, gains.arbitrage),
        (Kind.BRIDGE, has("departure", "arrival") | deposit),
        (Kind.LENDING, has("lend", "borrow", "repay") | has("lender") & ~trades),
        (Kind.LIQUIDITY, pooled),
        (Kind.NFT, nfts & ~has("stake")),
        (Kind.SWAP, trades),
        (Kind.STAKING, has("stake")),
        (Kind.CLAIM, has("claim")),
        *_by_transfers_alone(money, set_up),
    ]


def _by_transfers_alone(money: Money, set_up: Flags) -> Rules:
    """The rules for rows with no event that says what they are."""
    facts, has, row = money.facts, money.roles.any, money.move_row
    paid, got = money.any(money.paid), money.any(money.got)
    moved, others = money.any(facts.move_amount > 0, row), money.any(money.handed | money.taken)
    token = facts.move_kind == MoveKind.TOKEN
    shares = money.minted | money.any(token & (facts.move_to == ZERO_ADDRESS), row)
    wraps = money.any(np.isin(facts.move_kind, [MoveKind.WRAP, MoveKind.UNWRAP]), row)
    paid_out = money.any(money.taken & (money.flows.party == facts.callee[money.flows.row]))
    return [
        (Kind.WRAP, wraps & ~others & (facts.log_count == 1)),
        (Kind.LIQUIDITY, paid & got & shares & others),
        (Kind.SWAP, paid & got & money.any(money.traded)),
        (Kind.CLAIM, got & ~paid & (money.minted | paid_out)),
        (Kind.DEPLOYMENT, ~moved & (set_up & ~facts.traced | (np.diff(facts.made_offsets) > 0))),
        (Kind.TRANSFER, moved & ~(paid & got)),
        (Kind.CONTROL, ~moved & facts.transactions["authorizations"].is_valid().to_numpy()),
        (Kind.APPROVAL, ~moved & has("approval")),
        (Kind.TRANSFER, ~moved & (money.any(token, row) | (facts.input_size == 0))),
    ]


def _running_foreign_code(money: Money, unsorted: Flags) -> list[int]:
    """The unsorted rows in which a Safe delegates to code that is none of its libraries.

    Products run their users' swaps and loans that way too, and those keep their own kinds.
    """
    rows = np.flatnonzero(unsorted & money.roles.any("multisig")).tolist()
    changes = {row: control_changes_of(transaction_at(money.facts, row), _names()) for row in rows}
    return [row for row in rows if any(change.did == DELEGATED for change in changes[row])]


def _changes_control(money: Money, set_up: Flags) -> Flags:
    """Whether a contract that was there before logs a change of control.

    A trace shows which are new. Without one, only the callee is sure to be old in a set-up.
    """
    facts, logs = money.facts, money.roles.logs(*CONTROL)
    row, emitter = money.roles.log_row[logs], facts.log_address[logs]
    made = paired(facts.made, owners(facts.made_offsets).view(np.uint64))
    unmade = facts.traced[row] & ~np.isin(paired(emitter, row.view(np.uint64)), made)
    # A creation whose source does not name the new contract leaves any emitter in doubt.
    unmade &= facts.callee[row] != NO_ADDRESS
    others = np.where(facts.traced[row], unmade, ~set_up[row])
    return money.any(np.where(emitter == facts.callee[row], ~facts.created[row], others), row)
