"""A centroid: every analyser's head for one family of cases, packed in one record.

It holds sums and keyed hashes only; no case, proof or name of a principal.
"""

import math
from collections.abc import Iterable

import msgspec
import numpy as np

from hdc.memory.field.embedding import Embedding, from_bytes, to_bytes
from hdc.memory.field.policy import FieldPolicy
from hdc.memory.field.values import Outcome, UpdateStatus

TOLERANCE = 1e-6


class Receipt(msgspec.Struct, frozen=True):
    """An accepted update, kept to refuse its repeats and to count budgets."""

    marker: str
    principal: str
    domain: str
    accepted_at: float
    weight: float


class Contribution(msgspec.Struct):
    """One principal's weighted sums in one bucket."""

    domain: str
    weight: float = 0.0
    reward: float = 0.0
    cost: float = 0.0


class Bucket(msgspec.Struct):
    start: float
    updated_at: float
    embedding: bytes  # the weighted sum
    contributions: dict[str, Contribution]

    def decay(self, policy: FieldPolicy, now: float) -> float:
        return math.exp2(-max(now - self.updated_at, 0) / policy.half_life)

    @property
    def weight(self) -> float:
        return sum(part.weight for part in self.contributions.values())


class Centroid(msgspec.Struct):
    id: str
    heads: dict[str, list[Bucket]] = {}
    receipts: list[Receipt] = []

    def refusal(self, analyser: str, claim: Receipt, policy: FieldPolicy) -> UpdateStatus | None:
        """Say why an update cannot enter, if it cannot."""
        if any(receipt.marker == claim.marker for receipt in self.receipts):
            return UpdateStatus.DUPLICATE
        if (
            len({*self.heads, analyser}) > policy.max_heads
            or len({claim.principal, *(r.principal for r in self.receipts)}) > policy.max_subjects
            or len(self.receipts) >= policy.max_markers
        ):
            return UpdateStatus.CARDINALITY_CAP
        budgets = self.budgets(claim, policy)
        return next((status for status, left in budgets.items() if left < TOLERANCE), None)

    def budgets(self, claim: Receipt, policy: FieldPolicy) -> dict[UpdateStatus, float]:
        """What is left of each. They count by arrival, so backdating an outcome gains nothing."""
        since = claim.accepted_at - policy.influence_window
        recent = [r for r in self.receipts if r.accepted_at > since]
        by_principal = sum(r.weight for r in recent if r.principal == claim.principal)
        by_domain = sum(r.weight for r in recent if r.domain == claim.domain)
        return {
            UpdateStatus.PRINCIPAL_CAP: policy.principal_cap - by_principal,
            UpdateStatus.TRUST_DOMAIN_CAP: policy.domain_cap - by_domain,
            UpdateStatus.AGGREGATE_CAP: policy.aggregate_cap - sum(r.weight for r in recent),
        }

    def add(self, outcome: Outcome, unit: Embedding, claim: Receipt, policy: FieldPolicy) -> None:
        weight = min(claim.weight, policy.max_weight, *self.budgets(claim, policy).values())
        self.receipts.append(msgspec.structs.replace(claim, weight=weight))
        start = outcome.observed_at // policy.bucket_size * policy.bucket_size
        buckets = self.heads.setdefault(outcome.analyser, [])
        bucket = next((b for b in buckets if b.start == start), None)
        if bucket is None:
            bucket = Bucket(float(start), float(outcome.observed_at), to_bytes(0 * unit), {})
            buckets.append(bucket)
            buckets.sort(key=lambda b: b.start)
        bucket.updated_at = max(bucket.updated_at, float(outcome.observed_at))
        bucket.embedding = to_bytes(from_bytes(bucket.embedding) + weight * unit)
        part = bucket.contributions.setdefault(claim.principal, Contribution(claim.domain))
        part.weight += weight
        part.reward += weight * float(outcome.reward)
        part.cost += weight * float(outcome.cost)

    def expire(self, policy: FieldPolicy, now: float) -> None:
        heads = {
            analyser: [b for b in buckets if b.updated_at + policy.drift_window > now]
            for analyser, buckets in self.heads.items()
        }
        self.heads = {analyser: buckets for analyser, buckets in heads.items() if buckets}
        self.receipts = [r for r in self.receipts if r.accepted_at + _receipt_life(policy) > now]

    def next_expiry(self, policy: FieldPolicy) -> float:
        buckets = (b.updated_at + policy.drift_window for bs in self.heads.values() for b in bs)
        receipts = (r.accepted_at + _receipt_life(policy) for r in self.receipts)
        return min((*buckets, *receipts))

    def routable(self, policy: FieldPolicy) -> dict[str, list[Bucket]]:
        """Leave out the heads in quarantine: too little support, or no direction."""
        return {
            analyser: buckets
            for analyser, buckets in self.heads.items()
            if support(buckets) >= policy.minimum_support
            and _domains(buckets) >= policy.minimum_domains
            and direction([buckets], policy)
        }


def _receipt_life(policy: FieldPolicy) -> float:
    # Until a repeat would be stale anyway.
    fresh_for = policy.drift_window + policy.future_skew
    return max(policy.influence_window, policy.idempotency_window, fresh_for)


def support(buckets: list[Bucket]) -> int:
    return len({principal for bucket in buckets for principal in bucket.contributions})


def _domains(buckets: list[Bucket]) -> int:
    return len({part.domain for bucket in buckets for part in bucket.contributions.values()})


def direction(heads: Iterable[list[Bucket]], policy: FieldPolicy) -> bytes:
    """Give the decayed mean embedding as a unit vector; empty if its parts cancel."""
    buckets = [bucket for head in heads for bucket in head]
    if not buckets:
        return b""
    # Further decay scales all buckets alike, so the direction needs no clock.
    newest = max(bucket.updated_at for bucket in buckets)
    decays = np.array([bucket.decay(policy, newest) for bucket in buckets])
    sums = from_bytes(b"".join(bucket.embedding for bucket in buckets)).reshape(len(buckets), -1)
    total = decays @ sums
    length = np.linalg.norm(total)
    weight = decays @ [bucket.weight for bucket in buckets]
    return to_bytes(total / length) if length > TOLERANCE * weight else b""
