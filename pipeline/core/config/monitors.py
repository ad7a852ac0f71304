"""The `[[monitors]]` tables. What needs the book of names is checked where they are compiled."""

from typing import Annotated, Literal

import msgspec

from pipeline.core.config.section import PositiveFloat, Section


class MonitorConfig(Section):
    """A user's own rule. It fires when any one of its conditions holds."""

    name: Annotated[str, msgspec.Meta(min_length=1, max_length=200)]
    addresses: tuple[str, ...] = ()  # "0x…" holds on every chain, "8453:0x…" on one
    control: bool = False
    outflow_usd: PositiveFloat | None = None
    outflow: PositiveFloat | None = None  # in whole units of `token`
    token: str | None = None  # an address or a listed symbol; the chain's coin if unset
    window: str | None = None
    event: str | None = None  # a name or a declaration
    function: str | None = None
    where: str | None = None  # SQL over the arguments of `event` or `function`
    kind: str | tuple[str, ...] = ()
    min_score: Annotated[float, msgspec.Meta(gt=0, le=1)] | None = None
    sql: str | None = None
    sql_seconds: PositiveFloat = 10
    severity: Literal["info", "warning", "critical"] = "critical"
    notify: tuple[str, ...] = ()  # every destination, if empty
