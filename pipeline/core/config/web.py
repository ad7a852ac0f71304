"""The `[web]` section."""

from typing import Annotated

import msgspec

from pipeline.core.config.section import PositiveFloat, PositiveInt, Section
from pipeline.core.taint import Secret


class WebConfig(Section):
    """`golem serve`."""

    host: str = "127.0.0.1"
    port: Annotated[int, msgspec.Meta(ge=0, le=65_535)] = 8321  # 0 takes any free port
    token: Secret | None = None
    allowed_hosts: tuple[str, ...] = ()
    sql_seconds: PositiveFloat = 15
    sql_memory_mb: PositiveInt = 1024
    sql_rows: PositiveInt = 1_000
    csv_rows: PositiveInt = 100_000
