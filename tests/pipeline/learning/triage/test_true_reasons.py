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
    ZERO,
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
