"""Numbers and times as people's tools spell them, one cell at a time.

A spelling that has lost digits, or that has two readings, raises `ValueError` with the cause.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

LAST_SECOND = 253_402_300_799  # of the year 9999
_EXACT_FLOATS = 2**53
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_SPACED = re.compile(r"[0-9]{1,3}([ '’_\u00a0\u2009\u202f][0-9]{3})+")
_GROUPED = re.compile(r"[0-9]{1,3}([.,])[0-9]{3}(\1[0-9]{3})*")
_DECIMAL = re.compile(r"(.*[0-9])[.,]([0-9]*)")
_EXPONENT = re.compile(r"([0-9]+)(?:[.,]([0-9]*))?[eE]([-+]?[0-9]+)")

_CLOCK = re.compile(
    r"(?<![0-9:+])(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})(:(?P<second>[0-9]{2})([.,][0-9]+)?)?"
    r"\s*((?P<half>[ap])\.?m\b\.?)?\s*(z\b|\+?utc\b|gmt\b)?"
    r"\s*((?P<sign>[-+])(?P<hours>[0-9]{1,2}):?(?P<minutes>[0-9]{2})?)?(\s*utc\b)?"
)
_NUMERIC_DATE = re.compile(r"([0-9]{1,4})[-/.] ?([0-9]{1,2})[-/.] ?([0-9]{1,4})\b")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_FILLERS = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|\bat\b|(?<=[0-9])(st|nd|rd|th|t)\b")


@dataclass
class LocaleHints:
    """What a file's unambiguous cells have shown of how it spells the others."""

    thousands: set[str] = field(default_factory=set)
    day_first: set[bool] = field(default_factory=set)

    def learn_numbers(self, texts: Iterable[str]) -> None:
        for text in texts:
            if (grouped := _GROUPED.fullmatch(text)) and grouped[2]:
                self.thousands.add(grouped[1])

    def learn_dates(self, texts: Iterable[str]) -> None:
        for text in texts:
            date = _NUMERIC_DATE.search(text)
            if date and len(date[3]) == 4 and (int(date[1]) > 12) != (int(date[2]) > 12):
                self.day_first.add(int(date[1]) > 12)


def whole_number(text: str, hints: LocaleHints) -> int:
    """Read a number that is neither plain digits nor 0x hex.

    >>> whole_number("1,250,000", LocaleHints()), whole_number("21000.0", LocaleHints())
    (1250000, 21000)
    """
    if len(text) > 200:
        raise ValueError("is not a whole number of up to 256 bits")
    text = text.removeprefix("+")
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
    if re.fullmatch(r"[0-9]{8}t[0-9]{6}z?", text):
        text = "{}-{}-{} {}:{}:{}".format(text[:4], *re.findall("[0-9]{2}", text[4:]))
    clock = _CLOCK.search(text[:100])
    if clock is None:
        try:
            return _in_seconds(whole_number(text, hints))
        except ValueError:
            raise ValueError("is not a date with a time of day, nor Unix time") from None
    year, month, day = _date(f"{text[: clock.start()]} {text[clock.end() :]}", hints)
    seconds = _seconds_into_day(clock)
    try:
        return (datetime(year, month, day, tzinfo=UTC) - _EPOCH) // timedelta(seconds=1) + seconds
    except ValueError:
        raise ValueError("is no day of the calendar") from None


def _in_seconds(number: int) -> int:
    """Bring milli-, micro- and nanoseconds down to seconds."""
    for _ in range(3):
        number //= 1000 if number > LAST_SECOND else 1
    return number


def _seconds_into_day(clock: re.Match[str]) -> int:
    if clock["second"] is None:
        raise ValueError("has lost its seconds; export the column as ISO 8601 or Unix time")
    hour, minute, second = int(clock["hour"]), int(clock["minute"]), int(clock["second"])
    if hour > (12 if clock["half"] else 23) or minute > 59 or second > 59:
        raise ValueError("is no time of day")
    if clock["half"]:
        hour = hour % 12 + 12 * (clock["half"] == "p")
    ahead = 3600 * int(clock["hours"] or 0) + 60 * int(clock["minutes"] or 0)
    return 3600 * hour + 60 * minute + second - (-ahead if clock["sign"] == "-" else ahead)


def _date(text: str, hints: LocaleHints) -> tuple[int, int, int]:
    parts = re.findall(r"[a-z]+|[0-9]+|[^-/.,\s]", _FILLERS.sub(" ", text[:200]))
    numbers = [part for part in parts if part.isascii() and part.isdigit() and len(part) <= 4]
    months = [_MONTHS.index(part[:3]) + 1 for part in parts if part[:3] in _MONTHS]
    if len(parts) != 3 or len(numbers) + len(months) != 3 or len(months) > 1:
        raise ValueError("is not a date and time in UTC or with a numeric offset")
    if months and sorted(len(number) == 4 for number in numbers) == [False, True]:
        day, year = sorted(numbers, key=len)
        return int(year), months[0], int(day)
    if not months and len(numbers[0]) == 4:
        return int(numbers[0]), int(numbers[1]), int(numbers[2])
    if months or len(numbers[2]) != 4:
        raise ValueError("has no four-digit year; export the column as ISO 8601 or Unix time")
    first, second, full_year = map(int, numbers)
    if first != second and max(first, second) <= 12 and len(hints.day_first) != 1:
        raise ValueError("could be day first or month first; export it as ISO 8601 or Unix time")
    day_first = first > 12 or (second <= 12 and True in hints.day_first)
    return (full_year, second, first) if day_first else (full_year, first, second)
