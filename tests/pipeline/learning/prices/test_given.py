import json

import pytest

from pipeline import Grimoire
from pipeline.core.config import GolemConfig
from pipeline.core.config.prices import PricesConfig
from pipeline.core.errors import InputError
from pipeline.learning.prices.price_file import read_prices
from pipeline.sources.records import decode_objects, encode_records
from tests.pipeline.learning.prices.market import (
    DAY,
    ETHER,
    START_TIME,
    TOKEN,
    WETH,
    block,
    paid,
    pay,
    someone,
    steady,
    swap,
)


def with_file(tmp_path, text):
    (tmp_path / "prices.csv").write_text(text)
    return GolemConfig(prices=PricesConfig(files=(str(tmp_path / "prices.csv"),)))


def price(usd, time=None, **token):
    return {"chain_id": 1, **({"timestamp": time} if time else {}), "price": {"usd": usd, **token}}


def test_a_file_beats_what_is_learned_and_prices_what_trades_against_it(tmp_path):
    text = f"date,symbol,address,decimals,price\n2024-06-02,ETH,,,3000\n,,{TOKEN},2,7\n"
    grimoire, other = Grimoire(tmp_path / "store", config=with_file(tmp_path, text)), someone()
    records = steady(0, 2_000) + block(5, pay(None, ETHER), swap(TOKEN, 1_000, other, 10))
    records += block(DAY, pay(WETH, ETHER), pay(TOKEN, 10**10), pay(other, 20))
    records += block(31 * DAY, pay(None, ETHER), pay(TOKEN, 100))
    assert paid(grimoire, records) == [2_000, 3_000, 7e8, 140, None, 7]


def test_a_dollar_token_of_ones_own_prices_the_coin(tmp_path):
    config = GolemConfig(prices=PricesConfig(dollar_tokens={f"1:{TOKEN}": 2, f"10:{WETH}": 18}))
    records = block(0, swap(WETH, ETHER, TOKEN, 150_000)) + block(1, pay(None, ETHER))
    assert paid(Grimoire(tmp_path / "store", config=config), records) == [1_500]


@pytest.mark.parametrize("step", [1, 100])
def test_a_record_holds_from_its_place_on_and_outlives_a_restart(grimoire, step):
    records = [*steady(0, 2_000), *block(5, pay(None, ETHER), pay(TOKEN, 100))]
    records += [price(2_500, START_TIME), price("3", address=TOKEN, decimals=1)]
    records += [*block(6, pay(None, ETHER), pay(TOKEN, 100)), price(4, address=TOKEN, decimals=1)]
    records += block(7, pay(TOKEN, 100))
    for start in range(0, len(records), step):
        grimoire.ingest_records(records[start : start + step])
    assert paid(grimoire) == [2_000, None, 2_500, 30, 40]


def test_a_record_is_written_as_it_was_read():
    records = [price(2.5, START_TIME, address=TOKEN, decimals=0), price(2_000.0)]
    records.append({"chain_id": 1, "signals": {"price": "high"}})
    assert [*map(json.loads, encode_records(decode_objects(records, source="x")))] == records


@pytest.mark.parametrize("bad", [price(0), price("nan"), price("x"), price(1, address=TOKEN)])
def test_a_bad_record_is_rejected_with_its_cause(bad):
    assert "the price is malformed" in decode_objects([bad], source="x").records["cause"][0].as_py()


@pytest.mark.parametrize(
    "rows",
    [
        "2024-06-13;1234.5\n2024-06-01;2500",
        "13.06.2024;1.234,50\n01.06.2024;2.500",
        "6/13/2024;$1,234.50\n6/1/2024;$2,500",
        "13 Jun 2024;1 234,5 USD\n2024-06-01T02:00:00+02:00;2.5E+03",
        "1718236800;1234.5\n1717200000000;2500",
    ],
)
def test_a_file_is_read_as_people_save_it(tmp_path, rows):
    text = "Day;Price (USD);Ticker;Chain\n" + "".join(f"{r};eth;1\n" for r in rows.splitlines())
    read = [(each.time, each.unit * ETHER) for each in read_prices(with_file(tmp_path, text))]
    assert read == [(1_718_236_800, pytest.approx(1234.5)), (START_TIME, pytest.approx(2500))]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("ETH;1.234;", "thousands or a fraction"),
        ("ETH;-3;", "above 0"),
        ("ETH;1.2.3;", "above 0"),
        ("ETH;3;01/02/2024", "several readings"),
        ("ETH;3;June", "no date"),
        ("NOPE;3;", "on no token list"),
    ],
)
def test_a_doubtful_file_stops_the_ingest_and_names_the_line(tmp_path, row, cause):
    grimoire = Grimoire(tmp_path / "store", config=with_file(tmp_path, f"symbol;price;date\n{row}"))
    with pytest.raises(InputError, match=f"line 2: .*{cause}"):
        grimoire.ingest_records(steady(0, 2_000))
