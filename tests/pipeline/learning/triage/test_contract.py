"""One contract for every signal, and for the triage as a whole."""

import itertools

import numpy as np
import pytest

from pipeline.core.config import GolemConfig
from pipeline.learning.triage.context import History
from pipeline.learning.triage.reasons import WORDINGS
from pipeline.learning.triage.signals import SIGNALS
from pipeline.learning.triage.triage import Adjustments, Triage
from pipeline.learning.triage.weights import WEIGHTS
from pipeline.sources.simulated import SimulatedChain
from storage.types.entries import FeedbackEntry, WatchEntry
from tests.pipeline.learning.triage.cases import (
    ALICE,
    BOB,
    USDC,
    VAULT,
    address,
    call,
    deployed,
    log,
    priced,
    reentering,
    safe_execution,
    sale,
    transfer,
    withdrawal,
)

every_signal = pytest.mark.parametrize("kind", SIGNALS, ids=lambda kind: kind.name)


@pytest.fixture(scope="module")
def facts():
    """Traffic in which every signal fires."""
    chain = SimulatedChain(seed=3, chain_id=1, transactions_per_block=100)
    records = list(chain.blocks(30, incidents_at=[20, 22, 24, 26, 28]))
    own = call(transfer(USDC, BOB, ALICE, 5), to=deployed(ALICE, 1), nonce=2)
    rush = [call(sender=address(number)) for number in range(400)]
    odd = call(*[log(BOB, "Ping()")] * 40, gas=9_000_000)
    quiet = [safe_execution(VAULT, BOB), reentering(), sale(BOB)]
    quiet += [withdrawal(9_000_000, minutes * 60) for minutes in range(4)]
    quiet.append(call(transfer(USDC, BOB, ALICE, 10**12), to=deployed(ALICE, 1), nonce=2))
    return priced([*records, own, *rush, odd, *quiet])


def teach(learner, facts):
    features = facts.features[: facts.feature_offsets[1]].tolist()
    learner.apply(WatchEntry(chain_id=None, address=BOB))
    learner.apply(FeedbackEntry(1, BOB, True, features, {"signal_size": 1}))


def spans(facts, cuts):
    return [facts.slice(a, b) for a, b in itertools.pairwise([0, *cuts, len(facts)])]


def random_cuts(facts):
    single_rows = {*range(3), *range(1500, 1530), *range(len(facts) - 3, len(facts))}
    return sorted(single_rows | set(np.random.default_rng(1).integers(len(facts), size=30)))


@pytest.fixture(scope="module")
def scenes(facts):
    """The same rows whole, and cut in many places."""
    history = History()
    pieces = [history.observe(span, span.callee) for span in spans(facts, random_cuts(facts))]
    return History().observe(facts, facts.callee), pieces


def taught(kind, facts):
    signal = kind()
    teach(signal, facts)
    return signal


def test_every_signal_has_a_weight_and_a_wording():
    assert {kind.name for kind in SIGNALS} | {"copycat"} == set(WEIGHTS) == set(WORDINGS)


@every_signal
def test_strength_is_between_0_and_1_and_varies(kind, facts, scenes):
    strength = taught(kind, facts).measure(scenes[0]).strength
    assert strength.shape == (len(facts),)
    assert 0 <= strength.min() < strength.max() <= 1


@every_signal
def test_state_does_not_grow(kind, facts, scenes):
    signal = taught(kind, facts)
    signal.measure(scenes[0])
    sizes = {key: array.nbytes for key, array in signal.arrays().items()}
    assert sizes == {key: array.nbytes for key, array in kind().arrays().items()}
    assert sum(sizes.values()) < 4 * 2**20


@every_signal
def test_a_row_is_judged_by_earlier_rows_alone(kind, facts, scenes):
    """A piece cannot see later rows, so if the pieces equal the whole, neither did the whole."""
    whole, pieces = scenes
    signal = taught(kind, facts)
    strengths = np.concatenate([signal.measure(piece).strength for piece in pieces])
    assert strengths.tobytes() == taught(kind, facts).measure(whole).strength.tobytes()


@every_signal
def test_its_arrays_are_all_that_a_signal_remembers(kind, facts, scenes):
    whole, pieces = scenes
    signal, strengths = taught(kind, facts), []
    for piece in pieces:
        saved, signal = signal.arrays(), kind()
        for key, array in signal.arrays().items():
            array[...] = saved[key]
        signal.restored()
        strengths.append(signal.measure(piece).strength)
    expected = taught(kind, facts).measure(whole).strength
    assert np.concatenate(strengths).tobytes() == expected.tobytes()


def run(facts, cuts, *, restart):
    triage, parts = Triage(GolemConfig(), 1), []
    teach(triage, facts)
    triage.adjust(Adjustments({}, 1.3, facts.vectors[:5]))
    for span in spans(facts, cuts):
        if restart:
            state, triage = triage.snapshot(), Triage(GolemConfig(), 1)
            triage.restore(state)
        scores = triage.score(span, span.callee, {"ext_odd": (span.nonce % 2).astype(np.float32)})
        alert = triage.alerts(span, scores, span.nonce == 7)
        parts.append(
            {"score": scores.score, "rarity": scores.rarity, "alert": alert} | scores.columns
        )
    columns = {key: np.concatenate([part[key] for part in parts]).tobytes() for key in parts[0]}
    return columns, triage.snapshot()


@pytest.mark.parametrize("restart", [False, True])
def test_cuts_and_restarts_change_no_bit_of_the_results_or_the_state(facts, restart):
    assert run(facts, random_cuts(facts), restart=restart) == run(facts, [], restart=False)
