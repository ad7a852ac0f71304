"""Each chain's ways, from a record to its transfers, net changes and reasons."""

import pytest

from pipeline.core.config.names import ChainConfig
from pipeline.evm.actors import actors_of, created_address
from pipeline.evm.chains import ENTRY_POINTS, SYSTEM_LOGGER, Chains
from pipeline.evm.facts import Facts
from pipeline.evm.transaction import unpack
from pipeline.evm.transfers import Asset, net_changes
from tests.pipeline.evm.forms import agreed
from tests.pipeline.learning.triage.cases import (
    ALICE,
    BOB,
    ETHER,
    POOL,
    ROUTER,
    USDC,
    VAULT,
    WETH,
    ZERO,
    Scorer,
    address,
    batch_of,
    call,
    log,
    ordinary_traffic,
    said,
    transfer,
)

CHAINS = Chains()
COIN = Asset(None)
(ZK_COIN,), (BOOTLOADER,) = CHAINS[324].coin_logs, CHAINS[324].fee_collectors
ZK_FEES = [transfer(ZK_COIN, ALICE, BOOTLOADER, 900), transfer(ZK_COIN, BOOTLOADER, ALICE, 200)]
DEPOSIT, WITHDRAWAL = "Deposit(address,uint256)", "Withdrawal(address,uint256)"
OPERATION = "UserOperationEvent(bytes32,address,address,uint256,bool,uint256,uint256)"


def on(chain_id, record, **fields):
    return record | {"chain_id": chain_id, "transaction": record["transaction"] | fields}


def frame(payer, receiver, value=0, *calls, **more):
    return {
        "type": "CALL",
        "from": payer,
        "to": receiver,
        "value": hex(value),
        "calls": [*calls],
        **more,
    }


def moved(record, chains=CHAINS):
    return agreed(batch_of([record]), chains)[0]


def net(record, chains=CHAINS):
    return net_changes(moved(record, chains), chains[record["chain_id"]])


def behaviour(record):
    return Facts.of(batch_of([record])).behaviour_id[0]


@pytest.fixture(scope="module")
def learned():
    scorer = Scorer()
    scorer.rows(*ordinary_traffic())
    return scorer.triage.snapshot()


@pytest.fixture
def scored(learned):
    return Scorer(state=learned).row


@pytest.mark.parametrize(
    ("chain_id", "logs"),
    [
        (324, [ZK_FEES[0], transfer(ZK_COIN, ALICE, BOB, 7), ZK_FEES[1]]),
        (1, [transfer(SYSTEM_LOGGER, ALICE, BOB, 7)]),
        (137, [log(*CHAINS[137].fee_logs, "LogFeeTransfer(address)", [ALICE], 1)]),
        (42220, [transfer(USDC, ALICE, CHAINS[42220].fee_collectors[0], 3)]),
    ],
)
def test_a_payment_counts_once_and_looks_the_same_however_it_is_logged(chain_id, logs):
    record = on(chain_id, call(*logs, to=BOB, value=7))
    assert net(record) == {ALICE: {COIN: -7}, BOB: {COIN: 7}}
    assert behaviour(record) == behaviour(call(to=BOB, value=7))


def test_celos_token_is_its_coin():
    record = on(42220, call(transfer(*CHAINS[42220].coin_tokens, ROUTER, BOB, 7), value=7))
    assert net(record) == {ALICE: {COIN: -7}, BOB: {COIN: 7}}


def test_a_users_profile_drives_every_form():
    chains = Chains([ChainConfig(id=77, coin_logs=("0x" + VAULT[2:].upper(),))])
    record = on(77, call(transfer(VAULT, ALICE, BOB, 7), to=BOB, value=7))
    assert net(record, chains) == {ALICE: {COIN: -7}, BOB: {COIN: 7}}


def test_a_wrap_is_a_mint_and_its_coin_a_transfer_of_its_own():
    record = call(log(WETH, DEPOSIT, [ROUTER], 9), log(VAULT, DEPOSIT, [ALICE], 4), value=9)
    wanted = [(None, ALICE, ROUTER), (None, ROUTER, WETH), (WETH, ZERO, ROUTER)]
    traced = record | {"trace": frame(ALICE, ROUTER, 9, frame(ROUTER, WETH, 9))}
    for each in (record, traced):
        assert [(t.token, t.payer, t.receiver) for t in moved(each)] == wanted
    assert behaviour(record) == behaviour(traced)


def test_weth_sent_to_nobody_is_lost():
    assert net(call(transfer(WETH, ALICE, ZERO, 5))) == {ALICE: {COIN: -5}}


def test_unwrapping_ones_own_is_no_gain_under_eip_7708(scored):
    logs = transfer(SYSTEM_LOGGER, WETH, ALICE, ETHER), log(WETH, WITHDRAWAL, [ALICE], ETHER)
    assert net(call(*logs, to=WETH)) == {}
    assert scored(call(*logs, to=WETH))["signal_gain"] == 0


def test_a_deposit_mints_even_if_its_call_fails():
    record = on(8453, call(to=BOB, value=4), type="0x7e", mint="0x6")
    assert net(record) == {ALICE: {COIN: 2}, BOB: {COIN: 4}}
    record["receipt"]["status"] = "0x0"
    assert net(record) == {ALICE: {COIN: 6}}
    assert net(on(42161, call(to=BOB, value=4), type="0x64")) == {BOB: {COIN: 4}}


def test_early_nfts_move_by_id():
    (kitties,), (punks,) = CHAINS[1].early_nfts, CHAINS[1].punks
    kitty = log(kitties, "Transfer(address,address,uint256)", [], int(ALICE, 16), int(BOB, 16), 31)
    bid = log(punks, "PunkBought(uint256,uint256,address,address)", [hex(32), ALICE, ZERO], 0)
    gift = log(punks, "PunkTransfer(address,address,uint256)", [ALICE, BOB], 33)
    counted = transfer(punks, ALICE, BOB, 1)
    gained = net(call(kitty, counted, bid, counted, gift))[BOB]
    assert gained == {Asset(kitties, 31): 1, Asset(punks, 32): 1, Asset(punks, 33): 1}


def test_ether_drained_through_a_contract_made_on_the_way(scored):
    own, helper = created_address(ALICE, 3, CHAINS[1]), address("helper")
    trace = frame(
        *(ALICE, own, 0),
        frame(own, helper, type="CREATE2"),
        frame(own, VAULT, 0, frame(VAULT, helper, 3000 * ETHER)),
        frame(own, POOL, 0, frame(POOL, own, ETHER), error="execution reverted"),
        frame(own, POOL, ETHER, type="DELEGATECALL"),
    )
    record = call(to=own, nonce=4) | {"trace": trace}
    assert net(record) == {VAULT: {COIN: -3000 * ETHER}, helper: {COIN: 3000 * ETHER}}
    assert actors_of(unpack(batch_of([record]))[0], CHAINS[1])[0].side == {ALICE, own, helper}
    row = scored(record)
    assert "side gained 3,000 ETH" in said("gain", row)
    assert "lost 3,000 ETH" in said("drain", row)


@pytest.mark.parametrize("chain_id", [1, 42161, 324])
def test_one_theft_reads_the_same_on_each_chain(scored, chain_id):
    chain = CHAINS[chain_id]
    own, loot = created_address(ALICE, 0, chain), 640 * ETHER
    unwrap = transfer(chain.wrapped, own, ZERO, loot)
    unwrap = log(WETH, WITHDRAWAL, [own], loot) if chain_id == 1 else unwrap
    logs = [transfer(chain.wrapped, VAULT, own, loot), unwrap, *ZK_FEES * (chain_id == 324)]
    row = scored(on(chain_id, call(*logs, to=own, nonce=1)))
    assert (row["signal_own_contract"], row["signal_cycles"]) == (1, 0)
    assert row["signal_gain"] > 0 < row["signal_drain"]
    assert "gained 640 ETH" in said("gain", row)
    assert "lost 640 ETH" in said("drain", row)


def test_each_account_of_a_bundle_is_an_actor_and_the_bundler_none(scored):
    def bundle(entry_point):
        done = [log(entry_point, OPERATION, ["0x1", who, ZERO], 2, 1, 0, 0) for who in (POOL, BOB)]
        paid, taken = transfer(USDC, POOL, ROUTER, 5), transfer(WETH, VAULT, BOB, 640 * ETHER)
        return call(paid, done[0], taken, done[1], to=entry_point)

    row = scored(bundle(ENTRY_POINTS[1]))
    assert row["signal_gain"] > 0
    assert said("gain", row).startswith(f"the account {BOB[:6]}")
    assert "gained 640 WETH" in said("gain", row)
    assert row["signal_newcomer"] == 1
    assert "had sent 2 operations" in said("newcomer", row)
    assert scored(bundle(address("no entry point")))["signal_gain"] == 0


def test_a_system_sender_is_no_newcomer(scored):
    (system,) = CHAINS[42161].system_senders
    assert scored(on(42161, call(sender=system, to=system, nonce=0)))["signal_newcomer"] == 0


def test_tempos_batch_is_no_deployment(scored):
    row = scored(on(4217, call(transfer(USDC, ALICE, BOB, 5), to=None), type="0x76"))
    assert row["signal_fresh"] == row["signal_own_contract"] == 0


def test_polygons_fee_log_is_no_act_on_others(scored):
    fee = log(*CHAINS[137].fee_logs, "LogFeeTransfer(address)", [ALICE], 1)
    assert scored(on(137, call(fee, to=None)))["signal_own_contract"] == 0


def test_a_delegation_is_a_change_of_code(scored):
    signed = {"chainId": "0x1", "address": VAULT, "nonce": "0x3", "yParity": "0x1"}
    record = on(
        1, call(to=ALICE), type="0x4", authorizationList=[signed | {"r": "0x2", "s": "0x2"}]
    )
    row = scored(record)
    assert row["signal_admin"] > 0
    assert "account's code" in said("admin", row)


@pytest.mark.parametrize(
    ("signature", "words"),
    [
        ("Pause()", "paused"),
        ("EnabledModule(address)", "enabled a module in"),
        ("ChangedGuard(address)", "changed the guard of"),
        ("MinterConfigured(address,uint256)", "set a minter's allowance in"),
    ],
)
def test_changes_of_control(scored, signature, words):
    row = scored(call(log(USDC, signature), to=USDC))
    assert row["signal_admin"] > 0
    assert said("admin", row) == f"{words} USDC"


def test_an_aerodrome_pool_is_emptied_as_any_other(scored):
    swap = "Swap(address,address,uint256,uint256,uint256,uint256)"
    left = log(POOL, "Sync(uint256,uint256)", [], 90 * ETHER, 3 * ETHER)
    row = scored(call(left, log(POOL, swap, [ROUTER, ALICE], 1, 0, 0, 98 * ETHER)))
    assert row["signal_reserves"] == 1
    assert said("reserves", row).startswith("took 97%")


def test_a_loan_that_is_unwrapped_and_handed_on_is_no_gain(scored):
    own, loan, profit = created_address(ALICE, 0, CHAINS[1]), 500 * ETHER, 7 * ETHER
    record = call(
        *(transfer(WETH, POOL, own, loan), log(WETH, WITHDRAWAL, [own], loan)),
        *(log(WETH, DEPOSIT, [VAULT], loan + profit), transfer(WETH, VAULT, own, loan + profit)),
        transfer(WETH, own, POOL, loan),
        to=own,
        nonce=1,
    )
    assert net(record) == {own: {COIN: profit}, VAULT: {COIN: -profit}}
    assert "gained 7 ETH" in said("gain", scored(record))
