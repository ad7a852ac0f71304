"""Tiers, the budget, and field memory in a store."""

import shutil
import subprocess
import sys

import pytest

from pipeline import Grimoire
from pipeline.core import (
    Analyser,
    Block,
    CognitiveTier,
    CorticalState,
    Extension,
    Verdict,
    load_config,
)
from pipeline.core.errors import InputError, StoreError
from pipeline.runtime.routing.lmdb_store import LmdbFieldStore
from pipeline.runtime.routing.spending import Decision, Spending


class Panel(Extension):
    name = "panel"
    analysers = (
        Analyser(name="cheap"),
        Analyser(name="balanced", tier=CognitiveTier.T1, cost_usd=0.25),
        Analyser(name="frontier", tier=CognitiveTier.T2, cost_usd=1),
    )

    def on_before_provider_request(self, case, ctx):
        return Block("frozen") if ctx.settings.get("frozen") else None

    def analyse(self, case, ctx):
        return Verdict(important=True, label="theft", cost_usd=ctx.settings.get("cost"))


@pytest.fixture(scope="module")
def filled(chain, tmp_path_factory):
    config = load_config(flags={"triage.alerts_per_day": 50_000, "triage.min_rarity": 0})
    grimoire = Grimoire(tmp_path_factory.mktemp("routing") / "store", config=config)
    grimoire.ingest_records(chain.records)
    return grimoire.store


@pytest.fixture
def ranked(filled, tmp_path):
    """Put a copy of the store where `running` and `golem` look; give its alerts, best first."""
    shutil.copytree(filled.path, tmp_path / "store")
    return [a.hash for a in sorted(filled.alerts(), key=lambda a: -(a.score or 0)) if a.hash]


def test_the_rarest_alerts_get_the_highest_tier_and_a_dry_run_spends_nothing(running, ranked):
    routes = running(Panel).route(ranked)
    tiers = [route.tier for route in routes]
    assert tiers == sorted(tiers, reverse=True)
    assert tiers.count(0) / len(tiers) == pytest.approx(0.8, abs=0.05)
    assert {(r.tier, r.analyser) for r in routes} == {
        (0, "cheap"),
        (1, "balanced"),
        (2, "frontier"),
    }
    assert {route.budget_left_usd for route in routes} == {5}


def test_the_cortical_state_moves_the_gate(running, ranked):
    grimoire = running(Panel)
    CorticalState(grimoire.store.path).write_mortality(0, 1, 1)
    assert grimoire.route(ranked[0])[0].threshold == pytest.approx(0.21)


def test_tiers_step_down_as_the_budget_goes(running, ranked, caplog):
    grimoire = running(
        Panel, heartbeat__max_daily_cost_usd=2.5, heartbeat__cost_soft_cap_threshold=0.8
    )
    routes = grimoire.route([ranked[0]] * 5, run=True)
    assert [(r.tier, r.analyser, r.budget_left_usd) for r in routes] == [
        (2, "frontier", 1.5),
        (2, "frontier", 0.5),
        (1, "balanced", 0.25),
        (1, "balanced", 0),
        (0, "cheap", 0),
    ]
    assert caplog.messages == ["analysers have spent $2.00 of today's $2.50"]


@pytest.mark.parametrize(("settings", "left"), [({"cost": 0.1}, 4.9), ({"frozen": True}, 5)])
def test_only_the_real_cost_is_charged(running, ranked, settings, left):
    grimoire = running(Panel, extensions__settings={"panel": settings})
    assert grimoire.route(ranked[0], run=True)[0].budget_left_usd == left
    assert bool(grimoire.labels("theft")) == (left < 5)


def test_a_persons_labels_grade_the_analyser_and_change_the_next_choice(running, ranked):
    grimoire = running(Panel)
    assert grimoire.route(ranked[0], run=True)[0].analyser == "frontier"
    grimoire.label(ranked[0], "boring", author="agent:mcp")
    assert grimoire.field_heads() == []
    grimoire.label(ranked[0], "false alarm", mute=True, author="ann")
    assert grimoire.route(ranked[0], run=True)[0].analyser == "balanced"
    grimoire.label(ranked[0], "theft", author="bob")
    assert grimoire.route(ranked[0])[0].why == "best record on such transactions"
    heads = {head.analyser: (head.reward, head.cost_usd) for head in grimoire.field_heads()}
    assert heads == {"frontier": (-1, 1), "balanced": (1, 0.25)}


def test_the_field_commands(golem, ranked, tmp_path, monkeypatch):
    def record(*words):
        return golem("field", "record", ranked[0], *words, "--author", "ann", "--json")

    assert "golem field record" in golem("field", "show").stderr
    assert record("cheap", "--reward", -1).rows[0]["status"] == "accepted"
    assert record("cheap", "--reward", -1).rows[0]["status"] == "duplicate"
    assert record("[red]\x1b[2J", "--reward", 1, "--cost", 2).exit_code == 0
    assert record("cheap", "--reward", 3).exit_code == 2
    assert "[red]\\x1b[2J" in golem("field", "choose", ranked[0]).stdout.splitlines()[1]
    assert len(golem("field", "choose", ranked[0], "--allow", "cheap", "--json").rows) == 1
    assert golem("route", ranked[0], "--json").rows[0]["tier"] == 2
    assert "no extension offers an analyser" in golem("route", ranked[0], "--run").stderr

    snapshot, other = tmp_path / "field.json", {"data_dir": tmp_path / "other"}
    assert golem("field", "export", snapshot).exit_code == 0
    assert "another key" in golem("field", "import", snapshot, **other).stderr
    monkeypatch.setenv("GOLEM_ROUTING_KEY", (tmp_path / "store/runtime/field.key").read_text())
    assert golem("field", "import", snapshot, **other).exit_code == 0
    assert golem("field", "show", **other).stdout == golem("field", "show").stdout != ""

    monkeypatch.setenv("GOLEM_ROUTING_PRINCIPALS", '{bob = "team"}')
    refused = record("frontier", "--reward", 1)
    assert (refused.exit_code, refused.rows[0]["status"]) == (1, "verification-failed")


def test_a_damaged_snapshot_or_file_is_refused(running, ranked, tmp_path):
    grimoire, snapshot = running(), tmp_path / "field.json"
    grimoire.field_record(ranked[0], "cheap", reward=0.25, author="ann")
    grimoire.field_export(snapshot)
    snapshot.write_bytes(snapshot.read_bytes().replace(b'"reward":0.25', b'"reward":1.00'))
    with pytest.raises(InputError, match="altered"):
        grimoire.field_import(snapshot)
    assert grimoire.field_heads()[0].reward == pytest.approx(0.25)
    (tmp_path / "store/runtime/routing.mdb").write_bytes(b"x" * 10_000)
    with pytest.raises(StoreError, match=r"routing\.mdb"):
        grimoire.field_heads()


def test_reading_an_empty_store_creates_nothing(golem, tmp_path):
    assert golem("field", "show").exit_code == 0
    assert golem("route", "0x" + "0" * 64).exit_code == 1
    assert not (tmp_path / "store").exists()


def test_the_budget_renews_each_day_and_old_decisions_go(tmp_path):
    now = [0]
    spending = Spending(LmdbFieldStore(tmp_path), clock=lambda: now[0])
    spending.record(1, "0xab", Decision("cheap", True, None, 0, time=0))
    assert [spending.charge(0.1, limit=0.3) for _ in range(4)] == [True, True, True, False]
    now[0] = 86_400
    assert (spending.charge(0.3, limit=0.3), spending.decision(1, "0xab").analyser) == (
        True,
        "cheap",
    )
    now[0] *= 100
    assert (spending.charge(0), spending.decision(1, "0xab")) == (True, None)


RACER = """
import sys
from hdc.memory.field import FieldMemory, FieldPolicy, Outcome, Principal
from pipeline.runtime.routing.spending import Spending
from pipeline.runtime.routing.lmdb_store import LmdbFieldStore

store = LmdbFieldStore(sys.argv[1])
policy = FieldPolicy(dimension=1, principal_cap=50, domain_cap=99)
field = FieldMemory(
    store, verifier=lambda _: Principal("ann", "team"), key=bytes(32), clock=int, policy=policy
)
print(flush=True), input()
same = dict(centroid="c", embedding=[1], analyser="a", reward=1, cost=0, observed_at=0, proof="")
kept = sum(field.update(Outcome(idempotency_key=str(n), **same)).kept for n in range(80))
print(kept, sum(Spending(store, int).charge(1, limit=70) for _ in range(60)))
"""


def test_budgets_hold_across_processes(tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    racers = [subprocess.Popen([sys.executable, "-c", RACER, tmp_path], **pipes) for _ in range(3)]
    for racer in racers:
        racer.stdout.readline()
    for racer in racers:
        print(file=racer.stdin, flush=True)
    counts = [map(int, racer.communicate(timeout=120)[0].split()) for racer in racers]
    assert [sum(column) for column in zip(*counts, strict=True)] == [50, 70]


def test_a_failed_transaction_leaves_nothing(tmp_path):
    store = LmdbFieldStore(tmp_path)
    with pytest.raises(ZeroDivisionError), store.transaction() as transaction:
        transaction.put(b"key", b"value") or 1 / 0
    with store.transaction() as transaction:
        assert transaction.scan(b"") == []
