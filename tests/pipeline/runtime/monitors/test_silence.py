"""Ways in which a monitor could stay silent, or mislead, while it seems to be at work."""

import pytest

from pipeline.core.errors import ConfigError
from pipeline.evm.chains import ZERO_ADDRESS
from pipeline.evm.names import short_hex
from tests.pipeline.learning.triage.cases import USDC, address, transfer
from tests.pipeline.runtime.monitors.support import (
    BRIDGE,
    THIEF,
    USER,
    Chain,
    monitored,
    theft,
    told,
)
from tests.pipeline.runtime.monitors.test_monitors import NEW_OWNER, frame, run

SPELLED = "0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48"
MISTYPED = SPELLED[:-1] + "9"


@pytest.mark.parametrize(
    ("monitor", "problem"),
    [
        ({"control": True, "addresses": [f"1:{MISTYPED}"]}, "addresses: .* fails its checksum"),
        ({"outflow": 1, "token": MISTYPED}, "token: .* fails its checksum"),
        ({"event": "Transfer", "where": f"\"to\" = '{MISTYPED}'"}, "where: .* fails its checksum"),
        ({"event": "Transfer", "where": f"\"to\" = '{USDC[:-1]}'"}, "has 39 hex digits"),
        ({"sql": f"SELECT tx_hash FROM logs WHERE address = '{USDC}0'"}, "has 41 hex digits"),
        ({"outflow": 1, "token": f"10:{USDC}", "addresses": [f"1:{BRIDGE}"]}, "token of chain 1,"),
    ],
)
def test_a_slip_that_could_never_match_is_an_error(tmp_path, monitor, problem):
    with pytest.raises(ConfigError, match=problem):
        monitored(tmp_path, monitor).monitors()


def test_a_right_checksum_is_taken(tmp_path):
    assert len(run(tmp_path, {"event": "Transfer", "addresses": [SPELLED]}, [theft(1)])) == 1


def test_control_tells_of_a_self_destruct(tmp_path):
    chain, grimoire = Chain(), monitored(tmp_path, {"control": True})
    own, other = (frame(a, b, type="SELFDESTRUCT") for a, b in ((BRIDGE, USER), (THIEF, BRIDGE)))
    traces = [
        frame(USER, BRIDGE, own),
        frame(USER, THIEF, other),
        frame(USER, USDC, frame(USDC, BRIDGE, own, error="execution reverted")),
    ]
    record = chain.block({"to": BRIDGE}, {"to": THIEF}, {})
    grimoire.ingest_records([record | {"traces": traces}])
    assert told(grimoire) == [
        f"A transaction from {short_hex(USER)} had {short_hex(BRIDGE)} self-destruct."
    ]


def test_a_flood_hides_no_huge_event_that_has_no_price(tmp_path):
    token = address("unpriced")
    small, huge = (transfer(token, ZERO_ADDRESS, THIEF, amount) for amount in (5, 10**30))
    monitor = {"addresses": [token], "event": "Transfer"}
    said = run(tmp_path, monitor, [{"logs": [small]}] * 9 + [{"logs": [small, huge]}])
    assert len(said) == 5 + 2
    assert any(each.endswith(f"value = {10**30}). It has 2 such matches.") for each in said)
    fired = monitored(tmp_path, monitor).monitors_fired()
    assert {each.addresses for each in fired} == {(token, THIEF, USER)}


def test_a_message_names_the_sender_once(tmp_path):
    [said] = run(tmp_path, {"control": True, "event": "OwnershipTransferred"}, [NEW_OWNER])
    assert said.count("A transaction from") == 1
    assert ". It made " in said


def test_since_leaves_out_a_backfill(tmp_path):
    chain = Chain()
    old, new = chain.block(theft(1)), chain.block(theft(2), after=3000)
    query = {"name": "Query", "sql": "SELECT hash FROM transactions"}
    for record in (new, old):
        monitored(tmp_path).ingest_records([record])
    grimoire = monitored(tmp_path, {"outflow_usd": 1}, query)
    assert [each.block_number for each in grimoire.monitors_test(since="10m")] == [2, 2]


def test_a_replay_names_the_silent_monitors(tmp_path, golem):
    elsewhere = {"name": "Base", "control": True, "addresses": [f"8543:{BRIDGE}"]}
    monitored(tmp_path, {"outflow_usd": 1}, elsewhere).ingest_records([Chain().block(theft(5))])
    said = golem("monitors", "test", "--config", tmp_path / "golem.toml").stderr
    assert "Our bridge would have sent 1 message.\n" in said
    assert "Base would have sent 0 messages. The store holds nothing of chain 8543." in said


def test_a_run_with_no_destination_says_that_monitors_fired(tmp_path, caplog):
    monitored(tmp_path, {"outflow_usd": 1}).ingest_records([Chain().block(theft(5), theft(6))])
    assert "monitors raised 2 alerts;" in caplog.text


def test_a_floods_largest_is_the_largest_match(tmp_path):
    token = address("unpriced")
    events = [{"logs": [transfer(token, BRIDGE, THIEF, n)]} for n in (*[100] * 5, 3, 90, 4)]
    events[-1]["logs"] += theft(500)["logs"]
    events[0]["logs"] += theft(500)["logs"]
    said = run(tmp_path, {"addresses": [token], "event": "Transfer"}, events)
    [summary] = (each for each in said if "The largest: " in each)
    assert summary.endswith("value = 90).")
