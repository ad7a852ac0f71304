"""How long to wait before trying again. Each caller waits, and gives up, in its own way."""

import math
from dataclasses import dataclass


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
