"""The volatility and the trend of the coin's learned price."""

import math

import msgspec

_STALE_SECONDS = 900
_MEMORY_SECONDS = 1800
_MIN_RETURNS = 3
_YEAR_SECONDS = 365 * 86_400


class PricePath(msgspec.Struct):
    """Fading sums over the price's last half hour."""

    log_price: float = 0.0
    time: int = 0
    returns: int = 0
    move: float = 0.0
    squares: float = 0.0
    seconds: float = 0.0

    def close(self, time: int, log_price: float | None) -> tuple[float, float] | None:
        """End a window. Give the yearly volatility and the recent move, if they are known."""
        elapsed = time - self.time
        if elapsed > _STALE_SECONDS:
            self.returns, self.move, self.squares, self.seconds = 0, 0.0, 0.0, 0.0
        if log_price is not None:
            if 0 < elapsed <= _STALE_SECONDS:
                step, kept = log_price - self.log_price, math.exp(-elapsed / _MEMORY_SECONDS)
                self.move = self.move * kept + step
                self.squares = self.squares * kept + step**2
                self.seconds = self.seconds * kept + elapsed
                self.returns += 1
            self.log_price, self.time = log_price, time
        if self.returns < _MIN_RETURNS:
            return None
        return math.sqrt(self.squares / self.seconds * _YEAR_SECONDS), self.move
