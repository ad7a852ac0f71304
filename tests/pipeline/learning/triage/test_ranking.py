"""The ranking as a whole, on real and on simulated traffic."""

import re

import numpy as np
import pytest

from benchmarks.incidents import load_corpus
from benchmarks.triage import cross_validated, fit
from pipeline.evm.facts import Facts
from pipeline.evm.names import Names
from pipeline.learning.triage.reasons import points, reason
from pipeline.learning.triage.weights import FITTED
from pipeline.sources.simulated import SimulatedChain
from tests.pipeline.learning.triage.cases import Scorer, batch_of
from tests.support import ROOT, read_records


@pytest.fixture(scope="module")
def corpus(real_data):
    return load_corpus(traced=True)


def test_real_incidents_rank_at_the_top(corpus):
    scores = corpus.scored["score"].to_numpy()
    assert (corpus.found(scores, corpus.incidents()).mean(axis=0) >= [0.78, 0.84, 0.87]).all()
    assert corpus.found(scores, corpus.incidents(foreign=True)).mean(axis=0)[1] >= 0.85
    assert cross_validated(corpus, list(FITTED), repeats=1)[1] >= 0.75
    assert len(set(scores)) == len(scores)


def test_the_shipped_weights_are_the_fitted_ones(corpus):
    weights = fit(corpus, list(FITTED), corpus.incidents(), corpus.incident < 0)
    assert dict(zip(FITTED, weights, strict=True)) == pytest.approx(FITTED, abs=0.2)


def test_every_signal_that_fires_on_real_rows_can_be_put_into_words(corpus):
    batch, names, told = corpus.facts.batch, Names(), set()
    for at in np.argsort(-corpus.scored["score"].to_numpy())[:1500]:
        row = batch.transactions[at : at + 1].to_pylist()[0]
        row |= corpus.scored[at : at + 1].to_pylist()[0]
        logs = batch.logs[slice(*batch.log_offsets[at : at + 2])].to_pylist()
        calls = batch.calls[slice(*batch.call_offsets[at : at + 2])].to_pylist()
        for signal in points(row):
            if words := reason(signal, row, logs, names, calls):
                assert re.match(r"(?!raised by)[\w$]", words), (signal, row["hash"])
                told.add(signal)
            if row["kind"] != "unexplained_gain":
                assert not re.search(r"\b(gained|lost)\b", words), row["hash"]
    assert told >= set(FITTED)


def test_the_top_twenty_of_the_real_blocks_are_twenty_stories(real_data):
    facts = Facts.of(batch_of(read_records(real_data / "blocks/mainnet.jsonl.gz")))
    top = np.argsort(-Scorer().triage.score(facts, facts.callee).score)[:20]
    assert len(set(facts.sender[top])) >= 17
    assert len(set(facts.callee[top])) >= 17
    # Neither a rollup's batch nor an airdrop.
    assert (facts.input_size[top] < 30_000).all()
    paid = [set(facts.move_to[slice(*facts.move_offsets[at : at + 2])]) for at in top]
    assert max(map(len, paid)) < 50


def test_triage_knows_no_address_hash_or_selector_of_an_incident(real_data):
    source = "".join(
        path.read_text() for path in (ROOT / "pipeline/learning/triage").rglob("*.py")
    ).lower()
    for record in read_records(real_data / "labelled/exploits.jsonl.gz"):
        for key in ("hash", "from", "to", "input"):
            prefix = (record["transaction"].get(key) or "")[2:10]
            assert len(set(prefix)) < 3 or prefix not in source


@pytest.mark.parametrize("seed", [0, 1])
def test_planted_incidents_come_first_and_alert(seed):
    chain = SimulatedChain(seed=seed, chain_id=1, transactions_per_block=100)
    rows = Scorer().rows(*chain.blocks(80, incidents_at=[30, 40, 50, 60, 70]))
    top = sorted(rows, key=lambda row: -row["score"])[:5]
    assert {row["hash"] for row in top} == {incident.hash for incident in chain.incidents}
    assert all(row["alert"] for row in top)
