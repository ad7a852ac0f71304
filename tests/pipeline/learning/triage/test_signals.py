"""Each signal fires on its story, keeps quiet on the innocent twin, and says what it saw."""

import pytest

from storage.types.entries import UnlabelEntry, UnwatchEntry, WatchEntry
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
    Scorer,
    address,
    call,
    deployed,
    log,
    ordinary_traffic,
    said,
    transfer,
)

MILLION = 1_000_000 * DOLLAR
OWNERSHIP = "OwnershipTransferred(address,address)"
SWAP = "Swap(address,uint256,uint256,uint256,uint256,address)"


def test_an_ordinary_swap_raises_nothing(scorer):
    row = scorer.row(call(transfer(USDC, ALICE, POOL, 90 * DOLLAR), transfer(WETH, POOL, ALICE, 9)))
    assert row["score"] < 0.05


def test_size_is_against_the_tokens_own_history(scorer):
    row = scorer.row(call(transfer(USDC, BOB, POOL, MILLION)))
    assert row["signal_size"] == 1
    assert said("size", row) in {f"moved 1M USDC, {n},000× the usual amount" for n in (10, 11)}
    assert scorer.row(call(transfer(WETH, BOB, POOL, MILLION)))["signal_size"] == 0
    assert scorer.row(call(transfer(address("new"), BOB, POOL, 2**256 - 1)))["signal_size"] == 0


def test_an_airdrop_does_not_redefine_the_usual_amount(scorer):
    scorer.row(call(*(transfer(USDC, BOB, address(n), MILLION) for n in range(3000))))
    assert scorer.row(call(transfer(USDC, BOB, POOL, MILLION)))["signal_size"] == 1


def test_a_gain_counts_only_if_nothing_was_paid(scorer):
    loot = transfer(USDC, VAULT, ALICE, MILLION)
    row = scorer.row(call(loot))
    assert said("gain", row) == "the sender's side gained 1M USDC and paid no token for it"
    assert row["signal_gain"] == 1
    nft = log(BOB, "Transfer(address,address,uint256)", (ALICE, VAULT, "0x07"))
    for paid in (
        call(loot, value=ETHER),
        call(loot, transfer(WETH, ALICE, VAULT, 1)),
        call(loot, nft),
    ):
        assert scorer.row(paid)["signal_gain"] == 0


def test_a_gain_is_net_and_includes_the_senders_own_contract(scorer):
    own = deployed(ALICE, 0)
    moves = transfer(USDC, VAULT, own, 3 * MILLION), transfer(USDC, own, VAULT, MILLION)
    row = scorer.row(call(*moves, to=own, nonce=1))
    assert said("gain", row) == "the sender's side gained 2M USDC and paid no token for it"
    assert scorer.row(call(transfer(USDC, VAULT, ROUTER, MILLION)))["signal_gain"] == 0


def test_unwrapping_the_proceeds_does_not_hide_them(scorer):
    unwrap = log(WETH, "Withdrawal(address,uint256)", (ALICE,), 900 * ETHER)
    row = scorer.row(call(transfer(WETH, VAULT, ALICE, 900 * ETHER), unwrap))
    assert said("gain", row) == "the sender's side gained 900 ETH and paid no token for it"


def test_a_drain_is_a_loss_with_nothing_in_return(scorer):
    row = scorer.row(call(transfer(USDC, VAULT, BOB, MILLION)))
    assert row["signal_drain"] == 1
    assert (
        said("drain", row) == f"0x{VAULT[2:6]}…{VAULT[-4:]} paid out 1M USDC and got no token back"
    )
    swap = call(transfer(USDC, POOL, ALICE, MILLION), transfer(WETH, ALICE, POOL, 500 * ETHER))
    assert scorer.row(swap)["signal_drain"] == 0


def test_a_drain_is_also_set_against_the_holders_own_outflows(scorer):
    scorer.rows(*(call(transfer(USDC, VAULT, BOB, DOLLAR // 10)) for _ in range(50)))
    small_vault = scorer.row(call(transfer(USDC, VAULT, BOB, 100 * DOLLAR)))
    other_holder = scorer.row(call(transfer(USDC, address("other"), BOB, 100 * DOLLAR)))
    assert small_vault["signal_drain"] > 0.9 > 0.3 > other_holder["signal_drain"]


def test_reserves_reads_the_part_of_a_pool_taken(scorer):
    def swap(left, paid_in, out):
        sync = log(POOL, "Sync(uint112,uint112)", (), 10**9, left)
        return scorer.row(call(sync, log(POOL, SWAP, (ROUTER, BOB), 10**8, paid_in, 0, out)))

    assert said("reserves", swap(45_000, 0, 955_000)).startswith("took 95% of a reserve")
    assert swap(990_000, 0, 10_000)["signal_reserves"] == 0
    assert swap(45_000, 958_000, 955_000)["signal_reserves"] == 0  # a flash swap, paid back
    burn = log(POOL, "Burn(address,uint256,uint256,address)", (ROUTER, BOB), 10**9, 10**9)
    pulled = scorer.row(call(log(POOL, "Sync(uint112,uint112)", (), 1, 1), burn))
    assert pulled["signal_reserves"] == 1


def test_only_an_outsized_mint_counts(scorer):
    row = scorer.row(call(transfer(USDC, ZERO, BOB, 50 * MILLION)))
    assert said("mint", row) == "minted 50M USDC, far more than that token usually moves"
    assert row["signal_mint"] == 1
    assert scorer.row(call(transfer(USDC, ZERO, BOB, 50 * DOLLAR)))["signal_mint"] == 0


@pytest.mark.parametrize(
    ("repaid", "is_loan"), [(1, True), (1.0009, True), (0.9, False), (2, False)]
)
def test_a_loan_comes_back_with_at_most_a_small_fee(scorer, repaid, is_loan):
    work = transfer(WETH, BOB, POOL, 5), transfer(WETH, POOL, ALICE, 5)
    back = transfer(USDC, BOB, VAULT, int(MILLION * repaid))
    row = scorer.row(call(transfer(USDC, VAULT, BOB, MILLION), *work, back))
    assert row["signal_loan"] == is_loan
    assert not is_loan or said("loan", row).startswith(f"flash loan: 1M USDC left 0x{VAULT[2:6]}")


def test_tokens_that_pass_through_a_router_and_back_are_no_loan(scorer):
    path = [(USDC, ALICE, ROUTER), (USDC, ROUTER, POOL), (WETH, POOL, ROUTER)]
    path += [(token, receiver, payer) for token, payer, receiver in reversed(path)]
    assert scorer.row(call(*(transfer(*hop, 500) for hop in path)))["signal_loan"] == 0


def test_cycles_are_repeats_and_returns_but_not_airdrops(scorer):
    row = scorer.row(call(transfer(USDC, BOB, VAULT, 5), *[transfer(USDC, VAULT, BOB, 5)] * 14))
    assert row["signal_cycles"] > 0.6
    assert said("cycles", row) == (
        "tokens went there and back on 1 route; one token went the same way 14 times"
    )
    airdrop = call(*(transfer(USDC, VAULT, address(n), 5) for n in range(100)))
    assert scorer.row(airdrop)["signal_cycles"] == 0


def test_a_newcomer_has_a_low_nonce_and_an_unknown_nonce_is_no_evidence(scorer):
    unknown = call()
    del unknown["transaction"]["nonce"]
    rows = scorer.rows(call(nonce=0), call(nonce=2**64 - 1), unknown)
    assert [row["signal_newcomer"] for row in rows] == [1, 0, 0]
    assert said("newcomer", rows[0]) == "the sender's first transaction"


def test_a_contract_is_fresh_on_its_first_call_and_then_ever_less(scorer):
    rows = scorer.rows(*(call(to=VAULT, data="0xfeedbeef") for _ in range(60)))
    strengths = [row["signal_fresh"] for row in rows]
    assert strengths == sorted(strengths, reverse=True)
    assert strengths[0] == 1 > 0.02 > strengths[-1]
    assert said("fresh", rows[0]).startswith("the first call seen to")
    assert scorer.row(call(to=BOB, data="0x", value=1))["signal_fresh"] == 0


def test_the_first_rows_ever_seen_earn_nothing_for_being_first():
    row = Scorer().row(next(ordinary_traffic()))
    assert (row["signal_fresh"], row["signal_novelty"], row["alert"]) == (0, 0, False)


def test_own_contract_needs_no_history(scorer):
    loot = transfer(USDC, VAULT, BOB, 5)
    row = Scorer().row(call(loot, to=deployed(ALICE, 200), nonce=203))
    assert row["signal_own_contract"] == 1
    assert said("own_contract", row).endswith("itself deployed 3 transactions earlier")
    assert scorer.row(call(loot, to=deployed(BOB, 200), nonce=203))["signal_own_contract"] == 0


def test_launching_a_token_is_not_acting_through_a_contract(scorer):
    token = deployed(ALICE, 0)
    launch = call(transfer(token, ZERO, ALICE, 10**27), to=None, nonce=0)
    assert scorer.row(launch)["signal_own_contract"] == 0


def test_a_creation_scores_alike_whether_or_not_the_source_names_the_contract(settled_state):
    own = deployed(ALICE, 4)
    record = call(transfer(USDC, VAULT, own, MILLION), to=None, nonce=4)
    unnamed = Scorer(state=settled_state).row(record)
    record["receipt"]["contractAddress"] = own
    assert Scorer(state=settled_state).row(record)["score"] == unnamed["score"]
    assert (unnamed["signal_own_contract"], unnamed["signal_gain"]) == (1, 1)


def test_admin_weighs_a_takeover_by_the_contracts_use_and_ignores_set_up(scorer):
    row = scorer.row(call(log(USDC, "Upgraded(address)", (BOB,))))
    assert (row["signal_admin"], said("admin", row)) == (1, "upgraded the code of USDC")
    assert scorer.row(call(log(VAULT, OWNERSHIP, (BOB, ALICE))))["signal_admin"] == 0.5
    new = address("proxy")
    set_up = call(log(new, "Upgraded(address)", (BOB,)), log(new, OWNERSHIP, (ZERO, ALICE)))
    renounced = call(log(USDC, OWNERSHIP, (ALICE, ZERO)))
    assert [row["signal_admin"] for row in scorer.rows(set_up, renounced)] == [0, 0]


def test_steady_traffic_is_no_burst_but_a_rush_is(scorer):
    assert max(row["signal_burst"] for row in scorer.rows(*ordinary_traffic(6000))) == 0
    rush = scorer.rows(*(call(to=VAULT) for _ in range(300)))
    assert (rush[0]["signal_burst"], rush[-1]["signal_burst"]) == (0, 1)
    assert said("burst", rush[-1]).endswith("× as often as usual")


def test_surprise_and_prediction_compare_a_call_with_its_own_kind(scorer):
    heavy = {"gas": 3_000_000}
    logs = [log(POOL, "Ping()")] * 30
    known, unknown = scorer.rows(call(*logs, **heavy), call(*logs, to=VAULT, **heavy))
    assert min(known["signal_surprise"], known["signal_prediction"]) > 0.9
    assert (unknown["signal_surprise"], unknown["signal_prediction"]) == (0, 0)
    assert said("prediction", known) == "made 30 logs where this function usually makes 2"


def test_novelty_tells_a_repeat_from_a_new_combination_from_new_parts(scorer):
    strange = [log(BOB, f"Strange{number}()") for number in range(8)]
    new_parts, repeat = scorer.rows(call(*strange), call(*strange))
    scorer.row(call(gas=900_000))
    recombined = scorer.row(call(*strange, gas=900_000))
    assert new_parts["signal_novelty"] > 0.75
    assert 0.5 >= recombined["signal_novelty"] > repeat["signal_novelty"] == 0


def test_heuristic_names_the_rules_that_held(scorer):
    row = scorer.row(call(*[log(BOB, "Ping()")] * 50, gas=6_000_000))
    assert row["signal_heuristic"] == 1
    assert said("heuristic", row) == "used 6M gas and made 50 logs from 4 bytes of input"
    whale = scorer.row(call(to=BOB, data="0x", gas=21_000, value=50_000 * ETHER))
    assert said("heuristic", whale) == "sent 50,000 ETH"


@pytest.mark.parametrize(
    "touching",
    [
        call(sender=BOB),
        call(to=BOB),
        call(log(POOL, "Ping()"), log(BOB, "Ping()")),
        call(transfer(USDC, BOB, POOL, 1)),
        call(log(POOL, "Ping()"), transfer(USDC, POOL, BOB, 1)),
    ],
    ids=["sender", "callee", "emitter", "payer", "receiver"],
)
def test_a_watch_raises_whatever_touches_the_address(scorer, touching):
    scorer.triage.apply(WatchEntry(chain_id=1, address=BOB))
    other, row = scorer.rows(call(transfer(USDC, ALICE, POOL, 1)), touching)
    assert (other["signal_watch"], row["signal_watch"], row["alert"]) == (0, 1, True)
    assert said("watch", row).endswith(f"the watched address 0x{BOB[2:6]}…{BOB[-4:]}")
    scorer.triage.apply(UnwatchEntry(chain_id=1, address=BOB))
    assert scorer.row(touching)["signal_watch"] == 0


def test_a_watched_sender_alerts_again_when_it_does_something_else(scorer):
    scorer.triage.apply(WatchEntry(chain_id=1, address=BOB))
    rows = scorer.rows(*(call(sender=BOB, to=to, data="0x") for to in (POOL, POOL, VAULT)))
    assert [row["alert"] for row in rows] == [True, False, True]


def test_a_watch_keeps_to_its_chain(scorer):
    scorer.triage.apply(WatchEntry(chain_id=56, address=BOB))
    scorer.triage.apply(WatchEntry(chain_id=None, address=ALICE))
    rows = scorer.rows(call(sender=BOB), call(sender=ALICE))
    assert [row["signal_watch"] for row in rows] == [0, 1]


@pytest.mark.parametrize("undone", [False, True])
def test_an_important_episode_raises_its_likes_until_marked_boring_or_undone(scorer, undone):
    steps = [log(BOB, f"Step{number}()") for number in range(10)]
    example = scorer.row(call(*steps))
    scorer.judge(example, important=True)
    alike, unlike = scorer.rows(call(*steps, gas=500_000, sender=BOB), call())
    assert alike["signal_episode"] > 0.8 > unlike["signal_episode"] == 0
    assert said("episode", alike) == "resembles a transaction marked important"
    if undone:
        scorer.triage.apply(UnlabelEntry(chain_id=1, hash=example["hash"], label=None))
    else:
        scorer.judge(example, important=False)
    assert scorer.row(call(*steps))["signal_episode"] == 0


def test_a_failed_transaction_is_not_said_to_have_sent_or_deployed_anything(scorer):
    record = call(to=None, value=500 * ETHER, gas=2_000_000)
    record["receipt"]["status"] = "0x0"
    row = scorer.row(record)
    assert said("heuristic", row) == "tried to send 500 ETH and used 2M gas"
    assert said("fresh", row) == "tried to deploy a new contract"


def test_only_a_few_transactions_are_called_few(scorer):
    assert [said("newcomer", scorer.row(call(nonce=nonce))) for nonce in (7, 400)] == [
        "the sender had sent only 7 transactions",
        "the sender is little used (400 transactions)",
    ]


def test_a_flash_mint_has_no_lender(scorer):
    work = [transfer(WETH, POOL, BOB, 1), transfer(WETH, BOB, VAULT, 1)]
    mint, burn = transfer(USDC, ZERO, BOB, MILLION), transfer(USDC, BOB, ZERO, MILLION)
    row = scorer.row(call(mint, *work, burn))
    assert said("loan", row) == "1M USDC was minted and burned again, as in a flash loan"


def test_a_new_function_is_not_called_familiar(scorer):
    row = scorer.row(call(transfer(USDC, ALICE, POOL, 90 * DOLLAR), data="0xfeedface"))
    assert 0 < row["signal_novelty"] <= 0.55
    assert said("novelty", row) == "a combination of steps not seen before"
