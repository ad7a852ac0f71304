"""A backfill or a wrong date leaves live alerts, drift and regimes as an orderly run has them."""

import json
from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.core.config import load_config
from pipeline.evm.facts import Facts
from pipeline.learning.chain_model import ChainModel, score_table
from pipeline.learning.journal_progress import by_chain
from pipeline.learning.timeline import Timeline, Times
from pipeline.sources.records import decode_objects
from pipeline.sources.simulated import SimulatedChain

START, HEIGHT, DAY, YEAR_2100 = 1_767_225_600, 100_000, 86_400, 4_102_444_800
HALF_DAY = 900  # blocks
SHAPE = {"chain_id": 1, "transactions_per_block": 10, "block_seconds": 48}


def batch_of(records):
    return decode_objects(records, source="simulated")


@cache
def story():
    """Half a day, then the half that is measured: four incidents, and a frenzy at its end."""
    chain = SimulatedChain(seed=3, first_block=HEIGHT, first_timestamp=START, **SHAPE)
    before = batch_of(list(chain.blocks(HALF_DAY)))
    live = [*chain.blocks(600, incidents_at=[10, 150, 300, 450]), *chain.blocks(300, frenzy=True)]
    return before, batch_of(live), {incident.hash for incident in chain.incidents}


def other(count, height, time, **options):
    chain = SimulatedChain(seed=4, first_block=height, first_timestamp=time, **SHAPE)
    return batch_of(list(chain.blocks(count, **options)))


class Run:
    def __init__(self, state=None):
        self.notices = []
        # With no floor it is the budget, and so time, that decides each alert.
        config = load_config(flags={"triage.min_rarity": 0, "clock.delta_min_rows": 1000})
        self.model = ChainModel(config, 1, 1, self.notices.append)
        if state:
            self.model.restore(by_chain({f"1/{key}": value for key, value in state.items()})[1])

    def feed(self, batch):
        self.notices.clear()
        facts = self.model.price(Facts.of(batch))
        alert = score_table(self.model.score(facts, {}))["alert"]
        return set(facts.transactions["hash"].filter(alert).to_pylist())

    def drifts(self):
        return [n.body for n in self.notices if n.kind == "drift" and not n.body["protocol"]]


@cache
def at_the_head():
    run = Run()
    run.feed(story()[0])
    return run.model.snapshot()


@cache
def orderly():
    return len(Run(at_the_head()).feed(story()[1]))


def check_live(run):
    _, live, incidents = story()
    alerts = run.feed(live)
    assert orderly() >= 15
    assert len(alerts) == pytest.approx(orderly(), rel=0.2)
    assert incidents <= alerts
    frenzy = START + (HALF_DAY + 600) * 48
    assert run.drifts()
    assert all(frenzy <= drift["time"] <= START + DAY for drift in run.drifts())
    spells = run.model.memories.spells
    assert spells[0].start < START + 3600
    assert START + DAY - 3600 < spells[-1].end <= START + DAY
    assert all(earlier.end <= later.start for earlier, later in pairwise(spells))
    assert any(spell.state.get("gas") == "spike" for spell in spells if spell.end > frenzy)


UPSETS = {
    "a backfill": (HALF_DAY, 1000, START - 60 * DAY),
    "2100": (1, HEIGHT + HALF_DAY, YEAR_2100),
    "2100 at an absurd height": (1, 10**9, YEAR_2100),
    "20 blocks of 2100": (20, 10**9, YEAR_2100),
    "next month": (1, 10**9, START + 30 * DAY),
    "a run of next month": (60, HEIGHT, START + 30 * DAY),
    "1970": (1, 10**9, 1000),
}


@pytest.mark.parametrize("upset", UPSETS)
def test_live_traffic_is_unharmed(upset):
    run = Run(at_the_head())
    run.feed(other(*UPSETS[upset]))
    check_live(Run(run.model.snapshot()))


def test_a_backfill_earns_its_own_alerts_and_no_drift():
    run = Run(at_the_head())
    assert 15 <= len(run.feed(other(*UPSETS["a backfill"], frenzy=True))) <= 50
    assert not run.notices


@pytest.mark.parametrize("upset", list(UPSETS)[:4])
def test_a_checkpoint_that_format_1_let_be_harmed_heals(upset, monkeypatch):
    run = Run(at_the_head())

    def believe_any_date(_, timestamps, heights):
        times = np.maximum.accumulate(np.maximum(timestamps, run.model._clock.time))
        return Times(times, np.column_stack([times, times]), np.zeros(len(times), bool))

    with monkeypatch.context() as patch:
        patch.setattr(Timeline, "place", believe_any_date)
        run.feed(other(*UPSETS[upset]))
        run.feed(other(300, HEIGHT + 600, START + 600 * 48))
    newer = (
        "incidents/",
        "triage/watch_budget.",
        "triage/backfill_budget.",
        "triage/budget.losses",
    )
    state = {k: v for k, v in run.model.snapshot().items() if not k.startswith(newer)}
    reading = json.loads(state["clock/reading"])
    del reading["timeline"]
    check_live(Run(state | {"clock/reading": json.dumps(reading).encode()}))


def place(timeline, times, heights=None):
    times = np.array(times, np.int64)
    return timeline.place(times, times // 12 if heights is None else np.array(heights, np.int64))


def test_history_with_holes_of_years_moves_the_clock_at_once():
    times = [START + year * 365 * DAY + 12 * block for year in range(4) for block in range(9)]
    placed = place(Timeline(), times)
    assert placed.chain_time.tolist() == times
    assert not placed.off_head.any()


def test_a_backfill_beside_the_live_chain_counts_both_times():
    live, old = START + 12 * np.arange(1000), START - 9 * DAY + 12 * np.arange(990)
    placed = place(Timeline(), [*live[:10], *np.column_stack([old, live[10:]]).ravel()])
    assert placed.elapsed[-1].tolist() == pytest.approx([12_000, 12_000], rel=0.02)
    assert placed.off_head[10:].tolist() == [True, False] * 990


def test_shuffled_rows_earn_no_more_time_than_they_cover():
    times = np.random.default_rng(0).permutation(np.repeat(START + 12 * np.arange(7200), 10))
    assert place(Timeline(), times).elapsed[-1].sum() < DAY


moments = st.sampled_from([-1, 5, START, START + DAY, YEAR_2100])
blocks = st.tuples(moments, st.integers(0, 9), st.sampled_from([0, 500, 10**9]), st.integers(1, 9))


@given(st.lists(blocks, max_size=12))
def test_places_do_not_depend_on_where_batches_end(runs):
    rows = [(t + 90 * (at + n), h + at + n) for t, at, h, size in runs for n in range(size)]
    rows = np.repeat(np.array(rows, np.int64).reshape(-1, 2), 2, axis=0)
    whole, cut = Timeline(), Timeline()
    expected = np.column_stack(place(whole, *rows.T)).tolist()
    assert [np.column_stack(place(cut, [t], [h]))[0].tolist() for t, h in rows] == expected
    assert cut.state() == whole.state()


def test_since_counts_back_from_the_true_head(grimoire):
    blocks = list(SimulatedChain(transactions_per_block=3, first_timestamp=START).blocks(20))
    stray = next(SimulatedChain(seed=1, first_block=10**9).blocks(1))
    stray["block"]["timestamp"] = hex(YEAR_2100)
    grimoire.ingest_records([*blocks[10:], stray, *blocks[:10]])
    heights = {row.block_number for row in grimoire.top(500, since="60s")}
    assert heights - {10**9} <= set(range(15, 21))
    assert heights - {10**9}
