"""The `[triage]` section."""

from pipeline.core.config.section import Section


class TriageConfig(Section):
    """Scoring and the alert budget."""

    alerts_per_day: float = 50
