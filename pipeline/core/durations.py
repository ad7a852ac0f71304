"""Spans of time as users type them."""

import re
from datetime import timedelta

from pipeline.core.errors import UsageError

_SECONDS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400, "w": 604_800, "y": 31_536_000}
_PART = r"([0-9]{1,10}(?:\.[0-9]+)?)\s*([smhdwy])\s*"


def seconds_of(span: str | timedelta) -> int:
    """Read a span such as "90m", "24h", "30d" or "1h30m".

    >>> seconds_of("1h30m"), seconds_of(timedelta(days=1))
    (5400, 86400)
    """
    if isinstance(span, timedelta):
        seconds = span.total_seconds()
    elif re.fullmatch(f"(?:{_PART})+", text := span.strip().replace("D", "d").replace("H", "h")):
        seconds = sum(float(count) * _SECONDS[unit] for count, unit in re.findall(_PART, text))
    else:
        raise UsageError(f"{span!r} is not a span of time; write it as 90m, 24h, 30d, 2w or 1y")
    if seconds < 0:
        raise UsageError(f"a span of time cannot be negative, and {span} is")
    return round(seconds)
