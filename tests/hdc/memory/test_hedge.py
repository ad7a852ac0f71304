import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hdc.memory.hedge import Hedge


def test_one_round_follows_the_formula():
    hedge = Hedge("ab", rate=0.5, share=0.1)
    hedge.update({"a": 0, "b": 1})
    assert hedge.weights["a"] == pytest.approx(0.9 * 2 / (1 + math.exp(-0.5)) + 0.1)


def test_a_long_time_loser_takes_the_lead_within_sixty_rounds():
    hedge = Hedge("ab")
    for _ in range(2000):
        hedge.update({"a": 0, "b": 1})
    assert hedge.weights["a"] > 1.8
    for _ in range(60):
        hedge.update({"a": 1, "b": 0})
    assert hedge.weights["b"] > hedge.weights["a"]


@given(st.lists(st.dictionaries(st.sampled_from("abcd"), st.floats(0, 1)), max_size=30))
def test_weights_stay_positive_with_a_mean_of_one_as_experts_come_and_go(rounds):
    hedge = Hedge("ab", rate=10)
    for losses in rounds:
        before = hedge.weights
        hedge.update(losses)
        assert all(hedge.weights[name] == before[name] for name in before.keys() - losses)
    assert min(hedge.weights.values()) > 0
    assert sum(hedge.weights.values()) == pytest.approx(len(hedge.weights))


@pytest.mark.parametrize("bad", [-0.1, math.inf, math.nan])
def test_bad_numbers_are_refused_and_change_nothing(bad):
    hedge = Hedge("ab")
    with pytest.raises(ValueError, match="loss of 'b'"):
        hedge.update({"a": 1, "b": bad})
    with pytest.raises(ValueError, match="weight of 'b'"):
        hedge.weights = {"a": 2, "b": bad}
    with pytest.raises(ValueError, match="rate"):
        Hedge("ab", rate=bad)
    assert hedge.weights == {"a": 1, "b": 1}
