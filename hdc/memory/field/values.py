"""What goes into a field, and what comes out."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import msgspec
from numpy.typing import ArrayLike


class UpdateStatus(StrEnum):
    ACCEPTED = "accepted"
    PRIVACY_BUFFERED = "privacy-buffered"  # kept, but its head cannot route yet
    DUPLICATE = "duplicate"  # this principal has reported this case and analyser
    VERIFICATION_FAILED = "verification-failed"  # the verifier did not admit its author
    PRINCIPAL_CAP = "principal-cap"  # its principal has used up its budget of outcomes
    TRUST_DOMAIN_CAP = "trust-domain-cap"  # its trust domain has
    AGGREGATE_CAP = "aggregate-cap"  # everyone together has
    CARDINALITY_CAP = "cardinality-cap"  # too many centroids, heads, principals or receipts
    STALE = "stale"  # expired, or dated in the future

    @property
    def kept(self) -> bool:
        return self in (UpdateStatus.ACCEPTED, UpdateStatus.PRIVACY_BUFFERED)


class Principal(NamedTuple):
    """Who the verifier says is behind an outcome."""

    id: str
    trust_domain: str


@dataclass(frozen=True, kw_only=True, eq=False)
class Outcome:
    """How well one analyser did on one case. `proof` goes to the verifier and is not stored."""

    centroid: str
    embedding: ArrayLike
    analyser: str
    reward: float  # from -1 to 1
    cost: float
    observed_at: float
    idempotency_key: str
    proof: object
    weight: float = 1.0


class Candidate(msgspec.Struct, frozen=True):
    analyser: str
    score: float
    reward: float
    cost: float
    evidence: float  # decayed weight, counted by how near each centroid is


class Choice(msgspec.Struct, frozen=True):
    analyser: str
    held: bool  # hysteresis kept the previous analyser
    candidates: tuple[Candidate, ...]  # best first


class HeadSummary(msgspec.Struct, frozen=True):
    """One analyser's record on one centroid."""

    centroid: str
    analyser: str
    reward: float
    cost: float
    evidence: float
    support: int
    quarantined: bool
