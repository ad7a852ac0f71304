import pytest

from tests.pipeline.learning.triage.cases import Scorer, ordinary_traffic


@pytest.fixture(scope="session")
def settled_state():
    scorer = Scorer()
    scorer.rows(*ordinary_traffic())
    return scorer.triage.snapshot()


@pytest.fixture
def scorer(settled_state):
    """A triage that has seen `ordinary_traffic`."""
    return Scorer(state=settled_state)
