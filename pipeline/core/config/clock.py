"""The `[clock]` section."""

from pipeline.core.config.section import Section


class ClockConfig(Section):
    """Ticks, in chain time."""

    theta_seconds: int = 60
    delta_seconds: int = 600
    theta_min_rows: int = 200
    delta_min_rows: int = 2000
