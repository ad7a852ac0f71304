"""Monitors on a made-up chain, through `ingest`."""

import time

import pytest

from pipeline import Grimoire
from pipeline.core.errors import ConfigError
from pipeline.evm.names import short_hex
from pipeline.runtime.drivers.embedded import Engine
from pipeline.sources.records import decode_objects
from storage.files import faults
from storage.sql import isolated
from tests.contracts import calldata
from tests.pipeline.learning.triage.cases import ETHER, USDC, address, log, transfer
from tests.pipeline.runtime.monitors.support import (
    BRIDGE,
    THIEF,
    USER,
    Chain,
    deposit,
    monitored,
    settings_text,
    theft,
    told,
)
from tests.pipeline.stream.support import wait_for

TO = f"to {short_hex(THIEF)}"
DRAIN = {"outflow_usd": 1000, "window": "1h"}
NEW_OWNER = {"logs": [log(BRIDGE, "OwnershipTransferred(address,address)", (USER, THIEF))]}


def run(folder, monitor, *blocks, **options):
    """Give what the monitor told, having checked that `monitors test` says the same."""
    chain, grimoire = Chain(), monitored(folder, monitor, **options)
    grimoire.ingest_records([chain.block(*block) for block in blocks])
    tested = [each.summary for each in grimoire.monitors_test() if not each.held]
    assert sorted(tested) == sorted(told(grimoire))
    return told(grimoire)


def frame(payer, callee, *calls, **fields):
    usual = {"type": "CALL", "from": payer, "to": callee, "value": "0x0", "input": "0x"}
    return usual | {"calls": list(calls)} | fields


def test_the_message_and_its_delivery(tmp_path, inbox, golem):
    ops, other, chain = inbox(), inbox(), Chain()
    more = f'[notify.other]\nurl = "{other.apprise_url}"\n[triage]\nalerts_per_day = 0\n'
    monitor = DRAIN | {"notify": ["ops"]}
    grimoire = monitored(tmp_path, monitor, url=ops.apprise_url, more=more)
    grimoire.ingest_records([chain.block(theft(size)) for size in (10e6, 21.7e6, 50)])
    assert ops.titles == [f"CRITICAL · Our bridge · Ethereum block {n}" for n in (1, 2)]
    assert ops.summaries == [
        f"Our bridge lost $10M (10M USDC) {TO}.",
        f"Our bridge lost $21.7M (21.7M USDC) {TO}. $31.7M has left it in the last hour.",
    ]
    assert THIEF in ops.taken[0]["message"]
    assert other.taken == []

    settings = "--config", tmp_path / "golem.toml"
    fired = golem("monitors", "fired", "--json", *settings).rows
    assert [(row["block_number"], row["delivery"]) for row in fired] == [
        (height, {"ops": "delivered"}) for height in (2, 1)
    ]
    [listed] = golem("monitors", "--json", *settings).rows
    assert (listed["conditions"], listed["alerts"]) == (DRAIN, 2)
    assert "outflow_usd 1,000 · window 1h" in golem("monitors", *settings).stdout
    assert "would have sent 2 messages" in golem("monitors", "test", *settings).stderr
    recent = golem("monitors", "test", "Our bridge", "--since", "12s", "--json", *settings).rows
    assert [row["hash"] for row in recent] == [fired[0]["hash"]]


def test_monitors_change_no_score(tmp_path, chain):
    busy = chain.records[0]["block"]["transactions"][0]["to"]
    scores = []
    for monitors in ([], [{"addresses": [busy], "outflow_usd": 1, "min_score": 0.01}]):
        (folder := tmp_path / str(len(monitors))).mkdir()
        (grimoire := monitored(folder, *monitors)).ingest_records(chain.records[:10])
        scores.append(grimoire.store.sql("SELECT hash, score FROM transactions ORDER BY 1").rows)
    assert told(grimoire)
    assert scores[0] == scores[1]


def test_a_drain_is_told_once_and_again_when_it_has_grown_tenfold(tmp_path):
    step = f"Our bridge lost $400 (400 USDC) {TO}."
    assert run(tmp_path, DRAIN, *[[theft(400)]] * 35) == [
        f"{step} {total} has left it in the last hour." for total in ("$1,200", "$12,000")
    ]


def test_outflow_is_net_but_no_deposit_hides_a_large_theft(tmp_path):
    cold = address("cold")
    monitor = DRAIN | {"addresses": [BRIDGE, cold]}
    quiet = [theft(600)], [deposit(600)], [theft(600)], [theft(9000, receiver=cold)]
    assert run(tmp_path, monitor, *quiet, [deposit(9000)], [theft(1000)]) == [
        f"Our bridge lost $1,000 (1,000 USDC) {TO}."
    ]


def test_a_window_ends_and_outlives_a_run(tmp_path):
    chain, grimoire = Chain(), monitored(tmp_path, {"outflow": 1, "token": "usdc", "window": "10m"})
    for after, count in ((0, 0), (600, 0), (599, 1)):
        grimoire.ingest_records([chain.block(theft(0.5), after=after)])
        assert len(told(grimoire)) == count
    assert told(grimoire)[0].endswith(" 1 USDC has left it in the last 10 minutes.")


def test_a_reorg_corrects_the_window_and_withdraws(tmp_path):
    chain, grimoire = Chain(), monitored(tmp_path, DRAIN)
    grimoire.ingest_records([chain.block(), chain.block(theft(900)), chain.block(theft(200))])
    assert len(told(grimoire)) == 1
    del chain.records[1:]
    grimoire.ingest_records([chain.block(theft(300)), chain.block(theft(300))])
    assert told(grimoire) == []
    grimoire.ingest_records([chain.block(theft(400))])
    assert told(grimoire)[0].endswith("$1,000 has left it in the last hour.")


def test_a_window_sees_every_shard_of_a_spread_chain(tmp_path):
    chain = Chain()
    grimoire = monitored(tmp_path, DRAIN, more="[store]\nshards = 3\nspread = 3\n")
    grimoire.ingest_records([chain.block(theft(200)) for _ in range(9)])
    assert len(told(grimoire)) == len(grimoire.monitors_test()) == 1


def test_a_drain_whose_parts_are_on_three_hosts_is_told_once(tmp_path):
    bucket = (tmp_path / "bucket").as_uri()
    store = f'[store]\nshards = 3\nspread = 3\nbucket = "{bucket}"\n'
    config, chain = monitored(tmp_path, DRAIN, more=store).config, Chain()
    hosts = [Grimoire(tmp_path / name, config=config) for name in "abc"]

    def feed(*blocks):
        for turn, host in enumerate(hosts):
            for shard in host.store.open_shards():
                shard.refresh()
            host.ingest_records(blocks[turn::3])

    # The sum passes the limit at the first host's block, before the others' blocks are known.
    feed(*(chain.block(theft(300)) for _ in range(6)))
    for _ in range(2):
        feed(*(chain.block({}) for _ in range(3)))
        (alert,) = Grimoire(tmp_path / "reader", config=config).monitors_fired()
        assert "has left it" in alert.summary


def test_a_loss_over_the_limit_tells_of_its_unpriced_part_once(tmp_path):
    logs = [*theft(5000)["logs"], transfer(address("obscure"), BRIDGE, THIEF, 5)]
    (message,) = run(tmp_path, {"outflow_usd": 1000}, [{"logs": logs}])
    assert message == f"Our bridge lost at least $5,000 (5,000 USDC and 1 other token) {TO}."


def test_an_unpriced_outflow_is_told(tmp_path):
    spam = {"logs": [transfer(address("spam"), BRIDGE, THIEF, 5)]}
    ether = {"from": BRIDGE, "to": THIEF, "value": hex(3 * ETHER)}
    _, second = run(tmp_path, {"outflow_usd": 1000}, [spam], [ether])
    assert second == (
        f"Our bridge lost 3 ETH {TO}. For that Golem knows no price, so it may be over $1,000."
    )
    fired = monitored(tmp_path, DRAIN).monitors_fired()
    assert [each.severity for each in fired] == ["critical", "warning"]


def test_a_flood_is_summed_up_and_hides_nothing_worse(tmp_path):
    flood = [theft(1000 + n) for n in range(40)]
    monitor = {"outflow_usd": 1000, "control": True}
    said = run(tmp_path, monitor, flood, [theft(50_000), NEW_OWNER], [theft(1000)])
    assert len(said) == 5 + 3
    assert f"Our bridge lost $50,000 (50,000 USDC) {TO}." in said
    assert any("changed the owner of" in each for each in said)
    assert (
        "Our bridge matched 36 more transactions, held back as a flood. "
        f"The largest: Our bridge lost $1,040 (1,039 USDC) {TO}."
    ) in said


def test_a_flood_that_goes_on_costs_one_message_a_period(tmp_path):
    said = run(tmp_path, {"outflow_usd": 1000}, *[[theft(1000)]] * 150)
    assert [each.split()[3] for each in said if "flood" in each] == ["45", "50", "50"]
    assert len(said) == 5 + 3


def test_a_late_trace_tells_only_what_it_adds(tmp_path):
    chain, grimoire = Chain(), monitored(tmp_path, {"control": True, "outflow": 10})
    record = chain.block(NEW_OWNER | {"to": BRIDGE}, NEW_OWNER | {"to": BRIDGE})
    grimoire.ingest_records([record])
    before = told(grimoire)
    drain = frame(BRIDGE, THIEF, value=hex(70 * ETHER))
    traces = [frame(USER, BRIDGE), frame(USER, BRIDGE, drain)]
    assert grimoire.ingest_records([record | {"traces": traces}]).superseded == 2
    assert len(before) == 2
    assert sorted(told(grimoire)) == sorted([*before, f"Our bridge lost 70 ETH {TO}."])


def test_an_event_with_a_condition_on_its_arguments(tmp_path):
    where = f"\"to\" = '0x{THIEF[2:].upper()}' AND value > 1e9"
    monitor = {"addresses": [USDC], "event": "Transfer", "where": where}
    [said] = run(tmp_path, monitor, [theft(1000), theft(1001), theft(5000, receiver=USER)])
    assert said.endswith(f"log Transfer(from = {BRIDGE}, to = {THIEF}, value = 1001000000).")


def test_a_function_in_inner_calls_and_one_that_cannot_be_read(tmp_path):
    declared = "sweep(address[] tokens, (uint256,bool) rule)"
    monitor = {"function": declared, "where": f"rule._0 >= {2**200} AND len(tokens) = 1"}
    chain, grimoire = Chain(), monitored(tmp_path, monitor)
    large, small = (calldata(declared, [USDC], (size, True)) for size in (2**200, 5))
    inner = [{"input": large}, {"input": small}, {"input": large, "error": "execution reverted"}]
    record = chain.block(*[{}] * 4)
    traces = [frame(USER, USDC, frame(USDC, BRIDGE, **each)) for each in inner]
    traces.append(frame(USER, USDC, frame(USDC, BRIDGE, input=large[:74])))
    grimoire.ingest_records([record | {"traces": traces}])
    hashes = [each["hash"] for each in record["block"]["transactions"]]
    said = {each.hash: each.summary for each in grimoire.monitors_fired()}
    assert said.keys() == {hashes[0], hashes[3]}
    assert "could not be checked" not in said[hashes[0]]
    assert "could not be checked" in said[hashes[3]]


def test_a_kind_on_the_monitors_own_chain(tmp_path):
    blocks = [NEW_OWNER], [theft(5)]
    [said] = run(tmp_path, {"kind": ["control"], "addresses": [f"1:{BRIDGE}"]}, *blocks)
    assert said.startswith("A transaction of the kind control touched Our bridge: ")
    elsewhere = monitored(tmp_path, {"kind": "control", "addresses": [f"10:{BRIDGE}"]})
    assert elsewhere.monitors_test() == []


def test_a_query_sees_only_new_rows_and_a_slow_one_holds_up_nothing(tmp_path):
    chain = Chain()
    monitored(tmp_path).ingest_records([chain.block(theft(70))])
    query = (
        "SELECT tx_hash, format('{} of {}', amount, count(*) OVER ()) AS summary FROM transfers;"
    )
    slow = "SELECT hash FROM transactions, range(1e15::BIGINT) r WHERE hash = md5(r.range::TEXT)"
    grimoire = monitored(
        tmp_path,
        {"name": "Query", "addresses": [], "sql": query},
        {"name": "Slow", "sql": slow, "sql_seconds": 0.2},
        {"outflow_usd": 50},
    )
    grimoire.ingest_records([chain.block(theft(80))])
    assert sorted(told(grimoire)) == [
        "80.0 of 1",
        f"Our bridge lost $80 (80 USDC) {TO}.",
        "The query of Slow failed, and it sees nothing for as long as it does. "
        "The query went over its time limit of 0.2 s.",
    ]
    assert [each.summary for each in grimoire.monitors_test("Query")] == ["70.0 of 2", "80.0 of 2"]


def test_a_query_that_a_signal_stops_is_run_again(tmp_path, monkeypatch):
    watch, stopped = isolated._watch, []

    def stop_the_first(child, *rest):
        if not stopped:
            stopped.append(child.terminate())
        watch(child, *rest)

    monkeypatch.setattr(isolated, "_watch", stop_the_first)
    query = {"sql": "SELECT hash, 'seen' AS summary FROM transactions"}
    (grimoire := monitored(tmp_path, query)).ingest_records([Chain().block(theft(1))])
    assert stopped
    assert told(grimoire) == ["seen"]


def test_a_crash_between_commit_and_match_loses_nothing(tmp_path, inbox):
    ops, chain = inbox(), Chain()
    grimoire = monitored(tmp_path, DRAIN, url=ops.apprise_url)
    grimoire.ingest_records([chain.block(theft(600))])

    def crash(point):
        if point == "monitors.before_match":
            raise KeyboardInterrupt

    faults.arm(crash)
    try:
        with pytest.raises(KeyboardInterrupt):
            grimoire.ingest_records([chain.block(theft(600))])
    finally:
        faults.arm(None)
    assert (grimoire.store.next_seq(0), ops.taken) == (2, [])
    for _ in range(2):
        grimoire.ingest_records(chain.records)
        assert len(ops.taken) == 1
    assert grimoire.verify() == []


def test_an_edit_takes_effect_and_a_bad_one_does_not(tmp_path, caplog):
    caplog.set_level("INFO")
    chain, grimoire = Chain(), monitored(tmp_path)
    with Engine(grimoire._access.writable_store(), grimoire.config, lambda _: None) as engine:
        for edit, sign in (
            (None, ""),
            ({"outflow_usd": 50}, "took up the edit"),
            ({"event": "Tranfser"}, "'Our bridge': no event is called 'Tranfser'"),
        ):
            if edit:
                time.sleep(0.01)
                (tmp_path / "golem.toml").write_text(settings_text(edit))
            wait_for(lambda sign=sign: sign in caplog.text, sign)
            engine.process(decode_objects([chain.block(theft(100))], source="test"))
    assert [each.block_number for each in grimoire.monitors_fired()] == [3, 2]


@pytest.mark.parametrize(
    ("monitor", "problem"),
    [
        ({"control": True, "addresses": ["bridge.eth"]}, "addresses: 'bridge.eth' is no address"),
        ({"control": True, "addresses": []}, "it needs addresses"),
        ({"control": True, "notify": ["opps"]}, "no destination is called 'opps'"),
        ({"control": True, "window": "1h"}, "window needs outflow"),
        ({"controll": True}, "unknown key"),
        ({"outflow_usd": "1M"}, "expected a number"),
        ({"outflow_usd": 1, "window": "soon"}, "not a span of time"),
        ({"outflow": 1, "token": "NOSUCH"}, "no listed token"),
        ({"event": "Tranfser"}, "there is Transfer"),
        ({"event": "Paused", "where": "who = 1"}, "the arguments are"),
        ({"event": "Transfer", "where": "value"}, "true or false"),
        ({"kind": "theft"}, "is not a kind"),
        ({"sql": "SELECT 1"}, "hash or tx_hash"),
        ({"sql": "SELECT hash FROM nowhere"}, "sql: "),
        ({"sql": "DELETE FROM transactions"}, "sql: "),
        ({}, "no condition"),
    ],
)
def test_a_wrong_monitor_is_an_error_that_names_its_place(tmp_path, monitor, problem):
    with pytest.raises(ConfigError, match=problem) as raised:
        monitored(tmp_path, monitor).ingest_records([])
    assert "golem.toml" in str(raised.value)
    assert "Our bridge" in str(raised.value)
