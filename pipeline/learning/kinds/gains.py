"""Whether the actor's side came out ahead, and whether an ordinary mechanism accounts for it."""

from typing import NamedTuple

import numpy as np

from pipeline.evm.events import LENDING, events
from pipeline.evm.facts.ways import Ways
from pipeline.learning.kinds.money import Money
from pipeline.learning.triage.deployments import deployed_by
from pipeline.learning.triage.ragged import Flags, Floats, Integers

# The dollars from which a gain is unexplained: when new code made it, when it is lopsided, and
# by its size alone.
_WITH_NEW_CODE, _LOPSIDED, _LARGE = 500, 10_000, 250_000
_HUGE = 1_000_000  # a payout to others that counts as the actor's gain
# Counts of earlier transactions. Exchanges' sweepers and bridges' relayers are veterans.
_NEWCOMER, _VETERAN = 16, 500
_MOST_OF_TURNOVER = 0.5
_MANY = 5
_PAIR_SWAP = np.uint64(events("swap", form="uniswap_v2")[0].key)
_MECHANISMS = (*LENDING, "lender", "remove_liquidity", "position", "stake", "claim", "arrival")


class Gains(NamedTuple):
    """`usd` holds only for a row that is an arbitrage or unexplained."""

    usd: Floats  # what the side and those it handed assets to gained, less what it paid
    arbitrage: Flags
    unexplained: Flags


class _Setting(NamedTuple):
    """The circumstances in which a gain was made, for each row."""

    ring: Flags  # several swaps, and nobody but their pools gave anything up
    explained: Flags  # an event tells of a mechanism that pays out, and the actor is no newcomer
    borrowed: Flags  # a flash loan, outside such a mechanism
    routine: Flags  # others' money is moved by a sweeper, a relayer or a wallet's signer
    losers: Integers  # one for each party and asset, where nothing came back
    many: Flags


def gains_of(money: Money) -> Gains:
    facts, setting = money.facts, _setting(money)
    by_callee = money.flows.party == facts.callee[money.flows.row]
    old, new = (_gains(money, setting, by_callee, np.full(len(facts), n)) for n in (False, True))
    # Telling new code takes many hashes, so it is done only where the answer can count.
    counts = old.arbitrage | old.unexplained | new.arbitrage | new.unexplained
    new_code = _new_code(money, counts & money.any(money.taken & ~by_callee))
    return Gains(*(np.where(new_code, *either) for either in zip(new, old, strict=True)))


def _gains(money: Money, setting: _Setting, by_callee: Flags, new_code: Flags) -> Gains:
    has, flows, unpriced = money.roles.any, money.flows, np.isnan(money.usd)
    # What goes to others counts only where the actor is likely to have chosen them.
    huge = (money.total(money.handed) >= _HUGE) & ~setting.routine & ~has("order")
    hands_on = new_code | setting.borrowed | setting.ring | setting.many | huge
    proceeds = (money.got | money.handed & hands_on[flows.row]) & flows.fungible
    payments = money.paid | money.losses & by_callee & new_code[flows.row]
    paid, free = money.total(payments), ~money.any(payments)
    usd, unknown = money.total(proceeds) - paid, money.any(proceeds & unpriced)
    # What has no price may be worth all the proceeds, unless new code made much, or on a loan.
    cashed = new_code & (has("flash_loan") | (usd >= _LOPSIDED))
    ahead = ~money.any(payments & unpriced) | cashed
    ahead &= money.any(proceeds) & (free | (usd > paid) | unknown)

    shares = np.where(proceeds, money.share, np.nan)
    most = money.largest(shares, flows.row) > _MOST_OF_TURNOVER
    arbitrage = (money.swaps >= 2) | has("swap", "order") & money.any(money.traded)
    arbitrage &= ahead & free & ~money.any(money.robbed & ~money.pools)
    arbitrage &= ~(setting.explained & most)  # a withdrawal, with a trade on the side

    lopsided = _lopsided(money, setting, most)
    unknown &= (paid < _WITH_NEW_CODE) & ((setting.losers > 0) | lopsided | setting.borrowed)
    unknown &= money.any(money.got) | (money.count(money.handed) < _MANY)  # forgeries go to crowds
    unexplained = new_code & ((usd >= _WITH_NEW_CODE) | unknown)
    unexplained |= (usd >= _LARGE) & ~setting.explained & ~setting.routine
    too_good = (usd >= _LARGE) & arbitrage | (usd >= _LOPSIDED) & lopsided
    # Whoever closes a position with a flash loan gives up shares or collateral for it.
    too_good |= (usd >= _LARGE) & free & has("flash_loan")
    unexplained |= too_good & ~has("liquidation")
    return Gains(usd, arbitrage, ahead & unexplained)


def _setting(money: Money) -> _Setting:
    has, nonce, losers = money.roles.any, money.facts.actor_nonce, money.count(money.robbed)
    explained = has(*_MECHANISMS) & ~(nonce < _NEWCOMER)
    routine = (nonce >= _VETERAN) & ~has("swap", "flash_loan") | has("multisig")
    return _Setting(
        ring=(money.swaps >= 2) & ~money.any((money.robbed | money.traded) & ~money.pools),
        explained=explained,
        borrowed=has("flash_loan") & ~explained,
        routine=routine,
        losers=losers,
        many=(losers >= _MANY) & ~routine & ~has("order"),
    )


def _lopsided(money: Money, setting: _Setting, most_of_turnover: Flags) -> Flags:
    newcomer = money.through_contract & (money.facts.actor_nonce < _NEWCOMER)
    forced: Flags = (setting.borrowed | newcomer) & (setting.losers > 0)
    return forced | setting.many | setting.ring & most_of_turnover | _empties_a_pair(money)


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
