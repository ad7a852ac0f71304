"""The `[memories]` section."""

from pipeline.core.config.section import PositiveInt, Section, Share


class MemoriesConfig(Section):
    """The memories that the stream feeds."""

    enabled: bool = True
    drift_warning_distance: Share = 0.05
    drift_critical_distance: Share = 0.08
    supplied_signal_seconds: PositiveInt = 3600

    def __post_init__(self) -> None:
        if self.drift_warning_distance > self.drift_critical_distance:
            raise ValueError("drift_warning_distance must not be above drift_critical_distance")
