"""How much thought an alert deserves."""

import math
from enum import IntEnum

from pipeline.core.errors import ConfigError


class CognitiveTier(IntEnum):
    T0 = 0  # rules
    T1 = 1  # a cheap model
    T2 = 2  # a frontier model, or a person

    @classmethod
    def _missing_(cls, value: object) -> "CognitiveTier":
        raise ConfigError(f"{value!r} is not a cognitive tier: expected 0, 1 or 2")


def deliberation_threshold(
    base: float, *, confidence: float = 0.0, vitality: float = 1.0, arousal: float = 0.0
) -> float:
    """A confident agent thinks less often; a weak or aroused one more."""
    scale = (1 + 0.5 * confidence) * (1 - 0.3 * (1 - vitality)) * (1 - 0.2 * abs(arousal))
    return min(max(base * scale, 0.05), 0.8)


def surprise_of(share_above: float) -> float:
    """Turn the share of alerts that score as high into the gate's scale.

    At the default threshold of 0.3, a fifth of alerts reach T1 and a fifth of those T2.

    >>> [round(surprise_of(share), 2) for share in (1, 0.2, 0.04)]
    [0.0, 0.3, 0.6]
    """
    return 0.3 * math.log(1 / share_above, 5)


def tier_for(surprise: float, threshold: float) -> CognitiveTier:
    return CognitiveTier((surprise >= threshold) + (surprise >= 2 * threshold))
