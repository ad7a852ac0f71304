"""Monitors on a real node, and on real thefts."""

import pytest

from pipeline.evm.names import Names, short_hex
from pipeline.evm.transaction import unpack
from pipeline.runtime.monitors.findings import Subject
from pipeline.runtime.monitors.lookup import CHANGE, MONEY, Lookup
from pipeline.sources.records import decode_objects
from tests.contracts import calldata
from tests.pipeline.learning.triage.cases import ETHER, ZERO
from tests.pipeline.runtime.monitors.support import THIEF, USER, monitored
from tests.pipeline.sources.node.anvil import started
from tests.pipeline.sources.node.following import running
from tests.pipeline.stream.support import wait_for
from tests.support import read_records

EXECUTE = (
    "execTransaction(address,uint256,bytes,uint8,uint256,uint256,uint256,address,address,bytes)"
)
WAZIRX = "0x27fd43babfbe83a81d14665b1a6fb8030a60c9b4"
ORBIT = "0x1bf68a9d1eaee7826b3593c20a0ca93293cb489a"


def test_a_safe_on_anvil(tmp_path, inbox):
    ops = inbox()
    with started(tmp_path) as anvil:
        safe = anvil.deploy("WalletProxy", anvil.deploy("Wallet"), value=5_000 * ETHER)
        module, usurper = anvil.deploy("Module"), anvil.deploy("Usurper")
        anvil.call("evm_increaseTime", 3600)  # so that its funding is out of the window

        def execute(to, value=0, data="0x", operation=0):
            arguments = to, value, bytes.fromhex(data[2:]), operation, 0, 0, 0, ZERO, ZERO, b""
            assert anvil.invoke(safe, EXECUTE, *arguments)["status"] == "0x1"

        monitor = {"name": "Our Safe", "addresses": [safe], "control": True}
        monitor |= {"outflow": 100, "window": "1h"}
        quick = "[rpc]\npoll_seconds = 0.02\n"
        grimoire = monitored(tmp_path, monitor, url=ops.apprise_url, more=quick)
        with running(grimoire, anvil.url, from_block=1, traces=True):
            execute(USER, 2 * ETHER)
            execute(THIEF, 500 * ETHER)
            wait_for(lambda: ops.taken, "the first message")
            execute(USER, 2 * ETHER)
            for _ in range(8):
                execute(THIEF, 30 * ETHER)
            execute(safe, data=calldata("enableModule(address)", module))
            anvil.invoke(module, "take(address,address,uint256)", safe, THIEF, 3_000 * ETHER)
            execute(usurper, data=calldata("transfer(address,uint256)", THIEF, 0), operation=1)
            wait_for(lambda: "delegatecall" in ops.summaries[-1], "the last message")
    thief, wallet, sender = map(short_hex, (THIEF, safe, anvil.sender))
    assert ops.summaries == [
        f"Our Safe lost 500 ETH to {thief}. 502 ETH has left it in the last hour.",
        f"Our Safe lost 30 ETH to {thief}. 624 ETH has left it in the last hour.",
        f"A transaction from {sender} enabled a module in {wallet} ({short_hex(module)}).",
        f"Our Safe lost 3,000 ETH to {thief}. 3,744 ETH has left it in the last hour.",
        f"A transaction from {sender} had {wallet} delegatecall {short_hex(usurper)}, "
        "which is no known library.",
    ]


def test_wazirx_and_orbit(tmp_path, real_data):
    grimoire = monitored(
        tmp_path,
        {"name": "WazirX", "addresses": [WAZIRX], "control": True, "outflow_usd": 1e6},
        {"name": "Orbit", "addresses": [ORBIT], "outflow_usd": 1e6, "window": "1h"},
    )
    grimoire.ingest(real_data / "traced/exploits.jsonl.gz")
    fired = grimoire.monitors_test()
    assert any(each.monitor == "WazirX" and "delegatecall" in each.summary for each in fired)
    for loss in ("9,500 ETH", "10M USDC"):
        [found] = [each for each in fired if each.monitor == "Orbit" and loss in each.summary]
        assert (found.severity, found.held) == ("critical", False)
    assert {each.hash for each in fired} == {each.hash for each in grimoire.monitors_fired()}


@pytest.mark.parametrize("name", ["labelled/exploits", "traced/exploits"])
def test_the_look_up_misses_no_real_transfer_and_no_change_of_control(real_data, name):
    batch = decode_objects(read_records(real_data / f"{name}.jsonl.gz"), source=name).widened()
    names = Names()
    subjects = [Subject(stored, names) for stored in unpack(batch)]
    for meaning, parties in (
        (MONEY, [set(each.net) for each in subjects]),
        (CHANGE, [{change.contract for change in each.changes} for each in subjects]),
    ):
        assert any(parties)
        hits = Lookup(dict.fromkeys(set().union(*parties), meaning), ()).hits(batch)
        assert [row for row, own in enumerate(parties) if not own <= set(hits.get(row, ()))] == []
