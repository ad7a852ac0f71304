import csv
import gzip
import random
import statistics

import numpy as np
import pytest

from pipeline.core.config import GolemConfig
from pipeline.evm.chains import Chains
from pipeline.evm.dollars import prices_of
from pipeline.evm.events import events
from pipeline.evm.facts.columns import Facts
from pipeline.evm.names.lists import shipped_pegs
from pipeline.evm.transaction import unpack
from pipeline.evm.transfers import transfers_of
from pipeline.learning.prices.prices import Prices, Quotes
from pipeline.sources.records import decode_objects
from pipeline.sources.simulated.calls import Call
from tests.pipeline.learning.prices.market import (
    DAY,
    DOLLAR,
    ETHER,
    POOL,
    START_TIME,
    TOKEN,
    USDC,
    V2,
    WETH,
    block,
    deposit,
    ether_at,
    paid,
    pay,
    someone,
    steady,
    swap,
)

WBTC = "0x2260fac5e5542a773aa44fbcfedf7c193bc2c599"
TBTC = "0x18084fba666a33d37592fa2633fd49a74dd93a88"
STETH = "0xae7ab96520de3a18e5e111b5eaab095312d7fe84"
WSTETH = "0x7f39c581f595b53c5cb19bd0b3f8da6c935e2ca0"


def priced(records, model=None):
    facts = Facts.of(decode_objects(records, source="test"))
    assert len(facts) == len(records)
    quotes = Quotes.of(facts)
    model = model or Prices(GolemConfig(), 1)
    model.fill(quotes, np.arange(len(facts)), np.ones(len(facts), np.bool_))
    return quotes.priced()


def worth(history, offset, token, amount):
    usd = priced([*history, *block(offset, pay(token, amount))]).move_usd[-1]
    return None if np.isnan(usd) else pytest.approx(usd, rel=1e-5)


def test_dollars_price_the_coin_and_the_coin_prices_a_token():
    history = steady(0, 2_000) + block(5, swap(WETH, ETHER, TOKEN, 1_000))
    assert worth([], 0, USDC, 5 * DOLLAR) == 5
    assert worth([], 0, None, ETHER) is None
    assert worth(history, 6, None, 3 * ETHER) == 6_000
    assert worth(history, 6, TOKEN, 50) == 100


def test_a_block_is_not_priced_by_its_own_trades_however_many():
    rush = block(5, *(ether_at(2_100) for _ in range(30)), pay(None, ETHER))
    assert np.isnan(priced(rush).coin_price).all()
    assert priced(steady(0, 2_000) + rush).coin_price[5:] * ETHER == pytest.approx([2_000] * 31)


def test_a_price_follows_the_market_and_expires():
    history = steady(0, 2_000, 20) + steady(20, 900, 4)
    assert worth(history, 29 * DAY, None, ETHER) == 900
    assert worth(history, 31 * DAY, None, ETHER) is None


def test_after_a_hole_the_newest_trade_counts_for_most():
    assert worth(steady(0, 2_000) + steady(9 * DAY, 2_300, 1), 10 * DAY, None, ETHER) == 2_300


@pytest.mark.parametrize("event", events("swap"), ids=lambda event: event.signature)
def test_every_design_of_swap_teaches(event):
    call = Call(someone(), POOL, 100_000)
    # A second token in and out leaves only the event's amounts to go by.
    legs = [(WETH, ETHER, USDC, 2_000 * DOLLAR), *[(TOKEN, 7, WBTC, 9)] * bool(event.places)]
    for sold, amount_in, bought, amount_out in legs:
        call.transfer(sold, call.sender, POOL, amount_in)
        call.transfer(bought, POOL, call.sender, amount_out)
    sign = -1 if event.form == "uniswap_v4" else 1
    told = {"amount0": sign * ETHER, "amount1": -sign * 2_000 * DOLLAR}
    told |= {"amountIn": ETHER, "amount0In": ETHER}
    told |= {"amountOut": 2_000 * DOLLAR, "amount1Out": 2_000 * DOLLAR}
    words = [0] * event.word_count
    for name in told.keys() & event.places.keys():
        words[event.places[name].at] = told[name] % 2**256
    call.emit(POOL, event.topic, (0,) * (event.topic_count - 1), *words)
    assert worth(block(0, call), 1, None, ETHER) == 2_000


def forged():
    call = Call(someone(), POOL, 100_000)
    call.transfer(WETH, call.sender, someone(), ETHER)
    call.transfer(USDC, someone(), call.sender, 9_000 * DOLLAR)
    return call.emit(POOL, V2, (0, 0), ETHER, 0, 0, 9_000 * DOLLAR)


def there_and_back():
    return swap(USDC, 9_000 * DOLLAR, WETH, ETHER, call=ether_at(9_000))


def on_a_loan():
    return ether_at(9_000).emit(someone(), events("flash_loan")[0].topic, ())


@pytest.mark.parametrize("made", [forged, there_and_back, on_a_loan, lambda: ether_at(5)])
def test_these_teach_nothing(made):
    assert worth([row for n in range(5) for row in block(n, made())], 5, None, ETHER) is None


def test_wash_trades_do_not_move_a_price_that_others_make():
    washer, honest = someone(), steady(0, 2_000)
    alone = [row for n in range(5, 40) for row in block(n, ether_at(10**6, washer, 100))]
    crowd = block(5, *(ether_at(10**6) for _ in range(50)))
    assert worth(honest + alone, 40, None, ETHER) == 2_000
    assert worth(honest + crowd, 6, None, ETHER) == 2_000
    assert worth(honest + crowd[:1], 5 * DAY, None, ETHER) == 2_000


def test_a_wash_trade_cannot_make_a_fortune():
    washer = someone()
    washes = [block(n, swap(USDC, 10**8 * DOLLAR, TOKEN, 10**8, washer))[0] for n in range(30)]
    assert worth(washes, 30, TOKEN, 10**5) == 10**5
    assert worth(washes, 30, TOKEN, 10**6) is None


def test_a_vast_theft_of_what_trades_widely_is_priced():
    assert worth(steady(0, 2_000, 1), 1, WETH, 300_000 * ETHER) == 600e6
    bitcoin = block(0, swap(USDC, 600 * DOLLAR, WBTC, 10**6))
    assert worth(bitcoin, 1, WBTC, 10_000 * 10**8) == 600e6
    busy = [block(n, swap(USDC, 5_000 * DOLLAR, TOKEN, 5_000))[0] for n in range(300)]
    assert worth(busy, 300, TOKEN, 600 * 10**6) == 600e6
    assert worth(busy, 300, TOKEN, 10**10) is None


def test_tokens_that_never_trade_are_priced_by_their_peg_or_their_deposits():
    history = steady(0, 2_000) + block(5, swap(USDC, 600 * DOLLAR, WBTC, 10**6))
    assert worth(history, 6, TBTC, ETHER) == 60_000
    assert worth(history, 6, STETH, ETHER) == 2_000
    assert worth(history, 6, WSTETH, ETHER) == 2_000
    history += block(
        6, deposit(STETH, 6 * ETHER, WSTETH, 5 * ETHER), deposit(USDC, 10**9, TOKEN, 50)
    )
    assert worth(history, 7, WSTETH, ETHER) == 2_400
    assert worth(history, 7, TOKEN, 100) == 2_000


@pytest.mark.parametrize("order", [list, reversed])
@pytest.mark.parametrize("gap", [100, 400 * DAY])
def test_a_backfill_and_the_head_keep_their_own_prices(gap, order):
    history = steady(gap, 3_000, 20)
    assert worth(history, 0, None, ETHER) is None
    history += order(steady(0, 2_500, 50))
    assert worth(history, gap + 20, None, ETHER) == 3_000
    if order is list:
        assert worth(history, 50, None, ETHER) == 2_500


@pytest.mark.parametrize("offset", [5, 10**9])
def test_a_row_from_the_future_freezes_nothing(offset):
    history = steady(0, 2_000) + block(offset, ether_at(2_900), time=4_102_444_800)
    assert worth(history, 6, None, ETHER) == 2_000
    assert worth(history + steady(6, 2_200), 11, None, ETHER) == 2_200


def test_prices_do_not_depend_on_batches_or_restarts():
    rng = random.Random(1)
    tokens = [someone() for _ in range(5)]
    records = []
    for offset in rng.sample(range(60), 60):
        trades = [
            swap(WETH, ETHER, token, rng.randint(900, 1_500)) for token in rng.sample(tokens, 3)
        ]
        records += block(offset, ether_at(rng.randint(1_900, 2_100)), *trades, ether_at(2_000))
    whole, state, parts = priced(records), Prices(GolemConfig(), 1).snapshot(), []
    for start in range(0, len(records), 7):
        model = Prices(GolemConfig(), 1)
        model.restore(state)
        parts.append(priced(records[start : start + 7], model))
        state = model.snapshot()
    assert np.isfinite(whole.move_price).mean() > 0.5
    for name in ("coin_price", "move_price", "move_limit"):
        joined = np.concatenate([getattr(part, name) for part in parts])
        np.testing.assert_array_equal(joined, getattr(whole, name))


@pytest.mark.parametrize("compact", [False, True])
def test_a_row_completed_by_a_trace_keeps_its_prices(grimoire, compact):
    payments = block(6, pay(None, ETHER), pay(TOKEN, 50))
    history = steady(0, 2_000) + block(5, swap(WETH, ETHER, TOKEN, 1_000)) + payments
    later = [block(n, ether_at(4_000), swap(WETH, ETHER, TOKEN, 9)) for n in range(7, 40)]
    assert paid(grimoire, history + [row for rows in later for row in rows]) == [2_000, 100]
    if compact:
        grimoire.compact()
    coin, token = (row["transaction"] for row in payments)
    frames = [
        {"type": "CALL", **{k: tx[k] for k in ("from", "to", "value")}} for tx in (coin, token)
    ]
    again = [
        {"chain_id": 1, "transactionHash": coin["hash"], "trace": frames[0]},
        payments[1] | {"trace": frames[1]},
    ]
    assert paid(grimoire, again) == [2_000, 100]
    assert grimoire.sql("SELECT count(*) AS n FROM transactions WHERE traced") == [{"n": 2}]


def test_the_views_give_dollars(grimoire):
    grimoire.ingest_records(steady(0, 2_000) + block(5, swap(WETH, 2 * ETHER, TOKEN, 1_000)))
    trades = grimoire.sql("SELECT round(amount_usd) AS usd FROM dex_trades ORDER BY block_number")
    assert [row["usd"] for row in trades] == [2_000] * 5 + [4_000]
    query = "SELECT epoch(minute) - ? AS t, symbol, round(price) AS p FROM prices ORDER BY ALL"
    assert [tuple(row.values()) for row in grimoire.sql(query, [START_TIME])] == [
        (0, "ETH", 2_000),
        (0, "USDC", 1),
        (0, "WETH", 2_000),
    ]


def test_every_shipped_chain_but_the_test_networks_has_a_dollar():
    lacking = [c.name for c in Chains() if "USD" not in {peg for *_, peg in shipped_pegs(c.id)}]
    assert lacking == ["Tempo Moderato", "Sepolia"]


def test_sql_and_the_exact_and_fast_forms_give_the_same_dollars(real_grimoire):
    query = "SELECT tx_hash, sum(value_usd) AS usd, count(value_usd) AS n FROM transfers"
    told = real_grimoire.sql(query + " GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT 300")
    batch, chains = real_grimoire.store.find([row["tx_hash"] for row in told]), Chains()
    facts, by_hash = Facts.of(batch), {row["tx_hash"]: row for row in told}
    fast = np.split(facts.move_usd, facts.move_offsets[1:-1])
    assert sum(row["n"] for row in told) > 2_000
    for stored, moves in zip(unpack(batch), fast, strict=True):
        chain, prices = chains[stored.row["chain_id"]], prices_of(stored)
        exact = [prices.usd(t.asset(chain), t.amount) for t in transfers_of(stored, chain)]
        np.testing.assert_allclose(moves, np.array(exact, float))
        known, row = [usd for usd in exact if usd is not None], by_hash[stored.row["hash"]]
        assert (row["n"], row["usd"] or 0) == (len(known), pytest.approx(sum(known)))


def test_ether_is_priced_within_three_percent_of_the_daily_close(real_data, real_stream):
    with gzip.open(real_data / "reference/prices-daily.csv.gz", "rt") as lines:
        rows = [row for row in csv.DictReader(lines) if row["symbol"] == "ETH"]
    closes = {row["date"]: float(row["close_usd"]) for row in rows if row["date"] >= "2021"}
    learned = real_stream.sql(
        "SELECT minute::DATE::TEXT AS day, price FROM prices WHERE symbol = 'ETH'"
    )
    errors = [abs(row["price"] / closes[row["day"]] - 1) for row in learned if row["day"] in closes]
    assert len(errors) > 250
    assert statistics.median(errors) < 0.03
    query = """SELECT avg((value_usd IS NOT NULL)::INT) AS priced FROM transfers
        WHERE standard = 'native' AND year(block_time) >= 2021"""
    assert real_stream.sql(query)[0]["priced"] > 0.95
