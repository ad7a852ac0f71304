"""The `[notify.NAME]` sections."""

from typing import Literal

from pipeline.core.config.section import Section
from pipeline.core.taint import Secret

Least = Literal["off", "info", "warning", "critical"]


class NotifyConfig(Section):
    """A place where people are told. It is sent the alerts of the monitors that name it."""

    # For Apprise. Only writers need it, so that readers can share the file without the secret.
    url: Secret | None = None
    triage: Least = "off"  # the least severity of triage's alerts that it is sent
    drift: Least = "off"
    health: bool = True  # whether it hears that Golem is stalled, behind or missing blocks
    max_age: str = "6h"  # a span or "any"; alerts on older blocks are stored quietly


def url_variable(name: str) -> str:
    """Give the variable that sets a destination's URL.

    >>> url_variable("on-call")
    'GOLEM_NOTIFY_ON_CALL_URL'
    """
    return f"GOLEM_NOTIFY_{name.upper().replace('-', '_')}_URL"
