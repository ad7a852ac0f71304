import numpy as np
import pytest

from hdc.memory import Associations, Panel, Vote


def test_a_few_good_outcomes_beat_many_poor_ones():
    memory = Associations()
    for strategy, outcome, times in (("busy", 0.1, 100), ("good", 0.9, 5)):
        for _ in range(times):
            memory.record(strategy, "spike", outcome)
    good, busy = memory.rank(right="spike")
    assert (good.left, good.count, good.mean) == ("good", 5, pytest.approx(0.9))
    assert good.fit > 0.6 > -0.7 > busy.fit


def test_the_bundle_ranks_like_an_exact_table_from_both_sides():
    rng, memory, table = np.random.default_rng(0), Associations(decay=1.0), {}
    for _ in range(400):
        pair, outcome = (f"n{rng.integers(8)}", f"n{rng.integers(8)}"), rng.random()
        memory.record(*pair, outcome)
        table.setdefault(pair, []).append(2 * outcome - 1)
    exact = {pair: sum(signed) / (len(signed) + 1) for pair, signed in table.items()}
    for side, asked in enumerate(({"left": "n3"}, {"right": "n3"})):
        expected = sorted((p for p in exact if p[side] == "n3"), key=exact.get, reverse=True)
        ranked = memory.rank(**asked)
        assert [(pair.left, pair.right) for pair in ranked] == expected
        assert [pair.fit for pair in ranked] == pytest.approx(
            [exact[p] for p in expected], abs=1e-4
        )


def test_recent_outcomes_count_for_more_and_count_at_once():
    memory = Associations()
    assert memory.rank() == []
    for outcome in [1.0] * 50 + [0.0] * 50:
        memory.record("hold", "calm", outcome)
        assert memory.rank(right="calm")
    assert memory.rank()[0].fit < -0.4


@pytest.mark.parametrize("bad", [float("nan"), float("inf"), -1, 2])
def test_a_bad_outcome_or_confidence_is_refused_and_leaves_no_trace(bad):
    memory = Associations()
    with pytest.raises(ValueError, match="between 0 and 1"):
        memory.record("hold", "calm", bad)
    assert memory.rank() == []
    with pytest.raises(ValueError, match="between 0 and 1"):
        Vote("exploit", bad)


@pytest.mark.parametrize("confidence", [0.1, 0.5, 0.95])
def test_unanimous_voters_are_heard_at_any_confidence(confidence):
    agreement = Panel().merge({f"v{i}": Vote("exploit", confidence) for i in range(7)})
    assert (agreement.position, agreement.disagreement) == ("exploit", 0)


def test_a_narrow_split_reads_as_narrow():
    agreement = Panel().merge({f"v{i}": Vote("yes" if i < 51 else "no") for i in range(100)})
    assert agreement.shares == pytest.approx({"yes": 0.51, "no": 0.49})
    assert (agreement.position, agreement.disagreement) == ("yes", pytest.approx(0.98))


def test_no_votes_a_tie_and_no_confidence_decide_nothing():
    for votes in ({}, {"a": Vote("yes"), "b": Vote("no")}, {"a": Vote("yes", 0.0)}):
        assert Panel().merge(votes).position is None


def test_trust_is_earned_by_being_right_not_by_voting_often():
    panel = Panel()
    for case in range(100):
        panel.settle({"busy": Vote("yes"), "echo": Vote("yes")}, "no" if case % 10 else "yes")
    for _ in range(5):
        panel.settle({"careful": Vote("no")}, "no")
    assert panel.trust("busy") < 0.15 < panel.trust("new") == 0.5 < 0.9 < panel.trust("careful")
    votes = {"busy": Vote("yes"), "echo": Vote("yes"), "careful": Vote("no", 0.6)}
    assert panel.merge(votes).position == "no"
