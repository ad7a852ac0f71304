from types import SimpleNamespace

import numpy as np
import pytest

from pipeline.learning.timeline import Timeline
from pipeline.learning.triage.budget import Budget
from pipeline.learning.triage.severity import CRITICAL, Stakes

DAY = 86_400


class Feed:
    """Drives a budget with made-up evidence; every row has a sender and a callee of its own."""

    def __init__(self, per_day=50, warm_up_rows=1000):
        self.budget = Budget(per_day=per_day, warm_up_rows=warm_up_rows, repeat_seconds=DAY)
        self.random = np.random.default_rng(0)
        self.time = 1_700_000_000
        self.timeline = Timeline()

    def ordinary(self, count, shift=0):
        return self.random.gamma(2, 0.7, count) + shift

    def run(self, evidence, seconds, *, bot=None, hidden=None, loss=0.0):
        count = len(evidence)
        senders, callees = self.random.integers(2, 2**63, (2, count), np.uint64)
        if bot is not None:
            column, rows = bot
            {"sender": senders, "callee": callees}[column][rows] = 1
        times = self.time + np.arange(count) * seconds // count // 12 * 12
        facts = SimpleNamespace(
            **self.timeline.place(times, times // 12)._asdict(),
            timestamp=times,
            callee=callees,
            behaviour_id=np.ones(count, np.uint64),
        )
        self.time += seconds
        nobody = np.zeros(count, bool)
        stakes = Stakes(evidence >= 0, CRITICAL * (evidence > 21), np.zeros(count) + loss)
        hidden = nobody if hidden is None else hidden
        elapsed = facts.elapsed[:, 0].copy()
        return self.budget.choose(
            facts, evidence, stakes, hidden=hidden, senders=senders, elapsed=elapsed
        )


def test_the_budget_holds_over_a_dense_week_of_changing_traffic():
    feed = Feed()
    # Rows in the day, and points added to every one of them.
    week = [(10**6, 0), (10**6, 0), (3 * 10**6, 0), (10**6, 3), (10**6, 0), (10**5, 0), (10**6, 1)]
    daily = [feed.run(feed.ordinary(rows, shift), DAY).sum() for rows, shift in week]
    assert sum(daily) == pytest.approx(7 * 50, rel=0.15)
    assert max(daily) <= 100, daily
    assert min(daily) >= 10, daily


@pytest.mark.parametrize("per_day", [5, 500])
def test_other_budgets_hold_and_take_the_highest_rows(per_day):
    feed = Feed(per_day)
    evidence = feed.ordinary(10**6)
    alerts = feed.run(evidence, 10 * DAY)
    assert alerts.sum() == pytest.approx(10 * per_day, rel=0.2)
    assert alerts[np.argsort(evidence)[-3 * per_day :]].mean() >= 0.8


def test_a_budget_of_zero_raises_nothing():
    assert not Feed(0).run(np.linspace(0, 60, 5000), DAY).any()


def test_the_first_rows_are_no_alerts():
    alerts = Feed().run(np.linspace(0, 60, 1200), 60)
    assert np.flatnonzero(alerts)[0] >= 1000


def test_holes_in_the_data_earn_next_to_nothing():
    feed, alerts = Feed(), 0
    for _ in range(100):
        alerts += feed.run(feed.ordinary(200), 12).sum()
        feed.time += 30 * DAY
    assert 10 < alerts < 60


@pytest.mark.parametrize("same", ["sender", "callee"])
def test_a_bot_gets_one_alert_a_day_and_crowds_nobody_out(same):
    feed = Feed()
    evidence, bot = feed.ordinary(300_000), np.arange(300_000) % 50 == 0
    evidence[bot] = 20 + feed.random.random(bot.sum())
    alerts = feed.run(evidence, 3 * DAY, bot=(same, bot))
    assert 2 <= alerts[bot].sum() <= 3
    assert alerts[~bot].sum() == pytest.approx(150, rel=0.2)


def test_a_repeat_that_is_far_worse_is_news():
    feed = Feed()
    feed.run(feed.ordinary(50_000), DAY)
    alerts = feed.run(np.array([15.0, 16, 19]), 60, bot=("sender", slice(None)))
    assert alerts.tolist() == [True, False, True]


def test_a_bigger_loss_is_never_a_repeat_and_a_steady_one_soon_is():
    feed = Feed()
    feed.run(feed.ordinary(50_000), DAY)
    loss = np.array([5e4, 4e4, 2e7, 1e7, 2e4, *[1e7] * 20])
    evidence = np.array([15.0, 15, 1, *[15] * 22])
    alerts = feed.run(evidence, 600, bot=("sender", slice(None)), loss=loss)
    assert np.flatnonzero(alerts).tolist() == [0, 2, 3, 5, 6]


def test_no_flood_borrows_more_than_a_day_or_two_if_it_is_critical():
    feed = Feed(warm_up_rows=0)
    rising = np.linspace(0, 20, 5000)
    assert 45 <= feed.run(np.repeat(rising, 2), 60).sum() + feed.run(rising, 60).sum() <= 51
    assert 45 <= feed.run(np.linspace(22, 63, 100), 60).sum() <= 51
    assert not feed.run(np.array([63.9]), 12).any()


def test_hidden_rows_neither_alert_nor_raise_the_bar():
    feed = Feed()
    evidence, hidden = feed.ordinary(300_000), np.arange(300_000) % 50 == 0
    alerts = feed.run(evidence + 20 * hidden, 3 * DAY, hidden=hidden)
    assert not alerts[hidden].any()
    assert alerts.sum() == pytest.approx(150, rel=0.2)


def test_incidents_pass_when_the_budget_is_overspent():
    feed = Feed()
    feed.run(feed.ordinary(100_000), DAY)
    assert feed.run(feed.ordinary(100_000, shift=4), 3600).sum() > 20  # the hour earned 2
    assert feed.run(np.array([30.0, 25, 22]), 60).all()
