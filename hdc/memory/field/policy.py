"""The limits and weights of one field."""

import math

import msgspec

DAY = 86_400.0
_MAY_BE_ZERO = {
    "minimum_similarity",
    "future_skew",
    "prior_weight",
    "semantic_weight",
    "cost_penalty",
    "hysteresis_margin",
    "continuity",
}


class FieldPolicy(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Times are in the units of the field's clock; the defaults assume seconds.

    The default budgets admit twelve outcomes a centroid, domain and month, which is too few to
    follow a change. `for_stream` scales them to the rate at which outcomes come.
    """

    dimension: int = 256
    retrieval_k: int = 8
    minimum_similarity: float = 0.0
    minimum_support: int = 3  # distinct principals
    minimum_domains: int = 1

    half_life: float = 7 * DAY
    drift_window: float = 30 * DAY
    bucket_size: float = DAY
    influence_window: float = 30 * DAY
    idempotency_window: float = 30 * DAY
    future_skew: float = 300.0

    max_weight: float = 1.0  # of one update; the three caps count per centroid
    principal_cap: float = 3.0
    domain_cap: float = 12.0
    aggregate_cap: float = 10_000.0
    max_cost: float = 1e6

    max_centroids: int = 100_000
    max_heads: int = 64
    max_subjects: int = 4_096
    max_markers: int = 16_384

    prior_weight: float = 1.0
    semantic_weight: float = 0.25
    cost_penalty: float = 0.1
    cost_scale: float = 1.0
    hysteresis_margin: float = 0.0
    continuity: float = 0.85

    def __post_init__(self) -> None:
        for name, value in msgspec.structs.asdict(self).items():
            if not math.isfinite(value) or value < 0 or (value == 0 and name not in _MAY_BE_ZERO):
                raise ValueError(f"{name} cannot be {value}")
        if self.minimum_similarity >= 1 or self.continuity > 1:
            raise ValueError("minimum_similarity must be under 1, and continuity at most 1")
        if self.bucket_size > self.drift_window:
            raise ValueError("bucket_size cannot exceed drift_window")

    @classmethod
    def for_stream(cls, interval: float, **changes: float) -> "FieldPolicy":
        """Suit one outcome a centroid every `interval`.

        Evidence halves in eight outcomes, and budgets renew every sixteen.

        >>> FieldPolicy.for_stream(3600, minimum_support=1).half_life / 3600
        8.0
        """
        scaled = {
            "half_life": 8 * interval,
            "drift_window": 30 * interval,
            "bucket_size": interval,
            "influence_window": 16 * interval,
            "idempotency_window": 30 * interval,
            "principal_cap": 16,
            "domain_cap": 64,
        }
        return msgspec.convert(scaled | changes, cls)
