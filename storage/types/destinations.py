"""What a shard knows of the destinations of its alerts: their names and wishes, never a URL."""

import msgspec

from storage.types.values import SEVERITIES, Alert, Severity


class Subscription(msgspec.Struct, frozen=True, kw_only=True):
    """Which alerts a destination is sent. A severity is the least that counts; None is none."""

    everything: bool = False
    triage: Severity | None = None
    drift: Severity | None = None
    max_age_seconds: int | None = None
    # Changes with the URL, so that a mended destination is offered what it refused.
    stamp: int = 0

    def wants(self, name: str, alert: Alert) -> bool:
        if self.everything:
            return True
        if alert.monitor is not None:
            return name in alert.notify or not alert.notify
        least = self.triage if alert.kind == "transaction" else self.drift
        return least is not None and SEVERITIES.index(alert.severity) >= SEVERITIES.index(least)

    def is_too_old(self, alert: Alert, now: float) -> bool:
        if self.max_age_seconds is None or alert.timestamp is None:
            return False
        return now - alert.timestamp > self.max_age_seconds


class Destination(msgspec.Struct, kw_only=True):
    """One destination's account in one shard."""

    subscription: Subscription | None  # None once it has left the settings
    waiting: int = 0
    delivered: int = 0
    failed: int = 0  # refused for good, and set aside
    dropped: int = 0  # pushed out of a full queue
    too_old: int = 0  # never queued, for the age of their blocks
    problem: str | None = None  # why the last try failed
    not_before: float = 0  # Unix seconds, as its `Retry-After` asked
