"""Large real exploits are told as a responder would tell them."""

import pytest

from tests.support import read_records


@pytest.fixture
def told(real_stream):
    def explain(prefix):
        (row,) = real_stream.sql("SELECT hash FROM transactions WHERE hash ^@ ?", [prefix])
        found = real_stream.explain(row["hash"], recall=False)
        assert found.kind == "unexplained_gain"
        return found

    return explain


def test_beanstalk_was_drained_and_its_pools_only_redeemed_shares(told):
    found = told("0xcd314668")
    assert found.summary.startswith("0xc1e0…24c5 lost at least $7")
    assert found.winners[0].address == found.from_address
    assert found.winners[0].usd == pytest.approx(75e6, rel=0.1)


def test_with_no_price_for_ether_beanstalks_sender_still_leads(grimoire, real_data):
    exploits = read_records(real_data / "traced/exploits.jsonl.gz")
    (record,) = (r for r in exploits if r["transaction"]["hash"].startswith("0xcd314668"))
    grimoire.ingest_records([record])
    summary = grimoire.explain(record["transaction"]["hash"], recall=False).summary
    assert "0x1c5d…0fb4, the sender, gained 24,830 ETH" in summary


def test_curves_pool_lost_and_not_the_attackers_own_contract(told):
    found = told("0xa84aa065")
    assert found.summary.startswith("0x9848…85c5 lost $11.")
    assert [loser.usd for loser in found.losers] == [pytest.approx(11.4e6, rel=0.05)]


def test_the_pool_that_overpaid_lost_and_not_the_market_that_sold_the_tokens(told):
    found = told("0xcd99fadd")
    assert found.summary.startswith("0x8301…c511 lost $5.")
    assert len(found.losers) == 1


def test_an_amount_too_large_to_price_leads_a_small_one_of_the_same_token(told):
    found = told("0x51988f56")
    assert found.losers[0].address.startswith("0xbc452fdc")
    assert found.winners[0].address == found.from_address


def test_inverse_lost_dola_that_was_swapped_and_the_loan_was_of_bitcoin(told):
    found = told("0x95823626")
    assert found.summary.startswith("0x7fcb…a670 lost $")
    assert found.losers[0].usd == pytest.approx(10.1e6, rel=0.05)
    assert "a flash loan of 27,000 WBTC" in found.summary
    assert "Curve" not in found.summary


def test_dozens_of_wallets_lost_to_lifis_attacker(told):
    found = told("0x4b4143cb")
    assert len(found.losers) > 24
    assert found.summary.startswith(f"{len(found.losers)} addresses lost at least $")
    assert found.winners[0].usd == pytest.approx(597_000, rel=0.05)


def test_several_of_kyberswaps_pools_lost(told):
    found = told("0x485e08dc")
    assert found.summary.startswith("5 addresses lost $")
    # Of about $64,000, some is in tokens that never trade in the data.
    assert "gained at least $" in found.summary
    assert 30_000 < sum(winner.usd or 0 for winner in found.winners) < 64_000


def test_balancers_pool_lost_its_four_tokens(told):
    lost, _, _ = told("0x013be977").summary.partition("the sender")
    assert lost.startswith("0x0e51…3682 lost ")
    assert all(symbol in lost for symbol in ("ETH", "WBTC", "LINK", "SNX"))


def test_wazirxs_safe_is_said_to_have_run_foreign_code(real_data, real_stream):
    records = read_records(real_data / "traced/exploits.jsonl.gz")
    hashes = [r["transaction"]["hash"] for r in records if r["incident"].startswith("WazirX")]
    summaries = [real_stream.explain(one, recall=False).summary for one in hashes]
    assert any("which is no known library" in summary for summary in summaries)
