"""The figures of docs/teaching.md, held to their floors."""

import pytest

from benchmarks import teaching
from pipeline import Grimoire
from pipeline.core.config import GolemConfig


@pytest.fixture(scope="module")
def history(real_data, tmp_path_factory):
    grimoire = Grimoire(tmp_path_factory.mktemp("history") / "store", config=GolemConfig())
    return grimoire, teaching.ingest_history(grimoire, real_data)


def test_ten_examples_a_class_tell_arbitrage(grimoire, real_data):
    right, _ = teaching.classify_arbitrage(grimoire, real_data)
    assert right >= 0.85


def test_a_loose_category_does_not_claim_everyday_traffic(history):
    found, false = teaching.classify_exploits(*history, draws=2)
    assert false < 0.1
    assert found > 2 * false


def test_muting_five_examples_quiets_a_behaviour_and_keeps_the_incidents(history, tmp_path):
    muting = teaching.MutingTrial(*history, tmp_path).most_frequent("fingerprint")
    assert muting.later > 100
    assert muting.later_muted >= 0.8 * muting.later
    assert muting.incidents > 60
    assert muting.incidents_lost <= 1
