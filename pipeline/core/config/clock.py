"""The `[clock]` section."""

from pipeline.core.config.section import Count, PositiveInt, Section


class ClockConfig(Section):
    """Ticks, in chain time."""

    theta_seconds: PositiveInt = 60
    delta_seconds: PositiveInt = 600
    theta_min_rows: Count = 200
    delta_min_rows: Count = 2000
