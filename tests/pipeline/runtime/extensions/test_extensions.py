"""Extensions on a real ingest."""

import dataclasses
import threading
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import pytest

from pipeline.core import (
    Analyser,
    Block,
    Custom,
    Extension,
    Message,
    Modify,
    TaintedString,
    TaintLabel,
    Verdict,
    read_cortex,
)
from pipeline.core.errors import ConfigError
from pipeline.core.extension import HOOKS
from pipeline.interfaces.tools.toolbox import Toolbox
from pipeline.learning.triage.triage import Triage
from pipeline.runtime.drivers.embedded import Engine
from pipeline.runtime.engine.shard import ShardEngine
from pipeline.runtime.engine.stores import open_store
from pipeline.runtime.extensions.loading import load_extensions
from pipeline.runtime.runtime import Runtime
from pipeline.sources.reading import Reading
from pipeline.sources.records import decode_objects
from storage.types.entries import CompactEntry, FeedbackEntry, WatchEntry
from tests.support import ROOT

seen = []
release = threading.Event()


@pytest.fixture(autouse=True)
def _fresh():
    seen.clear()
    release.clear()
    yield
    release.set()


def scores(grimoire):
    tables = grimoire.store.scan(0, ["hash", "score"])
    return {row["hash"]: row["score"] for table in tables for row in table.to_pylist()}


def alerted(grimoire):
    return sorted(alert.hash for alert in grimoire.store.alerts() if alert.hash)


def weights(grimoire):
    ((chain_id, state),) = grimoire._access.learned("triage").items()
    triage = Triage(grimoire.config, chain_id, 1)
    triage.restore(state)
    return triage.weights


def test_the_example_judge_closes_the_loop(running, chain):
    grimoire = running(extensions__files=[ROOT / "examples/rule_judge.py"])
    grimoire.ingest_records(chain.records)
    suspects = grimoire.labels("suspect")
    assert {label.hash for label in suspects} & {incident.hash for incident in chain.incidents}
    assert {label.author for label in suspects} == {"analyser:rules"}
    feedback = grimoire.store.journal.every(FeedbackEntry)
    assert {entry.hash for entry in feedback if entry.important} == {s.hash for s in suspects}
    assert len(set(weights(grimoire).values())) > 1

    grimoire.label(suspects[0].hash, "boring", author="ann")
    assert [(h.analyser, h.reward) for h in grimoire.field_heads()] == [("rules", -1)]
    grimoire.route(suspects[0].hash, run=True)
    assert suspects[0].hash not in {label.hash for label in grimoire.labels("important")}


def test_the_tutorial_shows_the_example_as_it_is():
    source = (ROOT / "examples/rule_judge.py").read_text()
    assert source in (ROOT / "docs/extensions.md").read_text()


class Witness(Extension):
    """Records every hook, and gives each a reason to fire."""

    name = "witness"
    analysers = (Analyser(name="reader"),)

    async def analyse(self, case, ctx):
        reply = await ctx.call_tool("queue", n=1)
        seen.append(("analyse", (case, reply)))
        ctx.cortex.write_affect(-1, 1, -1)
        ctx.events.emit(Custom("risk_assessment"))
        raise ValueError("no verdict")


def _recording(hook):
    def record(self, *arguments):
        seen.append((hook, arguments[0]))
        if hook == "on_system_prompt":
            return "Be brief."
        if hook == "on_context":
            return (*arguments[0], Message("user", TaintedString("More.")))
        return None

    return record


for _hook in HOOKS:
    setattr(Witness, _hook, _recording(_hook))


def test_all_21_hooks_fire_and_each_tick_is_a_turn_over_earlier_alerts(running, chain):
    grimoire = running(Witness, triage__alerts_per_day=500)
    store = open_store(grimoire.config, create=True)
    with Engine(store, grimoire.config, Toolbox) as engine:
        store.journal.append(WatchEntry(None, "0x" + "1" * 40, "hm"))
        engine.process(decode_objects(chain.records, source="test"))
    by_hook = {hook: [value for name, value in seen if name == hook] for hook, _ in seen}
    assert by_hook.keys() == {*HOOKS, "analyse"}
    assert len(HOOKS) == 21
    assert by_hook["on_session"] == ["start", "close"]
    assert by_hook["on_steer"][0].text == TaintedString("hm", TaintLabel.USER_INPUT)
    assert sorted(a.hash for a in by_hook["on_send_message"] if a.hash) == alerted(grimoire)

    events = [event.payload for event in by_hook["on_end"][0].events.replay_from(0)]
    kinds = Counter(event.kind for event in events)
    ticks = [event for event in events if event.kind == "heartbeat_tick"]
    turns = by_hook["on_turn_start"]
    assert kinds["triage_alert"] == len(store.alerts()) > 2
    assert kinds["risk_assessment"] == kinds["inference_complete"] == kinds["extension_failed"] > 0
    assert 3 < len(ticks) <= len(turns) == kinds["heartbeat_complete"] <= len(ticks) + 1
    assert sorted(a.hash for turn in turns for a in turn.alerts if a.hash) == alerted(grimoire)
    for tick, turn in zip(ticks, turns, strict=False):
        assert all(alert.block_number < tick.block_number for alert in turn.alerts)

    case, reply = by_hook["analyse"][0]
    assert (case.system_prompt, case.transaction["hash"]) == ("Be brief.", case.alert.hash)
    assert [message.text.label for message in case.messages] == ["chain_data", "tainted"]
    assert [row["hash"] for row in reply["rows"]] == [grimoire.top(1)[0].hash]
    assert read_cortex(store.path).describe()["mood"] == "fear, thriving"


class Sink(Extension):
    name = "sink"

    def on_send_message(self, alert, ctx):
        seen.append(alert)


def test_a_sink_hears_of_a_withdrawal(running, chain):
    grimoire, last = running(Sink), chain.incidents[-1]
    retraction = {"chain_id": chain.records[0]["chain_id"], "retract_above": last.block_number - 1}
    with Engine(open_store(grimoire.config, create=True), grimoire.config, Toolbox) as engine:
        for records in (chain.records, [retraction]):
            engine.process(decode_objects(records, source="test"))
    assert [alert.withdrawn for alert in seen if alert.hash == last.hash] == [False, True]


def test_the_engine_writes_the_cortical_state_with_no_extension_and_no_thread(running, chain):
    grimoire = running()
    grimoire.watch("0x" + "1" * 40)
    threads = set(threading.enumerate())
    runtime = Runtime(grimoire.config, grimoire.store, Toolbox)
    assert set(threading.enumerate()) <= threads
    with ShardEngine(grimoire.store, 0, grimoire.config, runtime) as engine:
        engine.process(decode_objects(chain.records, source="test"))
    state, block = read_cortex(grimoire.store.path), chain.records[-1]["block"]
    behaviours = grimoire.store.sql("SELECT count(DISTINCT behaviour_id) FROM transactions")
    assert (state.block_number, state.watched_count) == (int(block["number"], 16), 1)
    assert state.gas_gwei == pytest.approx(int(block["baseFeePerGas"], 16) / 1e9)
    assert state.universe_size == len(scores(grimoire))
    assert state.surprise_rate == pytest.approx(behaviours.rows[0][0] / state.universe_size)


def test_the_memories_and_the_index_reach_the_fabric(running, real_data):
    grimoire = running()
    store = open_store(grimoire.config, create=True)
    runtime = Runtime(grimoire.config, store, Toolbox)
    with ShardEngine(store, 0, grimoire.config, runtime) as engine:
        for batch in Reading([real_data / "blocks/mainnet.jsonl.gz"]):
            engine.process(batch)
        store.journal.append(CompactEntry())
        engine.apply_entries()
    events = [event.payload for event in runtime.events.replay_from(0)]
    expected = {"drift_detected", "regime_changed", "episodes_consolidated", "index_merged"}
    assert {event.kind for event in events} >= expected
    regimes = [event.details["name"] for event in events if event.kind == "regime_changed"]
    assert regimes[-1].startswith(read_cortex(store.path).regime or "?")


class Zeroes(Extension):
    name = "zeroes"

    def signals(self, transactions, logs, ctx):
        seen.append(1)
        return {"zero": pc.ends_with(transactions["hash"], "0")}


def test_a_signal_raises_the_rows_that_it_marks(running, chain):
    plain, extended = running(store="plain"), running(Zeroes)
    for grimoire in (plain, extended):
        grimoire.ingest_records(chain.records[:10])
    before, after = scores(plain), scores(extended)
    assert {h for h in before if after[h] > before[h]} == {h for h in before if h.endswith("0")}


def test_logged_signals_are_replayed_after_a_crash_not_asked_for_again(running, chain):
    halves = [decode_objects(part, source="t") for part in (chain.records[:25], chain.records[25:])]
    unbroken, crashed = running(Zeroes, store="unbroken"), running(Zeroes)
    unbroken.ingest_records(chain.records)
    seen.clear()
    store = open_store(crashed.config, create=True)
    for half in halves:
        runtime = Runtime(crashed.config, store, Toolbox)
        with ShardEngine(store, 0, crashed.config, runtime) as engine:
            engine.process(half)
            engine._ahead_of_store = True  # so it closes without a checkpoint
        runtime.close()
    assert len(seen) == 2
    columns = "SELECT hash, score, rarity, alert FROM transactions ORDER BY hash"
    assert store.query(columns) == unbroken.store.query(columns)


class Raises(Extension):
    name = "raises"
    analysers = (Analyser(name="raises"),)

    def signals(self, *_):
        raise RuntimeError("see https://llm.example/v1?key=hunter2")

    on_session = on_send_message = on_input = on_error = analyse = on_end = signals


class Hangs(Extension):
    name = "hangs"

    def signals(self, *_):
        release.wait()

    on_send_message = on_turn_start = signals


class Misshapen(Extension):
    name = "misshapen"

    def signals(self, transactions, logs, ctx):
        return {"short": [0.5]} if ctx.settings else {"huge": np.full(len(transactions), 7)}


class Unloadable(Extension):
    name = "unloadable"

    def __init__(self):
        raise KeyError("API_KEY")


class Dependent(Extension):
    name = "dependent"
    depends_on = ("unloadable",)


@pytest.mark.parametrize(
    ("extensions", "settings", "told"),
    [
        ([Raises], {}, "raises: analyse raised RuntimeError: see https://llm.example/***"),
        ([Misshapen], {}, "huge has values outside 0 to 1"),
        (
            [Misshapen],
            {"extensions__settings": {"misshapen": {"a": 1}}},
            "short has the shape (1,)",
        ),
        ([Unloadable, Dependent], {}, "did not load: KeyError: 'API_KEY'"),
        (
            [Hangs],
            {
                "extensions__signal_timeout_seconds": 0.2,
                "extensions__shutdown_seconds": 0.2,
                "extensions__max_pending": 1,
            },
            "signals hung for 0.2 s",
        ),
    ],
)
def test_a_failing_extension_is_reported_and_changes_no_row(
    running, chain, caplog, extensions, settings, told
):
    plain, troubled = running(store="plain"), running(*extensions, **settings)
    plain.ingest_records(chain.records)
    troubled.ingest_records(chain.records)
    assert scores(troubled) == scores(plain)
    assert alerted(troubled) == alerted(plain) != []
    assert told in "\n".join(caplog.messages)
    assert "hunter2" not in caplog.text
    assert read_cortex(troubled.store.path).extension_failures
    if extensions == [Hangs]:
        assert "alerts behind" in caplog.text
        assert "had not finished after 0.2 s" in caplog.text


class Picky(Extension):
    name = "picky"
    analysers = (Analyser(name="picky"),)

    def on_input(self, alert, ctx):
        if alert.hash != ctx.settings["hash"]:
            return Block("not mine")
        return Modify(dataclasses.replace(alert, reasons=(TaintedString("reworded"),)))

    def analyse(self, case, ctx):
        return Verdict(important=True, label=str(case.alert.reasons[0]) * ctx.settings["times"])


@pytest.mark.parametrize(("times", "labels"), [(1, {"important", "reworded"}), (99, set())])
def test_input_can_be_blocked_or_changed_and_a_bad_verdict_is_refused_whole(
    running, chain, caplog, times, labels
):
    settings = {"picky": {"hash": chain.incidents[0].hash, "times": times}}
    grimoire = running(Picky, extensions__settings=settings)
    grimoire.ingest_records(chain.records)
    assert sorted(label.label for label in grimoire.labels()) == sorted(labels)
    assert ("verdict refused" in caplog.text) == (not labels)


def test_an_installed_package_offers_its_extension(running, chain, tmp_path, monkeypatch):
    (tmp_path / "plugin-1.dist-info").mkdir()
    (tmp_path / "plugin-1.dist-info/METADATA").write_text("Name: plugin\nVersion: 1\n")
    offer = f"[golem.extensions]\noffered = {__name__}:Zeroes\n"
    (tmp_path / "plugin-1.dist-info/entry_points.txt").write_text(offer)
    monkeypatch.syspath_prepend(tmp_path)

    def loaded(**settings):
        return [e.name for e in load_extensions(running(**settings).config.extensions)[0]]

    assert (
        loaded() == loaded(extensions__load=["offered"], extensions__discover=False) == ["zeroes"]
    )
    assert loaded(extensions__load=[f"{__name__}:Zeroes"]) == ["zeroes"]
    assert loaded(extensions__discover=False) == loaded(extensions__disable=["offered"]) == []
    assert loaded(extensions__disable=["zeroes"]) == []


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"extensions__load": ["judge"]}, "neither 'module:Class' nor an installed entry point"),
        ({"extensions__load": ["no_such.module:A"]}, "there is no module no_such.module"),
        ({"extensions__load": ["json:Absent"]}, "json has no Absent"),
        ({"extensions__load": ["json:loads"]}, "not a subclass"),
        ({"extensions__files": ["absent.py"]}, "absent.py is not a Python file"),
        (
            {"extensions__files": [Path(__file__).parent.with_name("conftest.py")]},
            "defines no Extension",
        ),
    ],
)
def test_a_name_that_leads_nowhere_stops_the_start(running, chain, settings, message):
    with pytest.raises(ConfigError, match=message):
        running(**settings).ingest_records(chain.records)
