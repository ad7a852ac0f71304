"""Numbers and times as people's tools spell them, one cell at a time.

A spelling that has lost digits, or that has two readings, raises `ValueError` with the cause.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

from dateutil import parser

from pipeline.sources.records.times import LAST_SECOND

_EXACT_FLOATS = 2**53
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_SPACED = re.compile(r"[0-9]{1,3}([ '’_\u00a0\u2009\u202f][0-9]{3})+")
_GROUPED = re.compile(r"[0-9]{1,3}([.,])[0-9]{3}(\1[0-9]{3})*")
_DECIMAL = re.compile(r"(.*[0-9])[.,]([0-9]*)")
_EXPONENT = re.compile(r"([0-9]+)(?:[.,]([0-9]*))?[eE]([-+]?[0-9]+)")

_NUMERIC_DATE = re.compile(r"(?<![0-9])([0-9]{1,2})[-/.] ?([0-9]{1,2})[-/.] ?[0-9]{4}\b")
# What dateutil misreads: Etherscan's +UTC, Go's +0000 UTC, JavaScript's GMT+0200, and P.M.
_NOISE = re.compile(r"\+(?=UTC)|(?<=[0-9]) UTC$|(UTC|GMT) *(?=[-+][0-9])|(?<=[AP])\.(?=M)")
# dateutil fills in what a text leaves out, so a field that follows the default was not there.
_DEFAULTS = (datetime(2000, 1, 1, tzinfo=UTC), datetime(2004, 3, 15, tzinfo=UTC))
_REMEDY = "export the column as ISO 8601 or Unix time"


@dataclass
class LocaleHints:
    """What a file's unambiguous cells have shown of how it spells the others."""

    thousands: set[str] = field(default_factory=set)
    day_first: set[bool] = field(default_factory=set)
    has_bare_hex: bool = False  # its hashes lack 0x, as from `hex()` in web3.py 7
    has_ether: bool = False  # its `value` has fractions, and nothing large enough to be wei

    def learn_numbers(self, texts: Iterable[str]) -> None:
        for text in texts:
            if (grouped := _GROUPED.fullmatch(text)) and grouped[2]:
                self.thousands.add(grouped[1])

    def learn_dates(self, texts: Iterable[str]) -> None:
        for text in texts:
            date = _NUMERIC_DATE.search(text)
            if date and (int(date[1]) > 12) != (int(date[2]) > 12):
                self.day_first.add(int(date[1]) > 12)


def whole_number(text: str, hints: LocaleHints) -> int:
    """Read a number that is neither plain digits nor 0x hex.

    >>> whole_number("1,250,000", LocaleHints()), whole_number("21000.0", LocaleHints())
    (1250000, 21000)
    """
    if len(text) > 200:
        raise ValueError("is not a whole number of up to 256 bits")
    text = text.removeprefix("+").removesuffix("n")  # JavaScript prints a BigInt so
    if scientific := _EXPONENT.fullmatch(text):
        return _spelled_out(scientific[1], scientific[2] or "", int(scientific[3]))
    if grouped := _GROUPED.fullmatch(text):
        if not grouped[2] and hints.thousands != {grouped[1]}:
            raise ValueError("could be thousands or a fraction; export it without separators")
        return int(text.replace(grouped[1], ""))
    if _SPACED.fullmatch(text) or (text.isascii() and text.isdigit()):
        return int(re.sub("[^0-9]", "", text))
    if text.startswith("-"):
        raise ValueError("is negative")
    decimal = _DECIMAL.fullmatch(text)
    if not decimal:
        raise ValueError("is not a number")
    if decimal[2].strip("0"):
        raise ValueError("is not a whole number")
    number = whole_number(decimal[1], hints)
    # Nine places are BigQuery's exact NUMERIC; any other count was printed from a float.
    if number >= _EXACT_FLOATS and len(decimal[2]) != 9:
        raise ValueError("was a floating-point number, which loses digits; export it as text")
    return number


def in_wei(text: str, decimals: int) -> int:
    """Read an amount of gwei or ether.

    >>> in_wei("1,000000000000000001", 18), in_wei("1e-09", 9)
    (1000000000000000001, 1)
    """
    text = text if _GROUPED.fullmatch(text) else text.replace(",", ".")
    if not re.fullmatch(r"[0-9]{1,80}(\.[0-9]{0,80})?([eE]-[0-9]{1,2})?", text):
        raise ValueError("is not a plain decimal number")
    numerator, denominator = Decimal(text).as_integer_ratio()
    wei: int = numerator * 10**decimals
    if wei % denominator:
        raise ValueError("is not a whole number of wei")
    return wei // denominator


def _spelled_out(whole: str, fraction: str, exponent: int) -> int:
    """Read scientific notation only if it shows every digit, as `4.83920E+05` does."""
    digits, extra = whole + fraction, len(fraction) - exponent
    if extra < 0 or len(digits) - extra > 15:
        raise ValueError("has lost digits to scientific notation; export the column as text")
    cut = max(len(digits) - extra, 0)
    if digits[cut:].strip("0"):
        raise ValueError("is not a whole number")
    return int(digits[:cut] or 0)


def unix_seconds(text: str, hints: LocaleHints) -> int:
    """Read a time. One with no zone is UTC.

    >>> {unix_seconds(t, LocaleHints()) for t in ("2023-05-02 12:19:59 UTC", "1683029999000")}
    {1683029999}
    """
    text = text.lower()
    if re.fullmatch(r"0x[0-9a-f]{1,16}", text):
        return _in_seconds(int(text, 16))
    if epoch := re.fullmatch(r"([0-9]{9,19})\.[0-9]+", text):
        return _in_seconds(int(epoch[1]))
    if re.fullmatch(r"1\.[0-9]{9,}e\+?0?9", text):  # BigQuery's API; every digit is there
        return int(text[0] + text[2:11])
    if re.search(r"(?<![0-9:+])[0-9]{1,2}:[0-9]{2}:[0-9]{2}|^[0-9]{8}t[0-9]{6}", text[:100]):
        moment = _moment(_NOISE.sub("", text[:200].upper()), hints)
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(seconds=1)
    if re.search(r"[0-9]:[0-9]{2}", text[:100]):
        raise ValueError(f"has lost its seconds; {_REMEDY}")
    try:
        return _in_seconds(whole_number(text, hints))
    except ValueError:
        raise ValueError("is not a date with a time of day, nor Unix time") from None


def _in_seconds(number: int) -> int:
    """Bring milli-, micro- and nanoseconds down to seconds."""
    for _ in range(3):
        number //= 1000 if number > LAST_SECOND else 1
    return number


def _moment(text: str, hints: LocaleHints) -> datetime:
    with suppress(ValueError):  # the usual spelling, at a tenth of the cost
        return datetime.fromisoformat(text)
    date = _NUMERIC_DATE.search(text)
    either_way = date and int(date[1]) != int(date[2]) and max(int(date[1]), int(date[2])) <= 12
    if either_way and len(hints.day_first) != 1:
        raise ValueError(f"could be day first or month first; {_REMEDY}")
    words = _DateWords(dayfirst=bool(either_way) and True in hints.day_first)
    try:
        one, other = (parser.parse(text, words, default=d, tzinfos=_zone) for d in _DEFAULTS)
    except (parser.ParserError, ArithmeticError):
        raise ValueError("is no day of the calendar, or no time of day") from None
    if one != other:
        raise ValueError(f"has lost its year, month or day; {_REMEDY}")
    return one


class _DateWords(parser.parserinfo):
    def month(self, name: str) -> int | None:
        return super().month(name[:3])

    def weekday(self, name: str) -> int | None:
        return super().weekday(name[:3])

    def convertyear(self, year: int, century_specified: bool = False) -> int:
        if not century_specified:
            raise ValueError(f"has no four-digit year; {_REMEDY}")
        return year


def _zone(name: str | None, offset: int | None) -> timezone:
    # A name such as CST stands for several zones.
    if (name and offset is None) or abs(offset or 0) >= 86_400:
        raise ValueError("is not a date and time in UTC or with a numeric offset")
    return timezone(timedelta(seconds=offset or 0))
