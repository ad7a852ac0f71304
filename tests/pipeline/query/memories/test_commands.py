import pytest

from pipeline import Grimoire
from pipeline.core import load_config
from pipeline.sources.simulated import SimulatedChain

ASKING = {
    "find flash_loan+swap+fresh_contract": "golem ingest",
    "recall": "alerts and labelled cases",
    "drift": "two windows",
    "regime": "minutes of blocks",
    "when gas=spike volume=frenzy": "golem ingest",
    "advise": "--outcome",
    "consensus": "--voter",
}
ESCAPE = "[bold]\x1b[2Jx"


@pytest.mark.parametrize("command", ASKING)
def test_on_an_empty_store_a_command_says_what_it_needs(golem, grimoire, command):
    result = golem(*command.split(), "--json")
    assert (result.exit_code, result.rows) == (0, [])
    assert ASKING[command] in result.stderr
    assert not grimoire.store.exists


def test_an_empty_store_has_no_legacy(golem, tmp_path):
    result = golem("legacy", "export", tmp_path / "legacy")
    assert (result.exit_code, (tmp_path / "legacy").exists()) == (1, False)
    assert "nothing to pass on yet" in result.stderr


@pytest.mark.parametrize("command", ASKING)
def test_the_demo_gives_a_command_something_to_show(golem, demo, command):
    assert golem(*command.split(), "--json", data_dir=demo[0].store.path).rows
    assert len(golem(*command.split(), data_dir=demo[0].store.path).stdout.splitlines()) >= 2


def test_the_demo_finds_its_flash_loan_and_an_ancestor_saw_it(golem, demo):
    store, (loan, *_) = demo[0].store.path, demo[1]
    found = golem("find", "flash_loan + swap + fresh_contract", "--json", data_dir=store).rows
    assert found[0]["hash"] == loan.hash
    explained = golem("explain", loan.hash, data_dir=store).stdout
    assert f"an ancestor saw this: {loan.name}" in explained


def test_the_demos_frenzy_is_a_period_a_regime_and_an_alert(demo):
    grimoire = demo[0]
    (period,) = grimoire.when({"gas": "spike", "volume": "frenzy"})
    assert (period.from_block, period.to_block) == pytest.approx((331, 460), abs=15)
    assert grimoire.when({"gas": "spike", "volume": "quiet"}) == []
    names = [regime.name for regime in grimoire.regime(history=True)]
    assert names == ["simulated calm", "simulated frenzy", "simulated calm", "unknown"]
    critical = [d for d in grimoire.drift(history=True) if d.severity == "critical"]
    assert min(d.to_block for d in critical) == 350
    alerts = [alert for alert in grimoire.store.alerts() if alert.kind == "drift"]
    assert sorted(a.block_number for a in alerts) == sorted(d.to_block for d in critical)


def test_a_drift_names_kinds_protocols_and_an_example_in_its_blocks(golem, demo):
    grimoire = demo[0]
    windows = [d for d in grimoire.drift(history=True) if d.protocol is None]
    drift = [d for d in windows if d.severity == "critical"][-1]
    swaps = next(shift for shift in drift.kinds if shift.feature == "swap")
    query = "SELECT avg((kind = 'swap')::INT) AS share FROM transactions WHERE block_number BETWEEN"
    (true,) = grimoire.sql(f"{query} {drift.from_block} AND {drift.to_block}")
    assert swaps.before < swaps.after == pytest.approx(true["share"], abs=0.03)
    assert "Simulated router" in [shift.feature for shift in drift.protocols]
    example = grimoire.explain(drift.example, recall=False)
    assert example.kind == "swap"
    assert drift.from_block <= example.block_number <= drift.to_block
    assert drift.example in golem("drift", "--history", data_dir=grimoire.store.path).stdout


def test_the_present_regime_is_the_newest_of_its_history_and_none_spans_a_hole(
    golem, real_grimoire
):
    history = real_grimoire.regime(chain_id=1, history=True)
    assert real_grimoire.regime(chain_id=1) == history[:1]
    silent = sum(not any(period.signals.values()) for period in history[1:])
    shown = golem("regime", "--history", "--chain", 1, data_dir=real_grimoire.store.path).stdout
    assert f"Not shown: {silent} periods in which no signal was known." in shown
    assert max(period.to_time - period.from_time for period in history) < 3600
    lone = [period for period in history if period.from_block == period.to_block]
    assert sum(period.name == "unknown" for period in lone) > len(lone) / 2


def test_a_label_is_an_episode_at_once_and_goes_with_the_label(golem, own_demo):
    case = own_demo.find("nft", n=1)[0]
    own_demo.label(case.hash, "Wash trade", note=ESCAPE)
    for cue in ("wash", "wash_trade nft", case.hash):
        best = golem("recall", cue, "--json").rows[0]
        assert (best["hash"], best["stage"], best["completed"]) == (case.hash, "staging", True)
        assert (best["block_number"], best["time"]) == (case.block_number, case.time)
    assert r"[bold]\x1b[2Jx" in golem("recall", "wash").stdout
    own_demo.unlabel(case.hash)
    assert all(episode.label is None for episode in own_demo.recall(n=100))


def test_a_name_covers_like_periods_until_it_is_forgotten(golem, own_demo):
    assert golem("regime", "--forget", "simulated calm", "--json").rows[0]["name"] == "ordinary"
    named = golem("regime", "--name", "Lull", "--from-block", 100, "--to-block", 200, "--json")
    assert named.rows[0]["name"] == "lull"
    assert named.rows[0]["from_block"] > 400
    recorded = golem("advise", "--strategy", "wait", "--outcome", 1, "--json").rows
    assert recorded == golem("advise", "--json").rows
    assert recorded == [
        {"strategy": "wait", "regime": "lull", "fit": 0.5, "mean_outcome": 1.0, "outcomes": 1}
    ]


def test_a_supplied_signal_survives_a_restart_and_can_be_asked_for(golem, grimoire):
    chain = SimulatedChain(transactions_per_block=60)
    signals = {"chain_id": chain.chain_id, "signals": {"fear": "high"}}
    grimoire.ingest_records([*chain.blocks(20), signals])
    assert grimoire.regime()[0].signals["fear"] == "high"
    grimoire.ingest_records(chain.blocks(20))
    (period,) = golem("when", "fear=high", "--json").rows
    assert (period["from_block"], period["to_block"]) == (15, 35)


def test_advice_answers_from_both_sides(demo):
    assert demo[0].advise(regime="Simulated  Frenzy")[0].strategy == "simulated: arbitrage"
    assert demo[0].advise(strategy="simulated: provide liquidity")[0].regime == "simulated calm"


def test_trust_comes_from_settled_cases_and_a_correction_replaces_the_outcome(golem):
    def vote(case, voter, position, *more):
        return golem("consensus", case, "--voter", voter, "--says", position, *more, "--json")

    for case in ("one", "two"):
        vote(case, "a", "benign", "--confidence", 0.2)
        vote(case, "a", "Exploit")
        assert vote(case, ESCAPE, "benign").rows[0]["position"] is None
    golem("consensus", "one", "--settle", "benign")
    golem("consensus", "one", "--settle", "exploit")
    assert vote("one", "late", "exploit").exit_code == 2
    open_case, settled = golem("consensus", "--json").rows
    assert open_case["shares"] == {"exploit": 0.75, "benign": 0.25}
    assert (open_case["disagreement"], settled["outcome"]) == (0.5, "exploit")
    assert "\x1b" not in golem("consensus").stdout


@pytest.mark.parametrize(
    ("command", "status", "cause"),
    [
        ("when gas", 2, "not SIGNAL=LEVEL"),
        ("when gas=huge", 2, "it has low, normal, elevated, spike"),
        ("when gaz=spike", 2, "Known signals: gas="),
        ("when gas=low gas=spike", 2, "two levels"),
        ("find swap+", 2, "a word is missing"),
        ("recall nonsense", 2, "Known words"),
        (f"recall 0x{'1' * 64}", 1, "not in the store"),
        ("regime --name x --from-block 9000", 1, "no signal is known"),
        ("regime --name x --from-block 9 --to-block 2", 2, "before it starts"),
        ("regime --forget x", 1, "named no regime"),
        ("regime --name=", 2, "name must be text of 1 to 200"),
        ("advise --outcome 1", 2, "needs --strategy"),
        ("advise --strategy x --outcome nan", 2, "outcome must be a number from 0 to 1"),
        ("advise --strategy x --outcome 80", 2, "outcome must be a number from 0 to 1"),
        ("advise --strategy \udcff --outcome 1", 2, "is not valid Unicode"),
        ("consensus x --voter a", 2, "a verdict is CASE"),
        ("consensus x --voter a --says b --confidence 2", 2, "confidence must be a number"),
        ("consensus x --settle b", 1, "nobody has given a verdict"),
        ("legacy import missing", 1, "cannot read missing"),
    ],
)
def test_a_wrong_call_names_its_cause_and_records_nothing(golem, demo, command, status, cause):
    store = demo[0].store
    entries = store.journal.last()
    result = golem(*command.split(), data_dir=store.path)
    assert (result.exit_code, store.journal.last()) == (status, entries)
    assert cause in result.stderr


def test_a_regime_before_any_block_shows_no_blocks_or_times(golem, grimoire):
    grimoire.ingest_records([{"chain_id": 8, "signals": {"volatility": "high"}}])
    assert golem("regime").stdout.splitlines()[:2] == ["volatility=high", "  chain 8"]


def test_a_spread_chain_recalls_the_alerts_of_every_shard_and_a_label_once(tmp_path):
    flags = {
        "store.spread": 2,
        "triage.warm_up_rows": 100,
        "triage.alerts_per_day": 2000,
        "triage.min_rarity": 0,
    }
    grimoire = Grimoire(tmp_path / "spread", config=load_config(flags=flags))
    chain = SimulatedChain(transactions_per_block=40)
    grimoire.ingest_records(chain.blocks(60, incidents_at=[50, 55]))
    planted = [incident.hash for incident in chain.incidents]
    assert set(grimoire.store.find(planted).transactions["shard"].to_pylist()) == {0, 1}
    assert [grimoire.recall(tx_hash)[0].hash for tx_hash in planted] == planted
    grimoire.label(planted[0], "heist")
    assert [episode.hash for episode in grimoire.recall("heist")] == planted[:1]
