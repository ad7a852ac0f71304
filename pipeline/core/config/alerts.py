"""The `[alerts]` section."""

from pipeline.core.config.section import Section


class AlertsConfig(Section):
    """Where alerts are sent."""
