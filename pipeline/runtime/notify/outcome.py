"""What came of one try to send, in words that never quote a URL."""

import re
from dataclasses import dataclass

import msgspec

from pipeline.core.retry import retry_after

_PASSING = (408, 425, 429)  # the client errors that say "not now"
_LONGEST_WAIT_SECONDS = 3600
# Slack's API answers 200 to everything, and these of its errors say "not now".
_PASSING_ERRORS = (
    *("ratelimited", "rate_limited", "request_timeout"),
    *("service_unavailable", "internal_error", "fatal_error"),
)


class _Body(msgspec.Struct):
    ok: bool = True
    error: str = ""


@dataclass(frozen=True)
class Failure:
    problem: str
    is_permanent: bool = False
    wait_seconds: float = 0  # as the destination asked


def of_status(status: int, retry_header: str | None) -> Failure:
    wait = retry_after(retry_header)
    is_permanent = 400 <= status < 500 and status not in _PASSING and wait is None
    return Failure(f"it answered {status}", is_permanent, min(wait or 0, _LONGEST_WAIT_SECONDS))


def of_body(content: bytes) -> Failure | None:
    """Read a refusal out of a reply whose status is a success."""
    try:
        body = msgspec.json.decode(content, type=_Body)
    except msgspec.DecodeError:
        return None
    if body.ok:
        return None
    code = body.error if re.fullmatch(r"[a-z_]{1,40}", body.error) else "that it is not ok"
    return Failure(f"it answered {code}", code not in _PASSING_ERRORS)


def of_error(error: BaseException) -> Failure:
    """Keep only the system's own words: other messages may quote the URL, which holds a key."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    if isinstance(error, TimeoutError):
        return Failure("it did not answer in time")
    return Failure(getattr(error, "strerror", None) or type(error).__name__)
