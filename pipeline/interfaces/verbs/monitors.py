"""Listing the monitors, trying them on history, and what they have fired on."""

from typing import Any

import msgspec

from pipeline.core.config import GolemConfig
from pipeline.core.durations import seconds_of
from pipeline.core.errors import ConfigError, NotFoundError, UsageError
from pipeline.interfaces.verbs.access import Access
from storage import Alert

_NO_CONDITIONS = ("name", "addresses", "severity", "notify", "sql_seconds")


class Monitor(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    addresses: tuple[str, ...]
    conditions: dict[str, Any]  # the keys that are set, as in the settings
    severity: str
    notify: tuple[str, ...]  # the destinations that it reaches
    alerts: int  # stored and not withdrawn
    last_fired: int | None  # chain time


class MonitorAlert(msgspec.Struct, frozen=True, kw_only=True):
    monitor: str
    hash: str | None
    summary: str
    severity: str
    chain_id: int
    block_number: int | None
    timestamp: int | None
    usd: float | None
    addresses: tuple[str, ...]
    held: bool = False  # a flood held it back, so it is only counted in a summary
    withdrawn: bool = False
    # By destination: "delivered", "waiting", "failed", or "delivered or dropped".
    delivery: dict[str, str] = {}


def monitors(access: Access) -> list[Monitor]:
    """Check the monitors of the settings, and list them."""
    from pipeline.runtime.monitors.rules import Rules

    config = access.config
    Rules(config, access.store)
    times: dict[str | None, list[int]] = {}
    for alert in access.store.alerts():
        if alert.hash and not alert.withdrawn:
            times.setdefault(alert.monitor, []).append(alert.timestamp or 0)
    return [
        Monitor(
            name=section.name,
            addresses=tuple(address.strip().lower() for address in section.addresses),
            conditions={
                key: value
                for key, value in msgspec.structs.asdict(section).items()
                if value and key not in _NO_CONDITIONS
            },
            severity=section.severity,
            notify=section.notify or tuple(config.notify),
            alerts=len(times.get(section.name, ())),
            last_fired=max(times.get(section.name, ()), default=None) or None,
        )
        for section in config.monitors
    ]


def monitors_test(
    access: Access, name: str | None = None, *, since: str | None = None
) -> list[MonitorAlert]:
    """Say what one monitor, or each, would have fired on in stored history, oldest first.

    `since` is a span such as "7d", counted back from the newest block. Nothing is stored or sent.
    """
    from pipeline.runtime.monitors.replay import replay
    from pipeline.runtime.monitors.rules import Rules

    rules = Rules(_with_only(access.config, name), access.store)
    fired = replay(access.store, rules, None if since is None else seconds_of(since))
    return [_shown(alert, held=held) for alert, held in fired]


def monitors_fired(
    access: Access, name: str | None = None, *, limit: int = 50
) -> list[MonitorAlert]:
    """List the stored alerts of one monitor, or of all, newest first, and where each has got to."""
    if limit < 1:
        raise UsageError(f"limit must be at least 1, not {limit}")
    every = reversed(access.store.alerts())
    alerts = [each for each in every if each.monitor and name in (None, each.monitor)][:limit]
    if name is not None and not alerts:
        _with_only(access.config, name)
    delivery = access.store.deliveries([alert.id for alert in alerts])
    return [_shown(alert, delivery=delivery[alert.id]) for alert in alerts]


def _with_only(config: GolemConfig, name: str | None) -> GolemConfig:
    if not config.monitors:
        raise ConfigError("there is no monitor: add [[monitors]] to the settings")
    if not (chosen := tuple(each for each in config.monitors if name in (None, each.name))):
        known = ", ".join(repr(each.name) for each in config.monitors[:20])
        raise NotFoundError(f"no monitor is called {name!r}; there are {known}")
    return msgspec.structs.replace(config, monitors=chosen)


def _shown(alert: Alert, **more: Any) -> MonitorAlert:
    shared = set(MonitorAlert.__struct_fields__) & set(Alert.__struct_fields__)
    return MonitorAlert(**{key: getattr(alert, key) for key in shared} | more)
