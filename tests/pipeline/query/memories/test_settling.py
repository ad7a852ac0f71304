"""Settling a transaction's case labels it."""

import pytest

from pipeline.sources.simulated import SimulatedChain
from storage.types.entries import FeedbackEntry


@pytest.fixture
def case(grimoire):
    chain = SimulatedChain(transactions_per_block=20)
    grimoire.ingest_records(chain.blocks(6, incidents_at=[4]))
    grimoire.vote(chain.incidents[0].hash, voter="a", position="exploit")
    return chain.incidents[0].hash


def labels(grimoire):
    return {label.label: label.author for label in grimoire.labels()}


def feedback(grimoire):
    return list(grimoire.store.journal.every(FeedbackEntry))


def test_a_settlement_teaches_what_the_label_would_and_only_once(grimoire, golem, case):
    for _ in range(2):
        (row,) = golem("consensus", case, "--settle", "Exploit", "--json").rows
    assert row["labels"] == ["exploit", "important"]
    assert labels(grimoire) == {"exploit": "consensus", "important": "consensus"}
    (taught,) = feedback(grimoire)
    grimoire.unlabel(case)
    grimoire.label(case, "important")
    assert feedback(grimoire)[-1] == taught


def test_a_correction_takes_back_its_own_labels_and_no_others(grimoire, golem, case):
    grimoire.label(case, "exploit", author="desk", note="seen")
    grimoire.settle_case(case, "exploit")
    assert grimoire.settle_case(case, "benign").labels == ["benign", "boring"]
    assert grimoire.settle_case(case, "rescue").labels == ["rescue"]
    assert feedback(grimoire)[-1].signals == {}
    golem("consensus", case, "--settle", "rescue", "--important")
    assert labels(grimoire) == {"exploit": "desk", "rescue": "consensus", "important": "consensus"}


def test_a_case_with_no_stored_transaction_says_that_it_taught_nothing(grimoire, golem):
    absent = "0x" + "1" * 64
    grimoire.vote(absent, voter="a", position="exploit")
    assert "nothing was labelled" in golem("consensus", absent, "--settle", "exploit").stderr
    assert (grimoire.consensus(absent)[0].outcome, grimoire.labels()) == ("exploit", [])
