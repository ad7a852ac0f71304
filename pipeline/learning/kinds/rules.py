"""A row's kind is the first, in a fixed order, whose rule holds."""

import numpy as np
from numpy.typing import NDArray

from pipeline.evm.events import CONTROL
from pipeline.evm.facts.keys import MINT_PLACE, ZERO_ADDRESS, MoveKind
from pipeline.evm.kinds import CODES, Kind
from pipeline.learning.kinds.gains import Gains, gains_of
from pipeline.learning.kinds.money import Money
from pipeline.learning.triage.ragged import Flags, Floats


def kinds_of(money: Money, sandwich: Flags, poisoning: Flags) -> tuple[NDArray[np.int8], Floats]:
    """Give each row's code and its dollars at stake."""
    gains = gains_of(money)
    rules = _rules(money, gains, sandwich, poisoning)
    codes = [CODES[kind] for kind, _ in rules]
    kind = np.select([holds for _, holds in rules], codes, CODES[Kind.OTHER]).astype(np.int8)
    usd = money.at_stake()
    # What an arbitrage turns over was never at stake, and a loan's size is not what was taken.
    profits = np.isin(kind, [CODES[Kind.ARBITRAGE], CODES[Kind.UNEXPLAINED_GAIN]])
    profit = np.where(gains.usd > 0, gains.usd, np.nan)
    return kind, np.where(profits, profit, usd)


def _rules(
    money: Money, gains: Gains, sandwich: Flags, poisoning: Flags
) -> list[tuple[Kind, Flags]]:
    facts, has, row = money.facts, money.roles.any, money.move_row
    moved = money.any(facts.move_amount > 0, row)
    paid, got = money.any(money.paid), money.any(money.got)
    token = facts.move_kind == MoveKind.TOKEN
    set_up = facts.created | has("set_up", "first_owner")
    makes = set_up | (np.diff(facts.made_offsets) > 0)
    trades, tokens = has("swap", "order"), money.any(token, row)
    nfts = money.any(facts.move_kind == MoveKind.NFT, row)
    wraps = money.any(np.isin(facts.move_kind, [MoveKind.WRAP, MoveKind.UNWRAP]), row)
    burned = money.any(token & (facts.move_to == ZERO_ADDRESS), row)
    pooled = has("add_liquidity", "shared_mint", "remove_liquidity", "position")
    # A token that taxes a trade may add the tax to its own pool on the way.
    pooled &= ~has("swap") | money.any(money.got | money.paid) & ~(paid & money.any(money.robbed))
    others = money.any(money.handed | money.taken)
    paying = money.taken & (money.flows.party == facts.callee[money.flows.row])
    delegates = facts.transactions["authorizations"].is_valid().to_numpy()
    return [
        (Kind.FAILED, facts.status == 0),
        (Kind.POISONING, poisoning),
        (Kind.UNEXPLAINED_GAIN, gains.unexplained),
        (Kind.LAUNCH, has("new_pool") | set_up & money.minted & ~paid & ~trades),
        (Kind.DEPLOYMENT, facts.created),
        (Kind.CONTROL, has(*CONTROL) & ~set_up | _logged_by_callee(money, *CONTROL)),
        (Kind.LIQUIDATION, has("liquidation")),
        (Kind.SANDWICH, sandwich),
        (Kind.ARBITRAGE, gains.arbitrage),
        (Kind.BRIDGE, has("bridge") | money.any(facts.move_log == MINT_PLACE, row)),
        (Kind.LENDING, has("lend", "borrow", "repay") | has("lender") & ~trades),
        (Kind.LIQUIDITY, pooled),
        (Kind.NFT, nfts & ~has("stake")),
        (Kind.SWAP, trades),
        (Kind.STAKING, has("stake")),
        (Kind.CLAIM, has("claim")),
        (Kind.WRAP, wraps & ~tokens & ~others),
        (Kind.LIQUIDITY, paid & got & (money.minted | burned) & others),
        (Kind.SWAP, paid & got & money.any(money.traded)),
        (Kind.CLAIM, got & ~paid & (money.minted | money.any(paying))),
        (Kind.DEPLOYMENT, makes & ~moved),
        (Kind.TRANSFER, moved & ~(paid & got)),
        (Kind.CONTROL, delegates & ~moved),
        (Kind.APPROVAL, has("approval") & ~moved),
        (Kind.TRANSFER, ~moved & (tokens | (facts.input_size == 0))),
    ]


def _logged_by_callee(money: Money, *roles: str) -> Flags:
    """A contract that is called was there before, so this is no part of its setting up."""
    logs = money.roles.logs(*roles)
    row = money.roles.log_row[logs]
    return money.any(money.facts.log_address[logs] == money.facts.callee[row], row)
