"""Teaching on real transactions, with the figures of docs/teaching.md held to their floors."""

import pyarrow as pa
import pytest

from benchmarks import teaching
from pipeline import Grimoire
from pipeline.core.config import GolemConfig
from pipeline.evm.facts import Facts
from pipeline.evm.names import Names
from pipeline.evm.transaction import find_each
from pipeline.learning.labels import mutes
from pipeline.learning.labels.stakes import MutedExamples
from pipeline.learning.labels.teacher import Request, entries_for
from pipeline.learning.triage.triage import Triage
from pipeline.learning.triage.weights import WATCH_POINTS
from pipeline.query.queue.reader import Reader
from storage.files.folds import Labels
from tests.pipeline.learning.triage.cases import batch_of
from tests.support import read_records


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


def test_a_worker_and_a_reader_mute_the_same_rows(history, real_data):
    grimoire, _ = history
    chosen = grimoire.sql("SELECT hash FROM transactions ORDER BY hash LIMIT 150")
    stored = find_each(grimoire.store, [row["hash"] for row in chosen], None)
    labels = [
        entries_for(Request("", "noise", mute=True), one, Labels(), Names(), WATCH_POINTS)[0]
        for one in stored
    ]
    worker = mutes.Mutes(grimoire.config, 1)
    for label in labels:
        worker.apply(label)
    reader = Reader(grimoire.store, grimoire.config)
    reader.muted = {1: MutedExamples(labels)}
    triage, hidden = Triage(grimoire.config, 1), []
    for record in read_records(real_data / "blocks/other-chains.jsonl.gz"):
        facts = Facts.of(batch_of([{**record, "chain_id": 1}]))
        scores = triage.score(facts, facts.callee)
        columns = {"score": scores.score, "features": facts.fingerprints()["features"]}
        rows = pa.table({**facts.transactions.to_pydict(), **columns, **scores.columns})
        hidden += (found := worker.hidden(facts, scores).tolist())
        assert found == [label is not None for label in reader.muted_by(rows)]
    assert 5 < sum(hidden) < len(hidden) - 5
