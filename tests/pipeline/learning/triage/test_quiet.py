"""Dollars, kinds and traces: quiet thefts, and ordinary money that makes much noise."""

import numpy as np
import pytest

from pipeline.evm.control import SAFE_LIBRARIES
from pipeline.evm.names import Names, short_hex
from pipeline.learning.labels.likeness import Behaviours
from pipeline.learning.labels.stakes import MARGINS, MutedExamples, covered_by, stakes_of
from pipeline.learning.triage.reasons import points, reasons
from pipeline.learning.triage.weights import WATCH_POINTS, evidence_of
from storage.types.entries import LabelEntry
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
    frame,
    log,
    reentering,
    safe_execution,
    said,
    sale,
    selector,
    traced,
    transfer,
    withdrawal,
)

ENTRY_POINT = "0x0000000071727de22e5e9d8baf0edac6f37da032"
OWNERSHIP = "OwnershipTransferred(address,address)"
SWAP = "Swap(address,uint256,uint256,uint256,uint256,address)"
MILLION = 10**6 * DOLLAR


@pytest.fixture
def scorer(settled_state):
    return Scorer(state=settled_state, dollars=True)


def theft(amount=MILLION, *logs):
    return call(transfer(USDC, VAULT, ALICE, amount), *logs, to=deployed(ALICE, 0), nonce=1)


def test_an_unexplained_gain_weighs_by_its_dollars(scorer):
    small, large = scorer.rows(theft(5_000 * DOLLAR), theft(50 * MILLION))
    assert (small["signal_unexplained"], large["signal_unexplained"]) == (0.5, 1)
    assert (
        said("gain", large) == "the sender's side gained $50M (50M USDC) and paid no token for it"
    )
    assert said("drain", large) == f"{short_hex(VAULT)} lost $50M (50M USDC) and got no token back"


def test_a_borrow_counts_half_and_is_not_told_as_a_theft(settled_state):
    lent = transfer(USDC, VAULT, ALICE, 2 * MILLION)
    borrow = log(POOL, "Borrow(address,uint256,uint256,uint256)", (), int(ALICE, 16), 1, 1, 1)
    loan, bare, exploit = (
        Scorer(state=settled_state, dollars=True).row(record)
        for record in (
            call(lent, borrow, nonce=99),
            call(lent, nonce=99),
            theft(2 * MILLION, borrow),
        )
    )
    assert loan["kind"] == "lending"
    assert loan["signal_gain"] == pytest.approx(bare["signal_gain"] / 2, abs=0.02)
    assert exploit["signal_gain"] == bare["signal_gain"]
    assert said("gain", loan) == "the sender's side received $2M (2M USDC)"
    assert said("drain", loan) == f"{short_hex(VAULT)} paid out $2M (2M USDC)"
    assert said("gain", loan | {"kind": None}) == said("gain", loan)


def test_a_round_trip_of_swaps_is_not_told_as_a_flash_loan(scorer):
    other = address("other pool")
    legs = [(WETH, ALICE, POOL, 500 * ETHER), (USDC, POOL, ALICE, MILLION)]
    legs += [(WETH, ALICE, other, ETHER), (address("coin"), other, ALICE, 7)]
    legs += [(USDC, ALICE, POOL, MILLION), (WETH, POOL, ALICE, 499 * ETHER)]
    row = scorer.row(call(*(transfer(*leg) for leg in legs)))
    assert row["signal_loan"] > 0
    assert not any("flash loan" in text for text in reasons(row, row["logs"], Names()))


def test_a_safe_that_runs_foreign_code_reaches_the_top_from_its_input_alone(scorer):
    library = min(SAFE_LIBRARIES)
    plain, batch, foreign = scorer.rows(
        safe_execution(VAULT, BOB, 0), safe_execution(VAULT, library), safe_execution(VAULT, BOB)
    )
    assert [row["signal_foreign_code"] for row in (plain, batch, foreign)] == [0, 0, 1]
    assert evidence_of(foreign["score"]) > 12
    assert said("foreign_code", foreign).startswith(
        f"the Safe {short_hex(VAULT)} made a delegatecall to {short_hex(BOB)}"
    )


def test_a_trace_shows_foreign_code_behind_a_relayer(scorer):
    def relayed(code):
        data = safe_execution(VAULT, code)["transaction"]["input"]
        run = frame(VAULT, code, kind="DELEGATECALL")
        singleton = frame(VAULT, POOL, run, data=data, kind="DELEGATECALL")
        return traced(call(), frame(ROUTER, VAULT, singleton, data=data))

    rows = scorer.rows(relayed(min(SAFE_LIBRARIES)), relayed(BOB))
    assert [row["signal_foreign_code"] for row in rows] == [0, 1]


def test_code_that_many_safes_run_is_a_product(scorer):
    again = scorer.rows(*(safe_execution(VAULT, POOL) for _ in range(20)))
    assert [row["signal_foreign_code"] for row in again] == [1] + [0.25] * 19
    many = scorer.rows(*(safe_execution(address(number), BOB) for number in range(15)))
    assert [many[at]["signal_foreign_code"] for at in (0, 2, 14)] == [1, 1, 0]


def test_taking_ownership_is_not_giving_accepting_or_setting_up(scorer):
    taken, *others = scorer.rows(
        call(log(VAULT, OWNERSHIP, (BOB, ALICE)), to=VAULT),
        call(log(VAULT, OWNERSHIP, (ALICE, BOB)), to=VAULT),
        call(log(VAULT, OWNERSHIP, (BOB, ALICE)), to=VAULT, data=selector("acceptOwnership()")),
        call(log(POOL, OWNERSHIP, (ZERO, ALICE))),
    )
    assert [row["signal_takeover"] for row in (taken, *others)] == [1, 0, 0, 0]
    assert (
        said("takeover", taken)
        == f"the sender itself was given the ownership of {short_hex(VAULT)}"
    )


def test_another_contract_runs_the_senders_new_code(scorer):
    own = deployed(ALICE, 1)
    hijacked, proxied = scorer.rows(
        *(
            traced(
                call(to=own, nonce=2, gas=400_000),
                frame(own, VAULT, frame(VAULT, code, kind="DELEGATECALL")),
            )
            for code in (own, POOL)
        )
    )
    assert (hijacked["signal_takeover"], proxied["signal_takeover"]) == (1, 0)
    assert said("takeover", hijacked).startswith(f"{short_hex(VAULT)} ran the code of")


def test_a_contract_made_inside_the_call_pays_others(scorer):
    helper, script = address("helper"), address("script")
    made = frame(script, helper, kind="CREATE")
    record = call(transfer(USDC, helper, POOL, MILLION), to=script)
    row = scorer.row(traced(record, made))
    assert row["signal_own_contract"] == 0.75
    assert "made inside the call" in said("own_contract", row)


def test_reentry_is_not_a_lenders_callback(scorer):
    rows = scorer.rows(
        reentering(), reentering("0xcccccccc", "0xbbbbbbbb"), reentering("0xcccccccc")
    )
    assert [row["signal_reentry"] for row in rows] == [1, 1, 0]
    assert said("reentry", rows[0]).startswith(f"{short_hex(VAULT)} was called again")


def test_a_third_partys_tokens_are_sold(scorer):
    paid = transfer(WETH, ALICE, BOB, 99 * ETHER)
    robbed, own, filled = scorer.rows(sale(BOB), sale(ALICE), sale(BOB, paid))
    assert robbed["signal_sold"] > 0.5
    assert own["signal_sold"] == filled["signal_sold"] == 0
    assert "$200,000 (200,000 USDC)" in said("sold", robbed)
    assert said("drain", robbed) == ""


def test_outflow_adds_up_within_an_hour_net_of_what_comes_in(scorer):
    rows = scorer.rows(*(withdrawal(8_000_000, minutes * 60) for minutes in (0, 10, 20, 90)))
    first, second, third, later = (row["signal_outflow"] for row in rows)
    assert 0 < first == later < second < third
    assert (
        said("outflow", rows[2])
        == f"$24M has left {short_hex(VAULT)} in 3 large payments within an hour"
    )
    refill = call(transfer(USDC, ALICE, POOL, 8 * MILLION), to=USDC)
    rows = scorer.rows(withdrawal(8_000_000, 0, POOL), refill, withdrawal(8_000_000, 60, POOL))
    assert rows[2]["signal_outflow"] == first


def test_a_holders_usual_outflow_and_an_issuers_usual_mint_fade(scorer):
    paid = scorer.rows(*(withdrawal(8_000_000, hours * 7200) for hours in range(30)))
    assert paid[0]["signal_outflow"] > paid[-1]["signal_outflow"] == 0
    mints = scorer.rows(*(call(transfer(USDC, ZERO, BOB, 50 * MILLION)) for _ in range(25)))
    assert mints[0]["signal_mint"] > mints[-1]["signal_mint"] == 0


def test_a_theft_in_a_bundle_scores_near_the_same_theft_sent_directly(settled_state):
    event = "UserOperationEvent(bytes32,address,address,uint256,bool,uint256,uint256)"
    operation = log(ENTRY_POINT, event, ("0x09", ALICE, ZERO), 1, 1, 1, 1)
    taken = transfer(USDC, VAULT, ALICE, MILLION)
    bundle = call(taken, operation, sender=BOB, to=ENTRY_POINT)

    def evidence(record):
        scorer = Scorer(state=settled_state, dollars=True)
        scorer.rows(*(call(to=ENTRY_POINT) for _ in range(60)))
        return evidence_of(scorer.row(record)["score"])

    assert evidence(bundle) == pytest.approx(evidence(theft()), rel=0.15)


def test_a_checkpoint_from_before_these_signals_restores(settled_state):
    later = ("mint.", "outflow.", "foreign_code.")
    older = {key: value for key, value in settled_state.items() if not key.startswith(later)}
    assert len(older) < len(settled_state)
    record = theft()
    assert Scorer(state=older).row(record) == Scorer(state=settled_state).row(record)


def test_a_row_from_before_these_signals_keeps_its_weights():
    row = {"signal_own_contract": 1.0, "signal_mint": 1.0, "signal_unexplained": None}
    assert points(row) == {"own_contract": 5.0, "mint": 0.7}
    assert points(row | {"signal_unexplained": 0.0}) != points(row)


def test_a_muted_safe_payment_does_not_cover_foreign_code(scorer):
    rows = scorer.rows(*(safe_execution(VAULT, BOB, operation) for operation in (0, 0, 1)))
    example, *others = (stakes_of(row.get, WATCH_POINTS)[0] for row in rows)
    assert covered_by(example, np.array(others)).tolist() == [True, False]


def test_a_mute_from_before_these_signals_still_covers_its_look_alike(settled_state):
    record = theft()
    older, later = (Scorer(state=settled_state, dollars=on).row(record) for on in (False, True))
    assert later["signal_unexplained"] > older["signal_unexplained"] == 0
    stakes = dict(zip(MARGINS, stakes_of(older.get, WATCH_POINTS)[0], strict=True))
    del stakes["theft"], stakes["control"]
    parties = {name: older[name] for name in ("from_address", "to_address")}
    label = LabelEntry(
        1, older["hash"], "bot", features=older["features"], stakes=stakes, **parties
    )
    alike = Behaviours.from_lists([later["features"]], [ALICE], [later["to_address"]])
    assert MutedExamples([label]).match(alike, stakes_of(later.get, WATCH_POINTS)).tolist() == [0]
