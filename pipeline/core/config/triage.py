"""The `[triage]` section."""

import msgspec

from pipeline.core.config.section import Amount, Count, Section


class TriageConfig(Section):
    """Scoring and the alert budget."""

    alerts_per_day: Amount = 50
    warm_up_rows: Count = 1000
    repeat_seconds: Count = 86_400
    weights: dict[str, Amount] = msgspec.field(default_factory=dict)
