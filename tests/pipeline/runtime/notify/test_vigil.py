"""Silence must mean safety."""

import time

from pipeline import Grimoire
from pipeline.core.config import load_config
from pipeline.core.config.alerts import AlertsConfig
from pipeline.runtime.notify.vigil import NodeProbe, Vigil
from tests.pipeline.runtime.notify.support import alert, delivering
from tests.pipeline.sources.exporters import chain
from tests.pipeline.sources.node.following import QUICK, running
from tests.pipeline.sources.node.provider import Provider, RpcError
from tests.pipeline.stream.support import wait_for


def heard(place, lead, words):
    return any(body["title"].startswith(lead) and words in body["message"] for body in place.taken)


def test_follow_tells_of_a_stall_and_a_gap_and_pings_only_when_well(inbox, tmp_path):
    records, ops, deaf, beat = chain(12, 4), inbox(), inbox(), inbox()
    provider, withheld = Provider(records[:6]), {hex(103)}

    def withhold(method, params, result):
        if method == "eth_getBlockByNumber" and params[0] in withheld:
            raise RpcError(-32000, "no such block")
        return result

    provider.on_call = withhold
    flags = {f"rpc.{key}": value for key, value in QUICK.items()} | {
        "notify.ops.url": ops.apprise_url,
        "notify.deaf.url": deaf.apprise_url,
        "notify.deaf.health": False,
        "alerts.stall_seconds": 1.5,
        "alerts.gap_seconds": 0.1,
        "alerts.heartbeat_url": beat.url,
        "alerts.heartbeat_seconds": 0.1,
    }
    grimoire = Grimoire(tmp_path, config=load_config(flags=flags))
    try:
        with running(grimoire, provider.url, from_block=100):
            wait_for(lambda: heard(ops, "WARNING", "stays open, from block 103"), "the gap")
            wait_for(lambda: heard(ops, "CRITICAL", "may have stalled"), "the stall")
            time.sleep(0.5)  # for a ping in flight
            pings = beat.pings
            time.sleep(0.6)
            assert beat.pings == pings
            ops.taken.clear()
            withheld.clear()
            wait_for(lambda: heard(ops, "RECOVERED", "are filled"), "the filled gap")
            provider.records = records
            wait_for(lambda: heard(ops, "RECOVERED", "coming again"), "the recovery")
            wait_for(lambda: beat.pings > pings, "a ping")
    finally:
        provider.close()
    assert deaf.tries == []


def told_over(seconds, report, **options):
    """Give what is told of a follower that reports `report(second)`, as its head and last block."""
    now, told, vigil = 0, [], Vigil()
    probe = NodeProbe(**options, clock=lambda: now)
    for now in range(seconds):
        probe.see("Ethereum", *report(now), ())
        troubles = list(probe(AlertsConfig()))
        told += [(now, each.key, is_over) for each, is_over in vigil.review(troubles, now)]
    return told


def test_a_slow_follower_is_told_to_be_behind_once_and_then_to_have_recovered():
    told = told_over(1000, lambda now: (now, now // 2 if now < 900 else now), confirmations=0)
    assert told == [(601, "behind:Ethereum", False), (900, "behind:Ethereum", True)]


def test_waiting_for_confirmations_or_for_the_first_block_is_not_being_behind():
    assert told_over(1000, lambda now: (500 + now, now), confirmations=500) == []
    assert told_over(1000, lambda now: (now, None), confirmations=0, first=5000) == []


def test_two_stuck_nodes_behind_one_url_are_a_stall():
    told = told_over(200, lambda now: (100 - now % 2, 100), confirmations=0)
    assert told == [(120, "stalled:Ethereum", False)]


def test_waiting_for_the_bucket_is_told_and_is_no_stall():
    now = 1
    probe = NodeProbe(0, clock=lambda: now)
    with probe.held_up():
        now = 1000
        assert [each.key for each in probe(AlertsConfig())] == ["held:the chain"]
    assert not list(probe(AlertsConfig()))


def test_the_others_hear_of_a_failing_destination(inbox, tmp_path):
    ops, pager = inbox(), inbox(503)
    settings = {"notify.ops.url": ops.apprise_url, "notify.pager.url": pager.apprise_url}
    with delivering(tmp_path, settings | {"alerts.stall_seconds": 0.1}) as (writer, post):
        post.keep_vigil(lambda _: iter(()))
        writer.commit_state(alerts=[alert(1, notify=("pager",))])
        wait_for(lambda: heard(ops, "WARNING", "pager did not take"), "the warning")
        pager.status = 200
        wait_for(lambda: heard(ops, "RECOVERED", "pager"), "the recovery")
    assert pager.summaries == ["theft 1"]
