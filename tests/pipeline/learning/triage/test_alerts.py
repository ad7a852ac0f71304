"""What raises an alert, and what the alert then says."""

import json

import pytest

from pipeline import Grimoire
from pipeline.core.config import load_config
from pipeline.runtime.notify.webhook import alert_json
from pipeline.runtime.routing.inputs import alert_of, messages_of
from pipeline.sources.simulated import SimulatedChain
from tests.pipeline.learning.triage.cases import Scorer, address, call, ordinary_traffic
from tests.support import read_records


def place_of(record):
    transaction = record["transaction"]
    return int(transaction["blockNumber"], 16), int(transaction["transactionIndex"], 16)


def loose(record):
    if "block" not in record:
        return [record]
    block = record["block"]
    return [
        {"chain_id": 1, "timestamp": block["timestamp"], "transaction": one, "receipt": receipt}
        for one, receipt in zip(block["transactions"], record["receipts"], strict=True)
    ]


def test_real_traffic_raises_few_alerts_and_most_incidents_are_among_them(real_data, grimoire):
    exploits = read_records(real_data / "labelled/exploits.jsonl.gz")
    exploits = [record for record in exploits if record["chain_id"] == 1]
    plain = ("blocks/mainnet.jsonl.gz", "labelled/sampled.jsonl.gz")
    rows = [row for name in plain for each in read_records(real_data / name) for row in loose(each)]
    by_hash = {row["transaction"]["hash"]: row for row in [*rows, *exploits]}
    grimoire.ingest_records(sorted(by_hash.values(), key=place_of))
    assert grimoire.status().transactions == 47_678

    alerts = grimoire.store.alerts()
    incident = {record["transaction"]["hash"]: record["incident"] for record in exploits}
    listed = [alert for alert in alerts if alert.hash in incident]
    assert len(alerts) <= 400
    assert len({incident[alert.hash] for alert in listed}) >= 65
    critical = [alert.hash in incident for alert in alerts if alert.severity == "critical"]
    assert sum(critical) >= max(40, 0.75 * len(critical))
    bridge = [alert for alert in listed if incident[alert.hash].startswith("Orbit")]
    assert sum((alert.usd or 0) > 9e6 for alert in bridge) == 2
    assert len({alert.incident for alert in bridge if alert.usd}) == 1
    cases = {(alert.incident, incident[alert.hash]) for alert in listed}
    assert len(cases) == len(dict(cases)), "two incidents were taken for one"


def test_a_first_transaction_alone_is_no_alert(scorer):
    row = scorer.row(call(sender=address("new"), to=address("unknown"), nonce=0, gas=900_000))
    assert row["signal_newcomer"] > 0
    assert row["rarity"] > 200
    assert not row["alert"]


def test_without_a_floor_the_budget_alone_decides():
    scorer = Scorer(load_config(flags={"triage.min_rarity": 0}))
    scorer.rows(*ordinary_traffic())
    assert scorer.row(call(sender=address("new"), to=address("unknown"), nonce=0))["alert"]


@pytest.mark.parametrize("per_day", [0, 50])
def test_a_watch_alerts_whatever_the_floor_and_the_budget(tmp_path, per_day):
    flags = {"triage.alerts_per_day": per_day, "triage.min_rarity": 10**9}
    grimoire = Grimoire(tmp_path, config=load_config(flags=flags))
    (block,) = SimulatedChain().blocks(1)
    watched = block["block"]["transactions"][5]
    grimoire.watch(watched["from"])
    grimoire.ingest_records([block])
    assert {alert.hash: alert.severity for alert in grimoire.store.alerts()}[
        watched["hash"]
    ] == "warning"


def test_an_alert_tells_what_explain_tells_in_each_of_its_forms(grimoire):
    chain = SimulatedChain(transactions_per_block=100)
    grimoire.ingest_records(chain.blocks(31, incidents_at=[30]))
    tx_hash = chain.incidents[0].hash
    (alert,) = (each for each in grimoire.store.alerts() if each.hash == tx_hash)
    case = grimoire.explain(tx_hash)
    assert (alert.summary, alert.tx_kind, alert.incident) == (case.summary, case.kind, tx_hash)
    assert alert.addresses[0] == case.losers[0].address
    assert alert.severity == "critical"

    names = ["summary", "severity", "tx_kind", "usd", "incident", "addresses"]
    query = f"SELECT {', '.join(names)} FROM alerts WHERE hash = ?"
    sent = json.loads(alert_json(alert))
    assert grimoire.store.query(query, (tx_hash,)).to_pylist() == [{n: sent[n] for n in names}]
    (message,) = messages_of(alert_of(alert))
    assert f"{alert.summary} Why it stands out" in message.text.reveal()
