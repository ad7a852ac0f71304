"""Reasons that the signal's details alone would get wrong."""

from pipeline.evm.names import Names, short_hex
from pipeline.evm.transaction import unpack
from pipeline.learning.triage.reasons import reason
from tests.pipeline.learning.triage.cases import (
    ALICE,
    BOB,
    POOL,
    ROUTER,
    USDC,
    VAULT,
    WETH,
    ZERO,
    address,
    batch_of,
    call,
    frame,
    log,
    traced,
    transfer,
)


def worded(signal, record, **columns):
    (stored,) = unpack(batch_of([record]))
    return reason(signal, stored.row | columns, stored.logs, Names(), stored.calls)


def test_a_new_proxy_is_set_up_and_not_upgraded():
    record = traced(
        call(log(VAULT, "Upgraded(address)", [BOB])), frame(ROUTER, VAULT, kind="CREATE")
    )
    assert (
        worded("admin", record, detail_admin_log=0) == f"set up the new contract {short_hex(VAULT)}"
    )


def test_a_pool_that_burns_the_shares_handed_to_it_got_a_token_back():
    payout = transfer(USDC, POOL, ALICE, 2**30)
    shares = transfer(POOL, ALICE, POOL, 5), transfer(POOL, POOL, ZERO, 5)
    columns = {"kind": "unexplained_gain", "detail_drain_topic": 0, "detail_drain_bits": 30}
    assert worded("drain", call(payout), **columns).endswith("and got no token back")
    assert worded("drain", call(payout, *shares), **columns).endswith("USDC")


DRAIN = {"kind": "unexplained_gain", "detail_drain_topic": 0, "detail_drain_bits": 30}


def test_a_bare_payout_is_not_called_a_loss():
    payout = transfer(USDC, VAULT, ALICE, 10**9)
    assert " paid out 1,000 USDC" in worded("drain", call(payout), **DRAIN)
    second = transfer(USDC, BOB, ALICE, 10**9)
    assert " lost 1,000 USDC" in worded("drain", call(payout, second), **DRAIN)


def test_named_tokens_are_told_before_raw_units_except_in_a_sale():
    record = call(
        transfer(address("unnamed"), VAULT, ALICE, 2**30), transfer(USDC, VAULT, ALICE, 10**9)
    )
    assert "1,000 USDC and 1 other token" in worded("drain", record, **DRAIN)
    assert "units of" in worded("sold", record, detail_sold_log=0, detail_sold_bits=30)


def test_ether_that_only_moved_wrapped_is_called_weth():
    assert "5 WETH" in worded("drain", call(transfer(WETH, VAULT, ALICE, 5 * 10**18)), **DRAIN)


def test_a_first_call_names_the_contract_and_not_only_its_protocol():
    factory = "0x1f98431c8ad98523631ae4a59f267346ea31f984"
    told = worded("fresh", call(), to_address=factory, detail_fresh_calls=0)
    assert told == "the first call seen to Uniswap V3 (0x1f98…f984)"
