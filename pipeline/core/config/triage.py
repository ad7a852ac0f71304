"""The `[triage]` section."""

from typing import Annotated

import msgspec
from msgspec import Meta

from pipeline.core.config.section import Count, Section

Points = Annotated[float, Meta(ge=0, le=100)]

ALERTS_PER_DAY = 50


class TriageConfig(Section):
    """Scoring and the alerts' floor and budget."""

    alerts_per_day: Annotated[float, Meta(ge=0, le=1e9)] = ALERTS_PER_DAY
    min_rarity: Count = 200
    warm_up_rows: Count = 1000
    repeat_seconds: Count = 86_400
    weights: dict[str, Points] = msgspec.field(default_factory=dict)
