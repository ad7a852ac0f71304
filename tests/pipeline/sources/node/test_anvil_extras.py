"""Traces and tokens from a real node."""

import pytest

from tests.pipeline.sources.node.anvil import started
from tests.pipeline.sources.node.following import follower

ETHER = 10**18
THIEF = "0x" + "7e" * 20


@pytest.fixture
def anvil(tmp_path):
    with started(tmp_path) as node:
        yield node


def follow(golem, anvil, *flags):
    head = int(anvil.call("eth_blockNumber"), 16)
    result = golem("follow", "--rpc", anvil.url, "--to", head, "--json", *flags)
    assert result.exit_code == 0, result.stderr
    return result


def test_a_drain_through_a_helper_and_a_new_token(tmp_path, anvil, golem):
    vault, helper = anvil.deploy("Vault", value=3_500 * ETHER), anvil.deploy("Helper")
    token = anvil.deploy("Token", "NEW", "New Token", 6)
    drain = "drain(address,address,uint256,uint256)"
    theft = anvil.invoke(helper, drain, vault, THIEF, 77 * ETHER, 3_000 * ETHER)["transactionHash"]
    payment = anvil.invoke(token, "transfer(address,uint256)", THIEF, 12_500_000)["transactionHash"]
    assert int(anvil.call("eth_getBalance", THIEF, "latest"), 16) == 3_000 * ETHER

    result = follow(golem, anvil, "--traces")
    assert "serves call traces by debug_traceBlockByHash." in result.stderr
    assert result.rows[0]["untraced_blocks"] == 0

    query = (
        "SELECT from_address, to_address, value::VARCHAR, amount, symbol FROM transfers "
        "WHERE tx_hash = ?"
    )
    store = follower(tmp_path).store
    assert sorted(store.sql(query, [theft]).rows) == sorted(
        (a, b, str(3_000 * ETHER), 3_000, "ETH") for a, b in [(vault, helper), (helper, THIEF)]
    )
    assert store.sql(query, [payment]).rows == [(anvil.sender, THIEF, "12500000", 12.5, "NEW")]

    told = golem("explain", theft).stdout
    assert "+3,000 ETH" in told
    assert "-3,000 ETH" in told
    assert "3,077" not in told
    assert "12.5 NEW" in golem("explain", payment).stdout


def test_tokens_of_every_sort_are_asked(tmp_path, anvil, golem):
    expected = {
        anvil.deploy("EarlyToken"): ("OLD", 0, None),
        anvil.deploy("RudeToken"): (None, None, None),
        anvil.deploy("Token", "BIG", "x" * 2_000, 2**200): ("BIG", None, "x" * 128),
        anvil.token: (None, None, None),
        (fake := anvil.deploy("Token", "\u0415TH", "Ether", 18)): ("\u0415TH", 18, "Ether"),
    }
    anvil.transfer(1)
    payment = anvil.invoke(fake, "transfer(address,uint256)", THIEF, ETHER)["transactionHash"]
    assert "--traces fetches them" in follow(golem, anvil).stderr
    store = follower(tmp_path).store
    assert {a: (t.symbol, t.decimals, t.name) for a, t in store.tokens(31337).items()} == expected
    assert store.sql("SELECT count(*) FROM calls").rows == [(0,)]
    assert "1 \u0415TH (impostor)" in golem("explain", payment).stdout
