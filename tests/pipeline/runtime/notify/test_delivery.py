"""From a commit to a server on loopback."""

import logging
import os
import subprocess
import sys
import time

import pytest

from dev.kafka.broker import free_port
from pipeline import ConfigError, Grimoire
from pipeline.core.config import load_config
from pipeline.runtime.engine.stores import open_store
from pipeline.sources.simulated import SimulatedChain
from storage.files import queues
from tests.pipeline.runtime.notify.support import HANG, alert, delivering
from tests.pipeline.stream.support import wait_for
from tests.support import ROOT, write_records


@pytest.fixture(params=["ops", "webhook"])
def name(request):
    return request.param


def setting(name, place):
    if name == "webhook":
        return {"alerts.webhook_url": place.url}
    return {f"notify.{name}.url": place.apprise_url}


def thefts(*numbers):
    return [f"theft {number}" for number in numbers]


def account(writer, name):
    return writer.outboxes.destinations()[name]


@pytest.fixture(scope="module")
def records():
    return list(SimulatedChain(transactions_per_block=100).blocks(40, incidents_at=[37, 38, 39]))


def test_the_webhook_gets_every_alert_in_order_with_the_token_and_a_key(inbox, tmp_path):
    hook = inbox()
    alerts = [alert(n, severity=["info", "critical"][n % 2], timestamp=0) for n in range(9)]
    settings = setting("webhook", hook) | {"alerts.webhook_token": "t0ken"}
    with delivering(tmp_path, settings, seconds=None) as (writer, _):
        writer.commit_state(alerts=alerts)
    assert [body["id"] for body in hook.taken] == [each.id for each in alerts]
    assert hook.headers[0]["Authorization"] == "Bearer t0ken"
    assert hook.headers[0]["Idempotency-Key"] == f"{alerts[0].id}/0"


def test_a_refusal_is_set_aside_the_rest_go_on_and_status_says_so(
    inbox, tmp_path, name, golem, caplog
):
    place = inbox()
    place.script = [400]
    with delivering(tmp_path, setting(name, place), seconds=None) as (writer, _):
        writer.commit_state(alerts=map(alert, range(20)))
    assert place.summaries == thefts(*range(1, 20))
    assert f"{name}: 0 waiting, 1 failed, 0 dropped, 19 delivered" in golem("status").stdout
    assert golem("verify").exit_code == 0

    mended = inbox()
    caplog.clear()
    with delivering(tmp_path, setting(name, place), seconds=None):
        pass
    assert f"alerts that {name} refused: 1" in caplog.text
    assert len(place.tries) == 20
    with delivering(tmp_path, setting(name, mended), seconds=None):
        pass
    assert mended.summaries == thefts(0)
    assert golem("status", "--json").rows[0]["destinations"][0]["failed"] == 0


@pytest.mark.parametrize("status", [302, 503])
def test_a_passing_failure_is_tried_again_in_order(inbox, tmp_path, name, status, caplog):
    place = inbox()
    place.script = [status]
    with delivering(tmp_path, setting(name, place)) as (writer, _):
        writer.commit_state(alerts=map(alert, range(2)))
        wait_for(lambda: place.summaries == thefts(0, 1), "both alerts")
    assert place.tries[1] - place.tries[0] >= 0.5
    assert f"answered {status}" in caplog.text


def test_retry_after_is_honoured_across_a_restart(inbox, tmp_path, name):
    place = inbox()
    place.script = [(429, {"Retry-After": "1.5"})]
    with delivering(tmp_path, setting(name, place)) as (writer, _):
        writer.commit_state(alerts=[alert(1)])
        wait_for(lambda: account(writer, name).problem == "it answered 429", "the throttle")
    with delivering(tmp_path, setting(name, place)):
        wait_for(lambda: place.taken, "the second try")
    assert place.tries[1] - place.tries[0] >= 1.5


def test_a_refusing_and_a_hanging_destination_hold_up_no_other(inbox, tmp_path):
    places = {
        "ops": inbox(),
        "refusing": inbox(403),
        "hanging": inbox(HANG),
        "webhook": inbox(HANG),
    }
    settings = {k: v for name, place in places.items() for k, v in setting(name, place).items()}
    settings |= {"alerts.webhook_seconds": 600}
    settings["notify.hanging.url"] += "?rto=600"
    with delivering(tmp_path, settings) as (writer, _):
        writer.commit_state(alerts=map(alert, range(5)))
        wait_for(lambda: account(writer, "ops").delivered == 5, "the sound destination")
        wait_for(lambda: account(writer, "refusing").failed == 5, "the refusals")
        wait_for(lambda: places["hanging"].tries and places["webhook"].tries, "the hangs")
    places["hanging"].status = places["webhook"].status = 200
    with delivering(tmp_path, settings, seconds=None):
        pass
    for name in ("ops", "hanging", "webhook"):
        assert places[name].summaries == thefts(*range(5))


def test_a_full_queue_drops_the_least_grave_and_says_so(
    inbox, tmp_path, monkeypatch, caplog, golem
):
    monkeypatch.setattr(queues, "QUEUE_LIMIT", 3)
    place = inbox(503)
    with delivering(tmp_path, setting("ops", place)) as (writer, _):
        writer.commit_state(alerts=[alert(0), *(alert(n, severity="info") for n in range(1, 10))])
        wait_for(lambda: "full queue of ops: 7." in caplog.text, "the warning")
        assert "ops: 3 waiting, 0 failed, 7 dropped" in golem("status").stdout
        place.status = 200
        wait_for(lambda: len(place.taken) == 4, "what was left")
    assert [each for each in place.summaries if "theft" in each] == thefts(0, 8, 9)
    assert any("full queue of ops: 7." in each for each in place.summaries)


def test_a_new_destination_starts_from_now(inbox, tmp_path, name):
    place = inbox()
    with delivering(tmp_path, {}) as (writer, _):
        writer.commit_state(alerts=map(alert, range(5)))
    with delivering(tmp_path, setting(name, place), seconds=None) as (writer, _):
        writer.commit_state(alerts=[alert(5)])
    assert place.summaries == thefts(5)


@pytest.mark.parametrize(("acknowledged", "owed"), [(0, ()), (2, (3, 4))])
def test_the_webhook_is_still_owed_what_format_1_left_for_it(inbox, tmp_path, acknowledged, owed):
    config = load_config(flags={"store.data_dir": str(tmp_path / "store")})
    with open_store(config, create=True).writer(0) as writer:
        writer.commit_state(alerts=map(alert, range(1, 5)))
        writer.acknowledge(acknowledged)
    hook = inbox()
    with delivering(tmp_path, setting("webhook", hook), seconds=None):
        pass
    assert hook.summaries == thefts(*owed)


def test_a_run_without_the_destination_keeps_what_it_is_owed(inbox, tmp_path, golem):
    place = inbox(503)
    with delivering(tmp_path, setting("ops", place)) as (writer, _):
        writer.commit_state(alerts=[alert(1)])
    with delivering(tmp_path, {}):
        assert "did not name it" in golem("status").stdout
    place.status = 200
    with delivering(tmp_path, setting("ops", place), seconds=None):
        pass
    assert set(place.summaries) == {"theft 1"}


def test_alerts_are_routed_by_name_severity_and_age(inbox, tmp_path, caplog):
    ops, analysts = inbox(), inbox()
    wishes = {"triage": "warning", "drift": "info", "max_age": "any"}
    settings = setting("ops", ops) | setting("analysts", analysts)
    settings |= {f"notify.analysts.{key}": value for key, value in wishes.items()}
    with delivering(tmp_path, settings, seconds=None) as (writer, _):
        writer.commit_state(
            alerts=[
                alert(1, notify=("ops",)),
                alert(2, monitor=None, severity="info"),
                alert(3, monitor=None, severity="warning"),
                alert(4, monitor=None, severity="info", kind="drift", hash=None),
                alert(5, timestamp=int(time.time()) - 86_400),
            ]
        )
    assert (ops.summaries, analysts.summaries) == (thefts(1), thefts(3, 4, 5))
    assert "not sent to ops, as older than its max_age: 1" in caplog.text


def test_a_reorg_withdraws_from_those_who_were_told(inbox, tmp_path, records):
    ops, late = inbox(), inbox()
    block = records[1]["block"]
    chain_id, height = records[1]["chain_id"], int(block["number"], 16)
    folder = {"store.data_dir": str(tmp_path / "store")}
    Grimoire(config=load_config(flags=folder)).ingest_records(records[:2])
    place = {"chain_id": chain_id, "hash": block["transactions"][0]["hash"]}
    with delivering(tmp_path, setting("ops", ops), seconds=None) as (writer, _):
        writer.commit_state(alerts=[alert(height, **place), alert(height, **place, monitor="Safe")])
    both = Grimoire(config=load_config(flags=folder | setting("ops", ops) | setting("late", late)))
    both.ingest_records([{"chain_id": chain_id, "retract_above": height - 1}])
    leads = sorted(title.rpartition(" · ")[0] for title in ops.titles)
    assert leads == [
        f"{a} · {b}" for a in ("CRITICAL", "WITHDRAWN") for b in ("Our bridge", "Safe")
    ]
    assert late.taken == []
    both.ingest_records(records[1:2])
    assert [each.startswith("Mined again") for each in ops.summaries[4:]] == [True, True]


def test_a_killed_ingest_loses_nothing(inbox, tmp_path, records):
    place, path = inbox(), write_records(tmp_path / "in.jsonl", records)
    place.script = [200, HANG]
    settings = {"store.data_dir": str(tmp_path / "store"), "notify.ops.url": place.apprise_url}
    (tmp_path / "golem.toml").write_text('[notify.ops]\ntriage = "info"\nmax_age = "any"\n')
    variables = {f"GOLEM_{key.replace('.', '_').upper()}": v for key, v in settings.items()}
    with subprocess.Popen(
        [sys.executable, "-m", "pipeline", "ingest", path],
        cwd=tmp_path,
        env=os.environ | variables | {"PYTHONPATH": str(ROOT)},
    ) as process:
        try:
            wait_for(lambda: len(place.tries) >= 2, "the second message")
        finally:
            process.kill()
    grimoire = Grimoire(config=load_config(tmp_path / "golem.toml", flags=settings))
    grimoire.ingest_records([])
    hashes = [row["hash"] for row in grimoire.sql("FROM alerts WHERE hash IS NOT NULL")]
    assert len(hashes) > 1
    assert all(any(each in body["message"] for body in place.taken) for each in hashes)


def test_a_url_reaches_no_log_status_listing_or_file(inbox, tmp_path, caplog, golem):
    caplog.set_level(logging.DEBUG)
    down = f"127.0.0.1:{free_port()}/s3cret"
    settings = setting("ops", inbox(400)) | {"notify.on-call.url": f"json://me:s3cret@{down}"}
    with delivering(tmp_path, settings | {"alerts.webhook_url": f"http://{down}"}) as (writer, _):
        writer.commit_state(alerts=[alert(1)])
        wait_for(lambda: all(d.problem for d in writer.outboxes.destinations().values()), "tries")
    assert "alerts not yet delivered: 1; the next run sends them to webhook" in caplog.text
    (tmp_path / "golem.toml").write_text("[notify.On-call]\n")
    variables = {"GOLEM_NOTIFY_ON_CALL_URL": f"json://{down}"}
    listed = golem("--config", tmp_path / "golem.toml", "config", "notify", env=variables).stdout
    assert '{"On-call": {"url": "***"' in listed
    shown = golem("status").stdout
    assert shown.count("Connection refused") == 2
    assert "s3cret" not in caplog.text + shown + listed
    assert not any(b"s3cret" in f.read_bytes() for f in tmp_path.rglob("*") if f.is_file())


@pytest.mark.parametrize(
    ("settings", "told"),
    [
        ({"alerts.webhook_url": "file:///s3cret"}, "webhook_url"),
        ({"alerts.webhook_url": "s3cret"}, "webhook_url"),
        ({"alerts.webhook_url": "http://me:s3cret@127.0.0.1/"}, "webhook_url"),
        ({"alerts.webhook_url": "http://127.0.0.1:s3cret/"}, "webhook_url"),
        ({"alerts.heartbeat_url": "s3cret"}, "heartbeat_url"),
        ({"notify.ops.url": "slak://s3cret"}, r"\[notify.ops\]: Apprise cannot"),
        ({"notify.ops": "json://127.0.0.1/s3cret"}, "notify.ops: expected a table"),
        ({"notify.ops.triage": "info"}, "GOLEM_NOTIFY_OPS_URL"),
        ({"notify.ops.max_age": "1 day"}, "notify.ops.max_age: .* write it as 90m"),
        ({"notify.topic.url": "json://127.0.0.1/s3cret"}, "another name"),
    ],
)
def test_a_wrong_setting_is_named_and_its_url_is_not(tmp_path, settings, told, caplog):
    with pytest.raises(ConfigError, match=told) as refusal:
        Grimoire(tmp_path, config=load_config(flags=settings)).ingest_records([])
    assert "s3cret" not in str(refusal.value) + caplog.text


def test_an_edit_takes_effect_and_a_bad_one_changes_nothing(inbox, tmp_path, caplog):
    first, second, path = inbox(), inbox(), tmp_path / "golem.toml"
    path.write_text(f'[notify.ops]\nurl = "{first.apprise_url}"\n')
    with delivering(tmp_path, {}, path=path, seconds=None) as (writer, _):
        for count, bad in enumerate(["[notify.ops", '[notify.ops]\nurl = "nothing"'], 1):
            path.write_text(bad)
            wait_for(lambda n=count: caplog.text.count("stay in force") == n, "the warning")
        writer.commit_state(alerts=[alert(1)])
        wait_for(lambda: account(writer, "ops").delivered, "the first alert")
        path.write_text(f'[notify.pager]\nurl = "{second.apprise_url}"\n')
        wait_for(lambda: list(writer.outboxes.destinations()) == ["pager"], "the edit")
        writer.commit_state(alerts=[alert(2)])
    assert (first.summaries, second.summaries) == (thefts(1), thefts(2))


def test_notify_test_reports_each_destination(inbox, golem, tmp_path):
    ops, hook = inbox(), inbox()
    variables = {
        "GOLEM_NOTIFY_OPS_URL": ops.apprise_url,
        "GOLEM_NOTIFY_GONE_URL": inbox(404).apprise_url,
        "GOLEM_ALERTS_WEBHOOK_URL": hook.url,
    }
    result = golem("notify", "test", "--json", env=variables)
    assert result.exit_code == 1
    assert {row["name"]: row["problem"] for row in result.rows} == {
        "ops": None,
        "gone": "it answered 404",
        "webhook": None,
    }
    assert (ops.titles, hook.taken[0]["kind"]) == (["TEST · Golem"], "test")
    assert golem("notify", "test", "ops", env=variables).stdout == "ops: delivered\n"
    assert "there are gone, ops, webhook" in golem("notify", "test", "op", env=variables).stderr
    assert "there is no destination" in golem("notify", "test").stderr
    assert not (tmp_path / "store").exists()
