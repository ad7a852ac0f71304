"""Summaries, winners and losers of made-up transactions, given their kind and prices."""

import eth_abi
import pytest

from pipeline.evm.account import account_of
from pipeline.evm.control import SAFE_LIBRARIES
from pipeline.evm.events import topic
from pipeline.evm.names import Names, short_hex
from pipeline.evm.transaction import unpack
from tests.pipeline.learning.triage.cases import (
    ALICE,
    BOB,
    DOLLAR,
    ETHER,
    POOL,
    ROUTER,
    USDC,
    VAULT,
    WETH,
    ZERO,
    address,
    batch_of,
    call,
    deployed,
    log,
    traced,
    transfer,
)

NAMES = Names()
TOKEN, SHARE, LENDER = address("no price"), address("a share"), address("a lender")
A, B, P, V, T = map(short_hex, (ALICE, BOB, POOL, VAULT, TOKEN))
SWAP = log(POOL, "Swap(address,uint256,uint256,uint256,uint256,address)", [ALICE, ALICE], 1)
EXECUTE = "address,uint256,bytes,uint8,uint256,uint256,uint256,address,address,bytes"


def told(record, kind):
    (stored,) = unpack(batch_of([record]))
    stored.row.update(kind=kind, coin_price=2000 / ETHER)
    for entry in stored.logs:
        if entry["address"] == USDC:
            entry.update(price=1 / DOLLAR, price_limit=1e18)
    return account_of(stored, NAMES)


def parties(side):
    return [(party.address, party.usd) for party in side]


def test_whoever_buys_stolen_tokens_is_no_victim():
    theft = call(
        transfer(TOKEN, VAULT, ALICE, 5000),
        transfer(TOKEN, ALICE, POOL, 5000),
        transfer(USDC, POOL, ALICE, 90_000 * DOLLAR),
        SWAP,
    )
    account = told(theft, "unexplained_gain")
    assert (parties(account.losers), parties(account.winners)) == ([(VAULT, 9e4)], [(ALICE, 9e4)])
    assert account.summary == (
        f"{V} lost $90,000 (5,000 units of {T}), and {A}, the sender, gained $90,000 "
        "(90,000 USDC), using 1 swap."
    )


def test_a_pool_that_redeems_stolen_shares_is_no_victim():
    theft = call(
        transfer(SHARE, VAULT, ALICE, 7),
        transfer(SHARE, ALICE, ZERO, 7),
        transfer(WETH, POOL, ALICE, 50 * ETHER),
    )
    assert parties(told(theft, "unexplained_gain").losers) == [(VAULT, 100_000)]


def test_a_pool_left_with_tokens_made_from_nothing_is_the_victim():
    theft = call(
        transfer(TOKEN, ZERO, ALICE, 10**9),
        transfer(TOKEN, ALICE, POOL, 10**9),
        transfer(WETH, POOL, ALICE, 50 * ETHER),
    )
    account = told(theft, "unexplained_gain")
    assert parties(account.losers) == [(POOL, 100_000)]
    assert account.summary.startswith(f"{P} lost at most $100,000 (50 WETH, less 1B units of {T})")


def test_a_repaid_loan_is_no_gain_and_a_round_trip_of_swaps_is_no_loan():
    theft = call(
        transfer(WETH, LENDER, ALICE, 900 * ETHER),
        transfer(WETH, ALICE, POOL, 900 * ETHER),
        transfer(USDC, POOL, ALICE, 10**6 * DOLLAR),
        transfer(USDC, VAULT, ALICE, 20_000 * DOLLAR),
        transfer(TOKEN, ALICE, ALICE, 1),
        transfer(USDC, ALICE, POOL, 10**6 * DOLLAR),
        transfer(WETH, POOL, ALICE, 900 * ETHER),
        transfer(WETH, ALICE, LENDER, 900 * ETHER),
    )
    account = told(theft, "unexplained_gain")
    assert parties(account.winners) == [(ALICE, 20_000)]
    assert account.summary.endswith("using a flash loan of 900 WETH.")


def test_many_victims_are_counted_and_a_partial_sum_says_so():
    losses = [transfer(USDC, address(n), BOB, (n + 1) * 1000 * DOLLAR) for n in range(4)]
    account = told(call(*losses, transfer(TOKEN, VAULT, BOB, 5)), "unexplained_gain")
    assert account.summary.startswith("5 addresses lost at least $10,000, led by ")
    assert f"{B} gained at least $10,000" in account.summary
    assert [party.usd for party in account.losers] == [4000, 3000, 2000, 1000, None]
    assert account.winners[0].partial


@pytest.mark.parametrize(
    ("kind", "logs", "summary"),
    [
        (
            "swap",
            [transfer(USDC, ALICE, POOL, 50 * DOLLAR), transfer(TOKEN, POOL, ALICE, 9), SWAP],
            f"{A} swapped $50 (50 USDC) for 9 units of {T}.",
        ),
        (
            "lending",
            [
                transfer(SHARE, ZERO, ALICE, 2 * 10**12),
                transfer(USDC, VAULT, ALICE, 2 * 10**6 * DOLLAR),
                log(VAULT, "Borrow(address,uint256,uint256,uint256)", [], 1),
            ],
            f"{A} borrowed $2M (2M USDC) from {V}.",
        ),
    ],
)
def test_an_exchange_has_no_winner_and_no_loser(kind, logs, summary):
    account = told(call(*logs), kind)
    assert (account.summary, account.winners, account.losers) == (summary, [], [])


def test_a_row_with_no_kind_or_the_wrong_one_is_told_by_its_transfers():
    payment = call(to=BOB, value=ETHER, data="0x")
    for kind in (None, "transfer", "approval", "control", "wrap"):
        assert told(payment, kind).summary == f"{A} sent $2,000 (1 ETH) to {B}."


def test_a_failure_moves_nothing():
    record = call(value=ETHER)
    record["receipt"]["status"] = "0x0"
    account = told(record, None)
    assert account.summary.endswith(f"(0x12345678) by {A} failed, and nothing moved.")
    assert account.winners == account.losers == []


def test_a_safe_that_delegates_to_foreign_code_is_told_and_a_library_is_not():
    def execution(code):
        values = [code, 0, b"", 1, 0, 0, 0, ZERO, ZERO, b""]
        data = eth_abi.encode(EXECUTE.split(","), values).hex()
        return call(to=VAULT, data=topic(f"execTransaction({EXECUTE})")[:10] + data)

    assert told(execution(BOB), "control").summary == (
        f"A transaction from {A} had {V} delegatecall {B}, which is no known library."
    )
    assert "delegatecall" not in told(execution(min(SAFE_LIBRARIES)), "control").summary


def test_a_new_owner_is_named():
    change = log(VAULT, "OwnershipTransferred(address,address)", [ROUTER, BOB])
    summary = told(call(change), "control").summary
    assert summary == f"A transaction from {A} changed the owner of {V} to {B}."


OWN = deployed(ALICE, 3)
STAKE = log(VAULT, "Withdraw(address,uint256,uint256)", [ALICE], 1)


def usdc(payer, receiver, dollars):
    return transfer(USDC, payer, receiver, dollars * DOLLAR)


@pytest.mark.parametrize(
    ("kind", "record", "words"),
    [
        (
            "claim",
            traced(call(usdc(OWN, ALICE, 5), to=OWN, nonce=4)),
            f"{short_hex(OWN)} paid $5.00 (5 USDC)",
        ),
        (
            "swap",
            call(usdc(ALICE, POOL, 5), SWAP, transfer(TOKEN, POOL, ZERO, 9)),
            "that made a swap; what it got for that is unseen.",
        ),
        (
            "swap",
            call(
                transfer(TOKEN, ALICE, POOL, 9), usdc(POOL, ALICE, 900), usdc(ALICE, BOB, 899), SWAP
            ),
            "and received $1.00 (1 USDC), net, in a call",
        ),
        (
            "swap",
            call(
                usdc(BOB, POOL, 50),
                transfer(WETH, POOL, ROUTER, ETHER // 50),
                transfer(SHARE, ZERO, VAULT, 1),
                SWAP,
            ),
            f"{B} paid $50 (50 USDC), net, in a call",
        ),
        (
            "arbitrage",
            call(
                usdc(ALICE, VAULT, 50),
                transfer(TOKEN, VAULT, POOL, 9),
                usdc(POOL, ALICE, 51),
                *[SWAP] * 2,
            ),
            "over at least 2 swaps",
        ),
        (
            "liquidity",
            call(usdc(ALICE, VAULT, 5), transfer(SHARE, ZERO, ALICE, 9)),
            f"received 9 units of {short_hex(SHARE)} in a call to",
        ),
        (
            "liquidity",
            call(
                usdc(VAULT, ALICE, 5),
                log(VAULT, "Withdraw(address,address,address,uint256,uint256)"),
                SWAP,
            ),
            f"in 1 swap and a change of liquidity at {V}.",
        ),
        (
            "launch",
            call(usdc(OWN, POOL, 5), transfer(SHARE, ZERO, ALICE, 9), to=OWN, nonce=4),
            f"{A} and its side paid $5",
        ),
        (
            "unexplained_gain",
            call(usdc(VAULT, BOB, 10**6)),
            f"{V} paid out $1M (1M USDC), and {B} received $1M (1M USDC), in a call",
        ),
        (
            "unexplained_gain",
            call(transfer(TOKEN, VAULT, ALICE, 9), transfer(SHARE, ALICE, ZERO, 2), SWAP),
            f"(less 2 units of {short_hex(SHARE)}), using",
        ),
    ],
)
def test_a_summary_claims_no_more_than_the_transfers_show(kind, record, words):
    assert words in told(record, kind).summary


def test_a_stake_that_is_put_back_is_no_flash_loan():
    between = [usdc(BOB, ALICE, 9)] * 3
    moves = [transfer(SHARE, VAULT, ALICE, 1000), *between, transfer(SHARE, ALICE, VAULT, 1005)]
    assert "flash loan" in told(call(*moves), "unexplained_gain").summary
    assert "flash loan" not in told(call(*moves, STAKE), "unexplained_gain").summary


def test_a_pool_whose_payment_is_unseen_has_not_gained():
    sale = call(transfer(USDC, VAULT, ALICE, DOLLAR), transfer(USDC, ALICE, POOL, DOLLAR), SWAP)
    assert told(sale, "unexplained_gain").summary == (
        f"{V} sent $1.00 (1 USDC) to {P}, using 1 swap; what {P} paid in its swap is unseen."
    )


def test_a_taker_that_logs_may_be_one_more_pool():
    legs = transfer(USDC, ALICE, POOL, DOLLAR), transfer(TOKEN, POOL, VAULT, 1), SWAP
    assert told(call(*legs), "swap").summary.endswith(f"for 1 unit of {T}, paid to {V}.")
    sold_on = call(*legs, log(VAULT, "Traded(address)", [ALICE]))
    assert told(sold_on, "swap").summary.endswith("what it got for that is unseen.")


def test_a_router_that_wraps_is_not_one_more_payer():
    record = call(
        log(WETH, "Deposit(address,uint256)", [LENDER], ETHER),
        transfer(WETH, LENDER, BOB, ETHER),
        transfer(TOKEN, VAULT, BOB, 5),
    )
    assert told(record, "other").summary.startswith(f"{V} paid 5 units of {T}, and ")


def test_a_callee_is_only_the_way_to_a_bridge():
    summary = told(call(transfer(USDC, VAULT, BOB, DOLLAR)), "bridge").summary
    assert ", in bridging through " in summary
