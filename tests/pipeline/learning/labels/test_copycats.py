"""A marked exploit's repeat, by other addresses on other contracts."""

import pytest

from pipeline import Grimoire
from pipeline.core.config import GolemConfig
from pipeline.sources.simulated import SimulatedChain
from tests.pipeline.learning.triage.cases import address, call, log
from tests.pipeline.query.queue.story import at, hash_of


def exploits(seed, chain_id, blocks=5):
    """Five different tricks; each seed has its own accounts, tokens and contracts."""
    chain = SimulatedChain(seed=seed, chain_id=chain_id, transactions_per_block=20)
    records = list(chain.blocks(blocks, incidents_at=range(blocks - 5, blocks)))
    return records, [incident.hash for incident in chain.incidents]


def recalled(grimoire):
    told = {row.hash: row.reasons[0] for row in grimoire.top(20, fold=False)}
    return {
        tx_hash: why for tx_hash, why in told.items() if "marked important" in why and "0x" in why
    }


def test_a_repeat_alerts_and_names_the_first_case_here_and_in_an_heir(tmp_path):
    parent, heir, stepwise = (Grimoire(tmp_path / name, config=GolemConfig()) for name in "abc")
    records, (first, by_model, _, undone, _) = exploits(1, 1)
    parent.ingest_records(records)
    parent.label(first, "important", note="thin\npool")
    parent.label(by_model, "important", author="agent:scout")
    parent.label(undone, "important")
    parent.unlabel(undone)
    parent.export_legacy(tmp_path / "legacy")
    records, (repeat, *_) = exploits(2, 56)
    for grimoire, where in ((parent, ""), (heir, " in an earlier store")):
        grimoire.import_legacy(tmp_path / "legacy")
        grimoire.ingest_records(records)
        why = recalled(grimoire)[repeat]
        assert why.endswith(f" {first}, marked important{where} (thin pool)")
        assert list(recalled(grimoire)) == [repeat]
        (alert,) = grimoire.sql("SELECT hash, reasons FROM alerts")
        assert [row.hash for row in grimoire.find("copycat")] == [repeat]
        assert (alert["hash"], alert["reasons"][0]) == (repeat, why)

    stepwise.import_legacy(tmp_path / "legacy")
    for record in records:
        stepwise.ingest_records([record])
    scores = "SELECT hash, score FROM transactions ORDER BY hash"
    assert stepwise.sql(scores) == heir.sql(scores)
    heir.ingest_records(exploits(1, 1)[0])
    assert recalled(heir)[first].startswith(f"is {first}, marked")
    parent.unlabel(first)
    assert recalled(parent)[repeat].endswith(
        f"{first[:14]}…, which was marked important at the time"
    )


@pytest.mark.parametrize(("event", "recalls"), [("Seized()", True), ("Ping()", False)])
def test_a_quiet_case_is_recalled_only_by_a_rare_step(grimoire, event, recalls):
    def quiet(height, name, nonce=500):
        target = address(height if nonce < 500 else 7)
        return at(
            height, call(log(target, name), to=target, sender=address(height + 1), nonce=nonce)
        )

    grimoire.ingest_records([quiet(height, "Ping()") for height in range(1, 4100)])
    grimoire.ingest_records([first := quiet(5000, event, nonce=1)])
    grimoire.label(hash_of(first), "important")
    grimoire.ingest_records([repeat := quiet(6000, event, nonce=1)])
    assert list(recalled(grimoire)) == [hash_of(repeat)] * recalls
