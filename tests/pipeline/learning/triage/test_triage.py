import subprocess
import sys

import msgspec
import numpy as np
import pytest

from pipeline.core.config import GolemConfig
from pipeline.core.errors import ConfigError, StoreError
from pipeline.evm.facts import Facts
from pipeline.evm.names import Names
from pipeline.learning.triage.reasons import points, reasons, shares
from pipeline.learning.triage.triage import Adjustments
from pipeline.learning.triage.weights import EXTENSION_POINTS, WEIGHTS, evidence_of
from tests.pipeline.learning.triage.cases import (
    ALICE,
    BOB,
    POOL,
    USDC,
    VAULT,
    Scorer,
    batch_of,
    call,
    log,
    transfer,
)


def configured(**triage):
    return msgspec.convert({"triage": triage}, GolemConfig)


def theft():
    return call(transfer(USDC, VAULT, ALICE, 10**14), nonce=0)


def test_identical_transactions_get_distinct_scores_below_1():
    scorer = Scorer(configured(weights=dict.fromkeys(WEIGHTS, 100)))
    scores = [row["score"] for row in scorer.rows(*(theft() for _ in range(500)))]
    assert len(set(scores)) == 500
    assert 0.9 < max(scores) < 1


def test_rarity_counts_the_rows_so_far(scorer):
    first, _, dull = scorer.rows(theft(), call(), call())
    assert first["rarity"] == pytest.approx(1501, rel=0.01)
    assert dull["rarity"] < 3


def test_a_stored_row_accounts_for_its_score_whatever_the_weights_were(settled_state):
    scorer = Scorer(configured(weights={"gain": 7, "ext_listed": 2}), settled_state)
    scorer.triage.adjust(Adjustments({"drain": 0.5}))
    row = scorer.row(theft(), extra={"ext_listed": np.float32([0.5])})
    added = points(row)
    assert sum(added.values()) == pytest.approx(evidence_of(row["score"]), abs=1e-3)
    assert (added["gain"], added["drain"], added["ext_listed"]) == pytest.approx(
        (7, WEIGHTS["drain"] / 2, 1)
    )
    assert sum(shares(row).values()) == pytest.approx(1)
    assert "flagged by the extension signal listed" in reasons(row, row["logs"], Names())


def test_an_extension_with_no_opinion_is_as_good_as_absent(settled_state):
    def evidence(extra):
        return evidence_of(Scorer(state=settled_state).row(record, extra=extra)["score"])

    record = theft()
    assert evidence({"ext_a": np.float32([np.nan])}) == evidence({})
    assert evidence({"ext_a": np.float32([9])}) == pytest.approx(evidence({}) + EXTENSION_POINTS)


@pytest.mark.parametrize("important", [True, False])
def test_feedback_moves_the_weights_of_the_signals_that_fired(scorer, important):
    row = scorer.row(theft())
    scorer.judge(row, important=important, chain_id=56)
    assert set(scorer.triage.weights.values()) == {1}
    for _ in range(5):
        scorer.judge(row, important=important)
    weights = scorer.triage.weights
    assert (weights["gain"] > 1.2) if important else (weights["gain"] < 0.8)
    assert (weights["loan"] < 1) == important
    assert points(scorer.row(theft()))["gain"] == pytest.approx(WEIGHTS["gain"] * weights["gain"])


def test_no_amount_of_feedback_silences_a_signal(scorer):
    row = scorer.row(theft())
    for _ in range(300):
        scorer.judge(row, important=False)
    assert points(scorer.row(theft()))["gain"] == pytest.approx(WEIGHTS["gain"] / 4)


def test_memories_steer_novelty_and_episodes(scorer):
    record = call(*(log(BOB, f"Step{number}()") for number in range(10)))
    scorer.triage.adjust(Adjustments({}, 2, Facts.of(batch_of([record])).vectors))
    row = scorer.row(record)
    assert row["signal_episode"] == 0.25
    assert points(row)["novelty"] == pytest.approx(2 * WEIGHTS["novelty"] * row["signal_novelty"])
    assert row["signal_novelty"] > 0


def test_a_misspelt_signal_in_the_settings_is_named():
    with pytest.raises(ConfigError, match=r"no signal called 'lone'.* loan,"):
        Scorer(configured(weights={"lone": 1}))


@pytest.mark.parametrize(
    "damage",
    [{"history.tokens": b"junk"}, {"settings": b'{"version":9,"multipliers":{},"exploration":1}'}],
)
def test_a_damaged_or_newer_checkpoint_is_refused(settled_state, damage):
    with pytest.raises(StoreError, match="triage checkpoint of chain 1"):
        Scorer(state=settled_state | damage)


@pytest.mark.filterwarnings("error")
def test_whatever_a_chain_can_produce_is_scored_and_explained(scorer):
    huge = 2**256 - 1
    bare = call()
    del bare["receipt"], bare["timestamp"]
    for key in ("nonce", "value", "input", "to"):
        del bare["transaction"][key]
    cut_short = [
        log(POOL, "Sync(uint112,uint112)"),
        log(POOL, "Burn(address,uint256,uint256,address)"),
    ]
    rows = scorer.rows(
        bare,
        call({"address": BOB, "topics": [], "data": "0x"}, gas=0, data="0x01"),
        call(*[transfer(USDC, VAULT, ALICE, huge)] * 9, value=huge, gas=2**63 - 1),
        call(*[transfer(USDC, BOB, BOB, 0)] * 9, to=None, nonce=2**64 - 1),
        call(*cut_short, log(USDC, "OwnershipTransferred(address,address)")),
    )
    for row in rows:
        assert 0 <= row["score"] < 1
        assert np.isfinite([row[key] for key in row if key.startswith(("signal", "detail"))]).all()
        assert not any("raised by" in text for text in reasons(row, row["logs"], Names()))


def test_reasons_say_what_happened_before_who_did_it(scorer):
    row = scorer.row(
        call(transfer(USDC, VAULT, ALICE, 10**14), to=POOL, nonce=0, data="0xfeedbeef")
    )
    told = reasons(row, row["logs"], Names())
    assert max(points(row), key=points(row).get) == "fresh"
    assert told[0] == "the sender's side gained 100M USDC and paid no token for it"
    assert told[3].startswith("the first call seen to")
    assert told[3].endswith("; the sender's first transaction")


def test_reasons_survive_logs_that_changed_under_a_kept_score(scorer):
    assert "raised by the gain signal" in reasons(scorer.row(theft()), [], Names())
    assert reasons({"score": 0.0}, [], Names()) == ["nothing stands out"]


def test_reasons_load_no_numba():
    check = "import sys, pipeline.learning.triage.reasons; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0
