"""How hard a node is pressed. Trouble brings pauses and one request at a time, never more load."""

import math

from pipeline.core.config.rpc import RpcConfig
from pipeline.core.retry import RetryPolicy

_GROW_AFTER = 50  # full batches answered in a row
_RELAX_AFTER = 8  # requests answered in a row
_KEPT_LEVEL = 3


class Pace:
    """A refusal in unknown words may be a throttle or a cap on batches.

    Smaller batches mean more requests, so they are only tried after a pause has not helped, and
    are kept only if a full batch then fails again.
    """

    def __init__(self, config: RpcConfig, longest_pause: float) -> None:
        self._retry = RetryPolicy(config.backoff_seconds, longest_pause)
        self._most = min(config.batch_size, math.ceil(config.rps or config.batch_size))
        self._size = self._most
        self._trial: int | None = None  # a smaller size, while requests fail
        self._fitted: int | None = None  # the trial that was answered
        self._level = self._answered = self._full = 0
        self.setbacks = self.in_a_row = 0

    @property
    def batch_size(self) -> int:
        return min(self._trial or self._size, self._size)

    @property
    def is_wary(self) -> bool:
        return self._level > 0

    def shrink(self, size: int) -> None:
        self._size, self._full = min(self._size, max(size, 1)), 0

    def answered(self, count: int) -> float:
        """Note a request that went well. Give the pause before the next."""
        trial, self._trial, self.in_a_row = self._trial, None, 0
        self._level, self._answered = min(self._level, _KEPT_LEVEL), self._answered + 1
        if trial:
            self._fitted = trial
            return self._retry.pause(self._level)  # so that a full batch has a fair chance
        if count > (self._fitted or 0):
            self._fitted = None
        if self._level and self._answered % _RELAX_AFTER == 0:
            self._level -= 1
        self._full += count == self._size
        if self._full >= _GROW_AFTER:
            self._size, self._full = min(2 * self._size, self._most), 0
        return 0.0

    def failed(self, count: int, answered: int, *, may_be_size: bool) -> float:
        """Note a request of which some or all calls failed. Give the pause before the next."""
        self._level = self._level + 1 if self.in_a_row else max(self._level, 1)
        self.setbacks, self._answered = self.setbacks + 1, 0
        self.in_a_row = 0 if answered else self.in_a_row + 1
        if answered:
            self._trial, self._level = None, min(self._level, _KEPT_LEVEL)
            if may_be_size:
                self.shrink(max(answered, self._size // 2))
        elif may_be_size and self._fitted and count > self._fitted:
            self.shrink(self._fitted)
            self._fitted = None
        elif may_be_size and self.in_a_row > 1 and count > 1:
            self._trial = max(count // (4 if self._trial else 2), 1)
        return self._retry.pause(self._level)
