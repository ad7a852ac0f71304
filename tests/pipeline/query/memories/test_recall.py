"""Incidents and labelled cases, the worst first."""

import pytest

from pipeline import Grimoire
from pipeline.core import load_config
from pipeline.sources.simulated import SimulatedChain
from storage.types.values import SEVERITIES


@pytest.fixture
def past(tmp_path):
    flags = {"triage.warm_up_rows": 100, "triage.alerts_per_day": 20_000}
    grimoire = Grimoire(tmp_path / "store", config=load_config(flags=flags))
    grimoire.ingest_records(
        SimulatedChain(transactions_per_block=30).blocks(30, incidents_at=[20, 25])
    )
    return grimoire


def test_each_incident_is_told_once_and_the_worst_first(past, golem):
    found = past.recall(n=1000)
    alerts = [alert for alert in past.store.alerts() if alert.hash]
    assert len(found) == len({alert.incident or alert.hash for alert in alerts}) >= 2
    assert sum(case.alerts for case in found) == len(alerts)
    order = [(SEVERITIES.index(case.severity), case.usd or 0) for case in found]
    assert order == sorted(order, reverse=True)
    assert found[0].summary == past.explain(found[0].hash, recall=False).summary
    assert found[0].summary in " ".join(golem("recall").stdout.split())
    assert {case.kind for case in past.recall("unexplained_gain")} == {"unexplained_gain"}
    assert past.recall(chain_id=5) == []


def test_a_persons_verdict_outranks_severity_and_a_models_does_not(past):
    worst = past.recall()[0].hash
    dull = past.sql("SELECT hash FROM transactions ORDER BY score LIMIT 1")[0]["hash"]
    past.label(dull, "important", author="agent:a")
    assert past.recall()[0].hash == worst
    past.label(dull, "important")
    past.label(dull, "insider", note="ours")
    past.label(worst, "boring")
    first, *_, last = past.recall(n=1000)
    assert (first.hash, first.labels, first.note) == (dull, ["insider", "important"], "ours")
    assert (first.severity, first.alerts, last.hash) == (None, 0, worst)
    assert first.summary == past.explain(dull, recall=False).summary
