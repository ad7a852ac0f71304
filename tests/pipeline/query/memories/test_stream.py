"""The learner, driven as the engine drives it."""

import dataclasses
import math
import random
from itertools import pairwise

import numpy as np
import pytest

from benchmarks.memories import blocks_by_year, critical_in_shuffles, first_alarm
from pipeline.core.config import GolemConfig
from pipeline.core.config.memories import MemoriesConfig
from pipeline.core.errors import StoreError
from pipeline.evm.facts import Facts
from pipeline.learning.chain_model import ChainModel
from pipeline.learning.journal_progress import by_chain
from pipeline.learning.memories.codec import unpack
from pipeline.learning.memories.price_path import PricePath
from pipeline.learning.memories.regimes import RegimesState
from pipeline.learning.memories.scales import level
from pipeline.sources.records import decode_objects
from pipeline.sources.simulated import SIMULATED_CHAIN_ID, SimulatedChain
from storage.types.entries import FeedbackEntry

CALM, FRENZY = 100, 50  # blocks; 50 make a Delta


class Run:
    def __init__(self, config=None):
        self.config, self.notices, self.spans = config or GolemConfig(), [], []
        self.model = ChainModel(self.config, SIMULATED_CHAIN_ID, 1, self.notices.append)

    def play(self, facts, first_block=1, last_block=math.inf):
        start, stop = np.searchsorted(facts.block_number, [first_block, last_block + 1])
        self.spans += self.model.score(facts.slice(start, stop), {})
        return self

    def restart(self):
        (states,) = by_chain({f"1/{k}": v for k, v in self.model.snapshot().items()}).values()
        self.model = ChainModel(self.config, SIMULATED_CHAIN_ID, 1, self.notices.append)
        self.model.restore(states)

    def told(self, kind):
        return [notice for notice in self.notices if notice.kind == kind]

    def spells(self):
        return unpack(self.model.memories.snapshot()["climate"], RegimesState).spells

    def novelty_weights(self):
        """By span: the weight that the rows were scored with, if not the shipped one."""
        return [span.scores.columns.get("detail_weight_novelty", [None])[0] for span in self.spans]


@pytest.fixture(scope="module")
def facts():
    chain = SimulatedChain(transactions_per_block=100)
    records = [
        *chain.blocks(CALM, incidents_at=[40, 70]),
        *chain.blocks(FRENZY, frenzy=True, incidents_at=[20]),
        *chain.blocks(CALM + 10),
    ]
    return Run().model.price(Facts.of(decode_objects(records, source="test", first_line=1)))


@pytest.fixture(scope="module")
def whole(facts):
    return Run().play(facts)


def test_cuts_and_restarts_change_no_score_notice_or_byte(facts, whole):
    run, chance = Run(), random.Random(0)
    cuts = sorted({0, 1, 2, len(facts), *chance.sample(range(len(facts)), 60)})
    for number, (start, stop) in enumerate(pairwise(cuts)):
        run.spans += run.model.score(facts.slice(start, stop), {})
        if number % 6 == 0:
            run.restart()
    assert run.notices == whole.notices
    assert run.model.memories.snapshot() == whole.model.memories.snapshot()
    scores = (np.concatenate([span.scores.score for span in r.spans]) for r in (run, whole))
    assert np.array_equal(*scores)


def test_a_frenzy_is_two_transitions_and_two_alerts(whole):
    names = [notice.body["name"] for notice in whole.told("regime")]
    assert [name[:23] for name in names] == ["ordinary", "gas=spike volume=frenzy", "ordinary"]
    alerts = [notice.body for notice in whole.notices if notice.alert]
    assert [(body["protocol"], body["to_block"]) for body in alerts] == [(None, 150), (None, 200)]
    assert all("→" in body["summary"] for body in alerts)


def test_critical_drift_widens_exploration_and_blocks_consolidation_for_a_while(whole):
    by_minute = whole.novelty_weights()
    assert by_minute[:20] == [None] * 20
    assert by_minute[30] == pytest.approx(by_minute[50] * 2 / 1.5)
    blocked = [notice.body["blocked"] for notice in whole.told("consolidation")]
    assert blocked[-3:] == [True, True, False]
    assert sum(notice.body["promoted"] for notice in whole.told("consolidation")) >= 1


def test_switched_off_the_memories_learn_nothing_and_leave_triage_alone(facts):
    off = GolemConfig(memories=MemoriesConfig(enabled=False))
    run = Run(off).play(facts, 1, CALM + FRENZY + 10)
    assert {notice.kind for notice in run.notices} == {"tick"}
    assert set(run.novelty_weights()) == {None}
    assert run.model.memories.snapshot() == Run().model.memories.snapshot()


def test_weights_taught_in_a_regime_come_back_with_it(facts):
    def teach(trusted):
        signals = {"signal_novelty": float(trusted), "signal_size": float(not trusted)}
        for _ in range(8):
            run.model.apply(FeedbackEntry(SIMULATED_CHAIN_ID, "0x" + "1" * 64, True, [1], signals))

    def size_weight_after(first_block, last_block):
        return (
            run.play(facts, first_block, last_block)
            .spans[-1]
            .scores.columns["detail_weight_size"][0]
        )

    run = Run().play(facts, 1, 60)
    teach(trusted=True)
    calm_weight = size_weight_after(61, 70)
    assert size_weight_after(71, 130) == calm_weight
    teach(trusted=False)
    assert size_weight_after(131, 140) > calm_weight
    run.restart()
    assert size_weight_after(141, 200) == calm_weight
    assert [n.body["weights_restored"] for n in run.told("regime")] == [False, False, True]


def test_what_cannot_be_derived_is_unknown(facts):
    bare = facts.slice(0, 4000)
    bare = dataclasses.replace(
        bare,
        log_count=np.full(len(bare), -1),
        log_event=np.zeros_like(bare.log_event),
        coin_price=np.full(len(bare), np.nan),
    )
    assert Run().play(bare).spells()[-1].state == {"gas": "normal"}


def test_a_producers_signals_stand_in_until_they_expire(facts, caplog):
    run = Run(GolemConfig(memories=MemoriesConfig(supplied_signal_seconds=300))).play(facts, 1, 40)
    heard = {"Volatility": "HIGH", "gas": None, "fear": 3, "trend": "sideways", "x\x1b": "y"}
    run.model.memories.hear(heard, None)
    expected = {"volume": "normal", "lending": "normal", "trend": "flat"}
    assert run.spells()[-1].state == {**expected, "volatility": "high", "fear": "3"}
    assert "trend has no level 'sideways'" in caplog.text
    assert run.play(facts, 41, 55).spells()[-1].state["volatility"] == "high"
    assert run.play(facts, 56, 80).spells()[-1].state == {
        **expected,
        "volatility": "low",
        "gas": "normal",
    }


def test_a_producer_cannot_grow_the_state_without_bound():
    run = Run()
    run.model.memories.hear({}, None)
    assert run.spells() == []
    run.model.memories.hear({f"s{number}": "on" for number in range(100)}, 1_700_000_000)
    assert len(run.spells()[-1].state) == 27


@pytest.mark.parametrize("entry", [b"\x02\x80", b"\x01\x92"])
def test_a_foreign_or_damaged_checkpoint_is_refused(entry):
    with pytest.raises(StoreError, match="checkpoint of the memories"):
        Run().model.memories.restore({"climate": entry})


def test_a_steady_climb_is_a_trend_and_a_hole_makes_it_unknown():
    path = PricePath()
    for minute in range(1, 21):
        known = path.close(60 * minute, 0.001 * minute)
    assert (level("volatility", known[0]), level("trend", known[1])) == ("medium", "up_strong")
    assert path.close(10_000, 1.0) is None


def test_volume_goes_by_dollars_and_a_price_that_stands_still_is_no_calm(facts):
    early = facts.slice(0, int(np.searchsorted(facts.block_number, 80)))
    dearer = np.where(early.block_number > 60, 10.0, 1.0) * early.at_stake
    still = dataclasses.replace(early, at_stake=dearer, coin_price=np.full(len(early), 2e-15))
    last = Run().play(still).spells()[-1].state
    assert (last["volume"], last.get("volatility")) == ("frenzy", None)


@pytest.fixture(scope="module")
def years(real_data):
    return blocks_by_year()


def test_shuffled_real_blocks_of_one_year_are_quiet(years):
    flags = [
        flag
        for year in (2022, 2023)
        for scope in critical_in_shuffles(years[year], 12).values()
        for flag in scope
    ]
    assert len(flags) > 300
    assert np.mean(flags) <= 0.02


def test_real_2023_blocks_after_2021_fire_and_name_the_new_router(years):
    alarm = first_alarm(years[2021] + years[2023])
    assert alarm.to_block > years[2021][-1].block_number[0]
    (router,) = (shift for shift in alarm.moved if shift.feature == "calls execute")
    assert router.before < 0.03 < 0.06 < router.after
