"""The user's files of prices."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from dateutil import parser

from pipeline.core.config import GolemConfig
from pipeline.core.sheets import Row, read_table
from pipeline.evm.chains import ZERO_ADDRESS
from pipeline.evm.names import Names

_COLUMNS = {
    "chain_id": ("chain", "network_id"),
    "address": ("token_address", "contract_address", "contract"),
    "symbol": ("token_symbol", "ticker"),
    "decimals": ("token_decimals",),
    "price": ("usd", "price_usd", "usd_price", "close_usd", "close"),
    "time": ("timestamp", "minute", "hour", "day", "date", "datetime", "block_time"),
}
_COIN = ("native", ZERO_ADDRESS, "0x" + "e" * 40)
_EITHER_MARK = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
# dateutil fills in what a text leaves out, so a field that follows the default was not there.
_DEFAULTS = (datetime(2000, 1, 1, tzinfo=UTC), datetime(2004, 3, 15, tzinfo=UTC))


class GivenPrice(NamedTuple):
    chain_id: int | None  # None is every chain
    address: str | None  # None is the coin
    time: int | None  # None is always
    unit: float  # dollars for a raw unit


def read_prices(config: GolemConfig) -> list[GivenPrice]:
    """Read the files of `prices.files`. Of two prices for one asset and time, the later counts."""
    if not config.prices.files:
        return []
    names, found = Names(config), []
    listed = _listed(names)
    for path in config.prices.files:
        rows = read_table(Path(path), _COLUMNS, ("price",))
        for row, price, time in zip(rows, _prices(rows), _times(rows), strict=True):
            assets = _assets(row, listed, names)
            found += [GivenPrice(chain, at, time, price / 10**d) for chain, at, d in assets]
    return found


_Asset = tuple[int | None, str | None, int]  # chain, address and decimals


def _listed(names: Names) -> dict[str, list[_Asset]]:
    """Every coin and listed token, by its address and by its symbol."""
    listed: dict[str, list[_Asset]] = {}
    for chain in map(names.chain, sorted(names.chain_ids())):
        listed.setdefault(chain.native.lower(), []).append((chain.id, None, chain.decimals))
        for address in names.contracts(chain.id):
            if token := names.token(chain.id, address):
                for key in (address, token.symbol.lower()):
                    listed.setdefault(key, []).append((chain.id, address, token.decimals))
    return listed


def _assets(row: Row, listed: dict[str, list[_Asset]], names: Names) -> list[_Asset]:
    chain_id, cell = row.chain_id(), row.cells.get("address", "").lower().lstrip("'")
    if cell in _COIN:
        if chain_id is None:
            raise row.error("the price of a native coin needs its chain_id")
        return [(chain_id, None, names.chain(chain_id).decimals)]
    if not cell and not row.cells.get("symbol"):
        raise row.error("a price needs an address or a symbol")
    key = row.hex("address", 40) if cell else row.cells["symbol"].lower()
    if cell and row.cells.get("decimals"):
        return [(chain_id, key, row.whole_number("decimals", 77))]
    if found := [asset for asset in listed.get(key, ()) if chain_id in (None, asset[0])]:
        return found
    raise row.error(f"{key!r:.80} is on no token list, so give its address and its decimals")


def _prices(rows: list[Row]) -> Iterator[float]:
    """Read the column with the decimal mark that its unambiguous cells show."""
    cells = [re.sub(r"(?i)^'|us\$|\$|usd|[\s'’]", "", row.text("price")) for row in rows]
    marks = {_decimal_mark(cell) for cell in cells} - {""}
    for row, cell in zip(rows, cells, strict=True):
        if _EITHER_MARK.fullmatch(cell) and len(marks) != 1:
            raise row.error(f"the price {cell} could be thousands or a fraction; add a decimal")
        mark = min(marks) if _EITHER_MARK.fullmatch(cell) else _decimal_mark(cell)
        whole, _, fraction = cell.partition(mark) if mark else (cell, "", "")
        price = 0.0
        if re.fullmatch(r"\d{1,3}([.,]\d{2,3})*[.,]\d{3}|[^.,]*", whole):
            with suppress(ValueError):
                price = float(re.sub("[.,]", "", whole) + (mark and "." + fraction))
        if not 0 < price < 1e15:
            raise row.error(f"the price must be dollars above 0, not {row.text('price')!r:.80}")
        yield price


def _decimal_mark(number: str) -> str:
    marks = re.findall("[.,]", number)
    if not marks or _EITHER_MARK.fullmatch(number):
        return ""
    return str(marks[-1]) if marks.count(marks[-1]) == 1 else ",."[marks[-1] == ","]


def _times(rows: list[Row]) -> Iterator[int | None]:
    """Read the column day first or month first, as its unambiguous cells show."""
    cells = [row.cells.get("time", "").lstrip("'") for row in rows]
    dates = [re.match(r"(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d+)", cell) for cell in cells]
    orders = {int(d[1]) > 12 for d in dates if d and max(int(d[1]), int(d[2])) > 12}
    for row, cell, date in zip(rows, cells, dates, strict=True):
        if date and (len(date[3]) != 4 or (len(orders) != 1 and int(date[1]) != int(date[2]))):
            raise row.error(f"the date {cell!r:.80} has several readings; write it as 2024-01-31")
        try:
            yield _seconds(cell, day_first=bool(date) and True in orders) if cell else None
        except (ValueError, ArithmeticError):
            raise row.error(f"the time {cell!r:.80} is no date, nor Unix time") from None


def _seconds(text: str, *, day_first: bool) -> int:
    if unix := re.fullmatch(r"(\d{9,10})(\d{3})?(\.\d+)?", text):
        return int(unix[1])
    # dateutil reads GMT+2 as two hours behind, and a zone's name by where it runs.
    text = re.sub(r"(UTC|GMT) *(?=[-+]\d)", "", text)
    one, other = (
        parser.parse(text, default=default, dayfirst=day_first, tzinfos=_offset)
        for default in _DEFAULTS
    )
    if one != other:
        raise ValueError(text)
    return int(one.timestamp())


def _offset(name: str | None, seconds: int | None) -> int:
    if name and seconds is None:
        raise ValueError(name)
    return seconds or 0
