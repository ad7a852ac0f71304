"""Times, written for people."""

from datetime import UTC, datetime


def moment(seconds: int | None) -> str | None:
    """Write Unix seconds as a date and time in UTC.

    >>> moment(1_700_000_000), moment(2**50)
    ('2023-11-14 22:13 UTC', 'time 1125899906842624')
    """
    if seconds is None:
        return None
    try:
        return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"
    except (OverflowError, ValueError, OSError):
        return f"time {seconds}"
