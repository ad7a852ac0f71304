"""The planted theft, among ordinary traffic: in the demo, and on a real node."""

from itertools import pairwise

import pytest

from pipeline import Grimoire
from pipeline.core.config import load_config
from pipeline.core.errors import NotFoundError
from pipeline.evm.names import short_hex
from pipeline.sources.simulated import SimulatedChain
from pipeline.sources.simulated.world import LENDER
from tests.pipeline.sources.node.anvil import started

ETHER = 10**18


def hops(trail):
    return [(s.hop, s.from_address, s.to_address) for s in trail.steps if not s.swap]


def test_the_demo_s_theft_is_followed_both_ways_and_reported(demo_grimoire, golem):
    cast, theft = SimulatedChain(theft=True).theft, demo_grimoire.incidents[0].hash
    thief, (first, second, third) = cast.thief, cast.mules
    onward = demo_grimoire.trail(theft)
    route = [(LENDER, thief), (thief, first), (first, second), (second, third)]
    assert [hop for hop in hops(onward) if thief in hop or hop[0]] == [
        (hop, *pair) for hop, pair in enumerate(route)
    ]
    assert sum(step.swap and step.to_address == thief for step in onward.steps) == 1
    assert (onward.ends[0].address, onward.ends[0].ending) == (third, "rests")
    back = demo_grimoire.trail(third, back=True)
    assert hops(back) == [(hop, *pair) for hop, pair in enumerate(reversed(route), 1)]
    assert (back.ends[0].address, back.ends[0].ending) == (LENDER, "hub")

    folder = demo_grimoire.store.path
    rows = golem("trail", theft, "--back", "--json", data_dir=folder).rows
    assert [(row["hop"], row["from_address"]) for row in rows] == [(1, cast.funder)]
    assert golem("explain", thief, "--json", data_dir=folder).rows[0]["funded_by"] == cast.funder
    assert cast.funder in golem("address", thief, data_dir=folder).stdout
    assert third in golem("trail", theft, data_dir=folder).stdout
    report = golem("report", theft, data_dir=folder).stdout
    assert f"first funded by {short_hex(cast.funder)}" in report
    assert f"({short_hex(LENDER)}) | lost | " in report
    assert f"rests at {short_hex(third)}" in report
    assert third in report


def test_the_story_changes_nothing_else():
    plain, told = (SimulatedChain(transactions_per_block=5, theft=on) for on in (False, True))
    hashes = [
        [
            tx["hash"]
            for r in chain.blocks(25, incidents_at=[8])
            for tx in r["block"]["transactions"]
        ]
        for chain in (plain, told)
    ]
    assert [h for h in hashes[1] if h not in told.theft.hashes.values()] == hashes[0]
    assert len(told.theft.hashes) == 7


@pytest.fixture(scope="module")
def heist(tmp_path_factory):
    """A fresh thief drains a vault, buys tokens with the loot, and passes those on."""
    with started(tmp_path_factory.mktemp("anvil")) as node:
        node.call("anvil_autoImpersonateAccount", True)
        node.funder, *crowd = node.call("eth_accounts")[2:]
        node.thief, *node.mules = ("0x" + digit * 40 for digit in "1234")
        node.vault, helper = node.deploy("Vault", value=500 * ETHER), node.deploy("Helper")
        token = node.deploy("Token", "LOOT", "Loot", 18)
        pool = node.deploy("Pool", token)
        node.invoke(token, "transfer(address,uint256)", pool, 10**28)

        def by(sender, *call, **fields):
            node.transfer(7)
            node.send(to=crowd[0], value=hex(ETHER), **{"from": crowd[1]})
            fields["from"] = sender
            receipt = node.invoke(*call, **fields) if call else node.send(**fields)
            assert receipt["status"] == "0x1"
            return receipt["transactionHash"]

        by(node.funder, to=node.thief, value=hex(ETHER))
        drain = "drain(address,address,uint256,uint256)"
        node.theft = by(node.thief, helper, drain, node.vault, node.thief, ETHER, 400 * ETHER)
        by(node.thief, pool, "buy()", value=hex(400 * ETHER))
        for payer, mule in pairwise([node.thief, *node.mules]):
            node.call("anvil_setBalance", mule, hex(ETHER))
            by(crowd[2], pool, "buy()", value=hex(ETHER))
            node.last = by(payer, token, "transfer(address,uint256)", mule, 800_000 * ETHER)
        node.head = int(node.call("eth_blockNumber"), 16)
        yield node


def following(node, folder, **flags):
    flags = {"rpc.url": node.url, "rpc.traces": True, **flags}
    return Grimoire(folder / "store", config=load_config(flags=flags))


def test_a_theft_on_anvil_is_followed_both_ways_and_reported(heist, tmp_path):
    grimoire = following(heist, tmp_path)
    grimoire.follow(from_block=0, to_block=heist.head)
    parties = [heist.vault, heist.thief, *heist.mules]
    route = list(pairwise(parties))
    onward = grimoire.trail(heist.theft)
    assert hops(onward) == [(hop, *pair) for hop, pair in enumerate(route)]
    assert [step.words for step in onward.steps if step.swap] == ["400 ETH for 800,000 LOOT"]
    back = grimoire.trail(heist.last, back=True, hops=3)
    assert hops(back) == [(hop, *pair) for hop, pair in enumerate(reversed(route))]
    assert grimoire.address(heist.vault).deployed_by == heist.sender
    assert heist.vault in grimoire.address(heist.sender).deployed
    report = grimoire.report(heist.theft).markdown
    assert f"first funded by {short_hex(heist.funder)}, with 1 ETH" in report
    assert f"| {short_hex(heist.vault)} | lost | 400 ETH |" in report
    assert f"800,000 LOOT rests at {short_hex(heist.mules[-1])}" in report


def test_an_unstored_hash_is_scored_as_it_would_be_and_nothing_is_kept(heist, tmp_path):
    grimoire = following(heist, tmp_path)
    assert grimoire.explain(heist.theft).losers[0].address == heist.vault
    assert not grimoire.store.exists
    block = int(heist.call("eth_getTransactionByHash", heist.theft)["blockNumber"], 16)
    grimoire.follow(from_block=0, to_block=block - 1)
    before = grimoire.store.checkpoint(0), grimoire.store.next_seq(0)
    tried = grimoire.explain(heist.theft)
    assert (grimoire.store.checkpoint(0), grimoire.store.next_seq(0)) == before
    grimoire.follow(to_block=block)
    kept = grimoire.explain(heist.theft)
    assert (tried.stored, kept.stored) == (False, True)
    for name in ("score", "kind", "summary", "reasons", "calls", "net"):
        assert getattr(tried, name) == getattr(kept, name)
    with pytest.raises(NotFoundError, match="neither the store nor the node"):
        grimoire.explain("0x" + "9" * 64)
    with pytest.raises(NotFoundError, match="serves chain 31337"):
        grimoire.explain(heist.last, chain_id=1)
