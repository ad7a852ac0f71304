import pytest

from pipeline.evm.dollars import Dollars, prices_of
from pipeline.evm.transaction import Transaction
from pipeline.evm.transfers import Asset

COIN, TOKEN, NFT, JUNK = Asset(None), Asset("0xa"), Asset("0xa", 7), Asset("0xb")
LOGS = [{"address": "0xa", "price": 0.5, "price_limit": 1e4}, {"address": "0xb", "price": None}]
PRICES = prices_of(Transaction({"coin_price": 2e-15}, LOGS))


def test_an_amount_is_valued_up_to_its_limit():
    assert [PRICES.usd(TOKEN, n) for n in (-10, 10_000, 10_001)] == [-5, 5_000, None]
    assert PRICES.usd(COIN, 10**18) == pytest.approx(2_000)
    assert [PRICES.usd(*each) for each in ((COIN, 2**255), (NFT, 1), (JUNK, 1))] == [None] * 3


def test_a_row_stored_without_prices_has_none():
    assert prices_of(Transaction({"coin_price": None}, [])).total({COIN: 1}) == Dollars(None, 1)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({}, "$0"),
        ({COIN: 10**18, TOKEN: -1_000}, "$1,500"),
        ({TOKEN: 6_800, JUNK: 1}, "at least $3,400"),
        ({TOKEN: -6_800, JUNK: -1}, "at least $3,400"),
        ({TOKEN: 6_800, JUNK: -1}, "at most $3,400"),
        ({TOKEN: 6_800, JUNK: -1, NFT: 1}, "$3,400 in priced assets"),
        ({JUNK: 5}, "an unpriced amount"),
    ],
)
def test_a_partial_sum_says_which_way_it_may_be_wrong(changes, words):
    assert str(PRICES.total(changes)) == words
