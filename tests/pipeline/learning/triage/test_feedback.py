"""A verdict that is taken back leaves the weights as if it had never been given."""

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from pipeline.learning.triage.feedback import REVOCABLE_VERDICTS, Feedback, FeedbackState
from storage.types.entries import FeedbackEntry


def verdict(number, important=True):
    signals = {"signal_size": number % 5 / 4, "signal_gain": 0.9, "signal_ext_own": number % 3 / 7}
    return FeedbackEntry(1, f"0x{number:064x}", important, [1], signals)


def withdrawal(number):
    return FeedbackEntry(1, f"0x{number:064x}", True, [], {})


def after(entries):
    feedback = Feedback(FeedbackState())
    for entry in entries:
        feedback.take(entry)
    return feedback


def moved(feedback):
    return {name: weight for name, weight in feedback.weights.items() if weight != 1}


@given(st.lists(st.tuples(st.integers(0, 5), st.sampled_from([True, False, None])), max_size=25))
def test_the_weights_are_those_of_the_verdicts_that_stand(steps):
    feedback, standing = Feedback(FeedbackState()), {}
    for number, important in steps:
        if standing.get(number) is important:
            continue
        standing.pop(number, None)
        if important is not None:
            standing[number] = important
        feedback.take(withdrawal(number) if important is None else verdict(number, important))
        weights, saved = feedback.weights, msgspec.json.encode(feedback.state())
        feedback = Feedback(msgspec.json.decode(saved, type=FeedbackState))
        feedback.adopt(weights)  # as at every tick
    assert moved(feedback) == moved(after(verdict(*pair) for pair in standing.items()))


def test_a_regime_does_not_bring_a_withdrawn_verdict_back():
    feedback = after([verdict(1), verdict(2)])
    of_a_regime = feedback.weights
    feedback.take(verdict(3, important=False))
    feedback.take(withdrawal(1))
    feedback.adopt(of_a_regime)
    assert moved(feedback) == moved(after([verdict(2)])) != {}


def test_only_the_newest_verdicts_are_kept():
    feedback = after(verdict(number) for number in range(REVOCABLE_VERDICTS + 1))
    weights = feedback.weights
    feedback.take(withdrawal(0))
    assert (feedback.weights, len(feedback.state().rounds)) == (weights, REVOCABLE_VERDICTS)
