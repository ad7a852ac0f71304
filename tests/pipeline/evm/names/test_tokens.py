"""What tokens say of themselves, against the lists."""

import pytest

from pipeline.evm.names import Names, Token, TokenRow
from storage.types.values import Token as Told

USDT = "0xdac17f958d2ee523a2206206994597c13d831ec7"
NEW = "0x" + "12" * 20


class Holding:
    def __init__(self, *told):
        self.told = {token.address: token for token in told}

    def address_names(self):
        return {}

    def tokens(self, chain_id, addresses=None):
        return {a: t for a, t in self.told.items() if addresses is None or a in addresses}


def names_with(*fields):
    return Names(store=Holding(Told(NEW, *fields)))


def test_a_stored_token_is_named_but_is_not_listed():
    names = names_with("ABC", 6, "Alphabet")
    assert names.amount(1, NEW, 1_500_000) == "1.5 ABC"
    assert names.address(1, NEW) == "token ABC"
    assert TokenRow(1, NEW, "ABC", 6, "Alphabet") in names.token_rows(1)
    assert names.contracts(1) == Names().contracts(1)


@pytest.mark.parametrize(("one_answer", "later"), [(True, None), (False, Token("ABC", 6))])
def test_only_the_names_of_one_answer_ask_the_store_once(one_answer, later):
    names = Names(store=(store := Holding()), one_answer=one_answer)
    assert names.token(1, NEW) is None
    store.told[NEW] = Told(NEW, "ABC", 6, "Alphabet")
    assert names.token(1, NEW) == later


def test_the_lists_win():
    names = Names(store=Holding(Told(USDT, "FAKE", 18, "Tether USD")))
    assert names.token(1, USDT) == Token("USDT", 6)
    assert TokenRow(1, USDT, "USDT", 6, "Tether USD") in names.token_rows(1)


@pytest.mark.parametrize(
    "symbol",
    [
        *("USDT", "usdt", "ETH", "DAl", "L1NK", "U S D C", "USD\u20ae", "\uff35SDC", "U\u0405DT"),
        *("\u0415\u03a4\u041d", "US\u200bDT", "USDT\u3164", "\xdaSDT", "\ua4f4\ua4e2\ua4d3\ua4d4"),
        *("\u1d1c\ua731\u1d05\u1d1b", "USDT" + "\u200d" * 99, "L\xcdNK", "\U0001d414SDT"),
    ],
    ids=ascii,
)
def test_an_impostor_is_marked(symbol):
    names = names_with(symbol, 6)
    (row,) = (row for row in names.token_rows(1) if row.impostor)
    for text in (row.symbol, names.amount(1, NEW, 1), names.address(1, NEW)):
        assert text.endswith(" (impostor)")
        assert text.isprintable()


@pytest.mark.parametrize(
    ("chain_id", "symbol"),
    [(777, "USDT"), (1, "BNB"), (1, "USDT0"), (1, "ETH+"), (1, "\u4e2d\u6587\u5e01")],
)
def test_a_symbol_that_is_free_on_its_chain_is_no_impostor(chain_id, symbol):
    assert names_with(symbol, 6).token(chain_id, NEW) == Token(symbol, 6)


@pytest.mark.parametrize("decimals", [None, 78, 255])
def test_without_sound_decimals_amounts_stay_raw(decimals):
    assert names_with("ART", decimals).amount(1, NEW, 5) == "5 units of ART"


def test_hostile_text_is_cut_and_spelled_out():
    symbol = names_with("\x1b[2J\n" + "A" * 999, 0).token(1, NEW).symbol
    assert symbol == "\\x1b[2J\\n" + "A" * 18 + "…"


def test_the_contract_of_a_chains_own_coin_is_no_impostor():
    coin = "0x" + "0" * 36 + "800a"
    assert Names(store=Holding(Told(coin, "ETH", 18))).token(324, coin) == Token("ETH", 18)
