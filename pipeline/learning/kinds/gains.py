"""Whether the actor's side came out ahead, and whether an ordinary mechanism accounts for it."""

from typing import NamedTuple

import numpy as np

from pipeline.evm.events import LENDING, events
from pipeline.evm.facts.ways import Ways
from pipeline.learning.kinds.money import Money
from pipeline.learning.triage.deployments import deployed_by
from pipeline.learning.triage.ragged import Flags, Floats

# The dollars from which a gain is unexplained: when new code made it, when it is lopsided, and
# by its size alone.
_WITH_NEW_CODE, _LOPSIDED, _LARGE = 1_000, 10_000, 250_000
# Counts of earlier transactions. Exchanges' sweepers and bridges' relayers are veterans.
_NEWCOMER, _VETERAN = 16, 500
_MOST_OF_TURNOVER = 0.5
_MANY_LOSERS = 5
_PAIR_SWAP = np.uint64(events("swap", form="uniswap_v2")[0].key)
_MECHANISMS = (*LENDING, "lender", "remove_liquidity", "position", "stake", "claim", "bridge")


class Gains(NamedTuple):
    usd: Floats  # what the side and those it handed assets to gained, less what it paid
    arbitrage: Flags
    unexplained: Flags
    new_code: Flags  # known only for rows in which a third party lost something


def gains_of(money: Money) -> Gains:
    facts, has, flows = money.facts, money.roles.any, money.flows
    unpriced, by_callee = np.isnan(money.usd), flows.party == facts.callee[flows.row]
    ring = (money.swaps >= 2) & ~money.any((money.robbed | money.traded) & ~money.pools)
    new_code = _new_code(money, money.any(money.taken & ~by_callee))
    explained = has(*_MECHANISMS) & ~(facts.actor_nonce < _NEWCOMER)
    borrowed = has("flash_loan") & ~explained
    routine = (facts.actor_nonce >= _VETERAN) & ~has("swap", "flash_loan") | has("multisig")
    losers = np.bincount(flows.row[money.robbed], minlength=len(facts))
    many = (losers >= _MANY_LOSERS) & ~routine & ~has("order")

    # A relayer, a signer or a solver moves others' money to others, and gains nothing by it.
    hands_on = new_code | borrowed | ring | many
    proceeds = (money.got | money.handed & hands_on[flows.row]) & flows.fungible
    payments = money.paid | money.losses & by_callee & new_code[flows.row]
    paid, free = money.total(payments), ~money.any(payments)
    usd = money.total(proceeds) - paid
    # What has no price may be worth all the proceeds, unless they came of a flash loan.
    ahead = ~money.any(payments & unpriced) | new_code & has("flash_loan")
    ahead &= money.any(proceeds) & (free | (usd > paid) | money.any(proceeds & unpriced))

    traded = (money.swaps >= 2) | has("swap", "order") & money.any(money.traded)
    arbitrage = ahead & free & traded & ~money.any(money.robbed & ~money.pools)
    share = money.largest(np.where(proceeds, money.share, np.nan), flows.row)
    lopsided = ring & (share > _MOST_OF_TURNOVER) | _empties_a_pair(money) | many
    lopsided |= (borrowed | money.through_contract & (facts.actor_nonce < _NEWCOMER)) & (losers > 0)
    unknown = money.any(proceeds & unpriced) & (free | has("flash_loan"))
    unexplained = new_code & ((usd >= _WITH_NEW_CODE) | unknown & (losers > 0))
    unexplained |= lopsided & (usd >= _LOPSIDED) & ~has("liquidation")
    unexplained |= (usd >= _LARGE) & (arbitrage & ~has("liquidation") | ~explained & ~routine)
    return Gains(usd, arbitrage, ahead & unexplained, new_code)


def _new_code(money: Money, wanted: Flags) -> Flags:
    """Whether the sender deploys a contract, or calls one that it has just deployed."""
    facts = money.facts
    wanted = wanted & (facts.actor == facts.sender)
    new: Flags = wanted & facts.created
    calls = wanted & ~new & (facts.input_size > 0) & (facts.nonce < 2**53)
    if len(rows := np.flatnonzero(calls)):
        zksync = Ways(facts.chains, facts.chain_id).has("creation", "zksync", rows)
        senders, nonces = facts.transactions["from_address"], facts.nonce[rows].astype(np.int64)
        new[rows] = (deployed_by(senders, rows, nonces, zksync) == facts.callee[rows, None]).any(1)
    return new


def _empties_a_pair(money: Money) -> Flags:
    """Whether a swap took more of a pair's reserve than it left; the pair says so just before."""
    facts, log_row = money.facts, money.roles.log_row
    before = money.roles.logs("reserves")
    before = before[before + 1 < facts.log_offsets[log_row[before] + 1]]
    before = before[facts.log_event[before + 1] == _PAIR_SWAP]
    emptied = (facts.log_words[before + 1, 2:] > facts.log_words[before, :2]).any(axis=1)
    return money.any(np.asarray(emptied), log_row[before])
