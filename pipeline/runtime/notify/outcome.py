"""What came of one try to send, in words that never quote a URL."""

from dataclasses import dataclass

from pipeline.core.retry import retry_after

_PASSING = (408, 425, 429)  # the client errors that say "not now"
_LONGEST_WAIT_SECONDS = 3600


@dataclass(frozen=True)
class Failure:
    problem: str
    is_permanent: bool = False
    wait_seconds: float = 0  # as the destination asked


def of_status(status: int, retry_header: str | None) -> Failure:
    wait = retry_after(retry_header)
    is_permanent = 400 <= status < 500 and status not in _PASSING and wait is None
    return Failure(f"it answered {status}", is_permanent, min(wait or 0, _LONGEST_WAIT_SECONDS))


def of_error(error: BaseException) -> Failure:
    """Keep only the system's own words: other messages may quote the URL, which holds a key."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    if isinstance(error, TimeoutError):
        return Failure("it did not answer in time")
    return Failure(getattr(error, "strerror", None) or type(error).__name__)
