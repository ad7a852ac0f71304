"""How long to wait before trying again. Each caller waits, and gives up, in its own way."""

import math
import re
import time
from dataclasses import dataclass
from email.utils import parsedate_to_datetime


@dataclass(frozen=True)
class RetryPolicy:
    first_seconds: float
    longest_seconds: float = math.inf

    def pause(self, failures: int) -> float:
        """Give the seconds to wait after so many failures in a row.

        >>> [RetryPolicy(0.5, 3.0).pause(failures) for failures in (1, 2, 3, 4, 5000)]
        [0.5, 1.0, 2.0, 3.0, 3.0]
        """
        return min(self.first_seconds * 2.0 ** min(failures - 1, 64), self.longest_seconds)


def retry_after(header: str | None) -> float | None:
    """Read a `Retry-After` header's seconds, or its date."""
    if header is None:
        return None
    if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", header.strip()):
        return float(header)
    try:
        return max(parsedate_to_datetime(header).timestamp() - time.time(), 0)
    except (ValueError, OverflowError):
        return None
