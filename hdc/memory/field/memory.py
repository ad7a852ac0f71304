"""Governed routing: record verified outcomes, and choose an analyser for a new case."""

import math
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from numpy.typing import ArrayLike

from hdc.memory.field import scoring, snapshot
from hdc.memory.field.centroid import Centroid, Receipt, support
from hdc.memory.field.embedding import unit
from hdc.memory.field.policy import FieldPolicy
from hdc.memory.field.snapshot import MAX_NAME_BYTES, SnapshotError, keyed_hash
from hdc.memory.field.store import FieldStore
from hdc.memory.field.tables import Tables
from hdc.memory.field.values import Choice, HeadSummary, Outcome, Principal, UpdateStatus

Verifier = Callable[[Outcome], Principal | None]


class FieldMemory:
    """Remembers, for each family of cases, how well and how dearly each analyser did.

    `verifier` maps an outcome's proof to its principal, or to None. `key` hashes identities and
    signs snapshots; it cannot be changed later. The field never explores: the caller must.
    Budgets hold per centroid and do not stop one party that poses as many.

    A recorded case lies nearer its family than a new one does, and exact scores give that away.
    With a `cosine_step`, `choose` rounds each cosine up to a multiple of it before any use.

    >>> from hdc.memory.field import InMemoryFieldStore
    >>> field = FieldMemory(
    ...     InMemoryFieldStore(),
    ...     verifier=lambda outcome: Principal(str(outcome.proof), "team"),
    ...     key=bytes(range(32)),
    ...     clock=lambda: 0.0,
    ...     policy=FieldPolicy(dimension=2, minimum_support=1),
    ... )
    >>> for analyser, reward, cost in [("cheap", 0.8, 0.1), ("frontier", 0.9, 5.0)]:
    ...     field.update(Outcome(
    ...         centroid="swaps", embedding=[1, 0], analyser=analyser, reward=reward, cost=cost,
    ...         observed_at=0, idempotency_key=analyser, proof="analyst",
    ...     )).value
    'accepted'
    'accepted'
    >>> field.choose([1, 0.1]).analyser
    'cheap'
    """

    def __init__(
        self,
        store: FieldStore,
        *,
        verifier: Verifier,
        key: bytes,
        clock: Callable[[], float],
        policy: FieldPolicy | None = None,
        cosine_step: float = 0.0,
    ) -> None:
        if len(key) < 32:
            raise ValueError(f"the key needs 32 bytes or more, got {len(key)}")
        if not 0 <= cosine_step <= 1:
            raise ValueError(f"cosine_step must be from 0 to 1, got {cosine_step}")
        self.policy, self._cosine_step = policy or FieldPolicy(), cosine_step
        self._store = store
        self._verifier = verifier
        self._key, self._key_fingerprint = key, keyed_hash(key, "key")
        self._clock = clock

    def update(self, outcome: Outcome) -> UpdateStatus:
        """Record an outcome. Only a status that is `kept` has changed the evidence."""
        policy = self.policy
        embedding = unit(outcome.embedding, policy.dimension)
        _check(outcome, policy)
        if not -policy.future_skew <= self._clock() - outcome.observed_at < policy.drift_window:
            return UpdateStatus.STALE
        principal = self._verify(outcome)
        if principal is None:
            return UpdateStatus.VERIFICATION_FAILED
        with self._tables() as (tables, now):
            claim = Receipt(
                marker=keyed_hash(self._key, "marker", principal.id, outcome.idempotency_key),
                principal=keyed_hash(self._key, "principal", principal.id),
                domain=keyed_hash(self._key, "domain", principal.trust_domain),
                accepted_at=now,
                weight=float(outcome.weight),
            )
            centroid = tables.get(outcome.centroid)
            if centroid is None and tables.count() >= policy.max_centroids:
                return UpdateStatus.CARDINALITY_CAP
            centroid = centroid or Centroid(outcome.centroid)
            if refusal := centroid.refusal(outcome.analyser, claim, policy):
                return refusal
            centroid.add(outcome, embedding, claim, policy)
            tables.put(centroid)
            tables.set_revision(tables.revision + 1)
        routes = outcome.analyser in centroid.routable(policy)
        return UpdateStatus.ACCEPTED if routes else UpdateStatus.PRIVACY_BUFFERED

    def choose(
        self,
        embedding: ArrayLike,
        *,
        allowed: Collection[str] | None = None,
        previous: tuple[str, ArrayLike] | None = None,
    ) -> Choice | None:
        """Pick an analyser; None if no allowed one has a routable head nearby.

        `previous` is the last analyser and the last query, for hysteresis.
        """
        policy = self.policy
        query = unit(embedding, policy.dimension)
        with self._tables() as (tables, now):
            heads = [
                scoring.Retrieved(
                    analyser, self._coarse(similarity), scoring.estimate(buckets, policy, now)
                )
                for name, similarity in tables.search(query, policy.retrieval_k)
                if similarity > policy.minimum_similarity and (centroid := tables.get(name))
                for analyser, buckets in centroid.routable(policy).items()
                if allowed is None or analyser in allowed
            ]
        if not heads:
            return None
        best, *others = candidates = scoring.rank(heads, policy)
        if previous and policy.hysteresis_margin:
            continuous = unit(previous[1], policy.dimension) @ query >= policy.continuity
            close = [c.analyser for c in others if best.score - c.score <= policy.hysteresis_margin]
            if continuous and previous[0] in close:
                return Choice(previous[0], True, candidates)
        return Choice(best.analyser, False, candidates)

    def nearest_centroid(self, embedding: ArrayLike, *, at_least: float) -> str | None:
        """Find the family, quarantined or not, under which to file an outcome."""
        query = unit(embedding, self.policy.dimension)
        with self._tables() as (tables, _):
            found = tables.search(query, 1, anchors=True)
        return next((name for name, similarity in found if similarity >= at_least), None)

    def heads(self) -> list[HeadSummary]:
        summaries = []
        with self._tables() as (tables, now):
            for centroid in tables.centroids():
                routable = centroid.routable(self.policy)
                for analyser, buckets in centroid.heads.items():
                    estimate = scoring.estimate(buckets, self.policy, now)
                    standing = (support(buckets), analyser not in routable)
                    summaries.append(HeadSummary(centroid.id, analyser, *estimate, *standing))
        return summaries

    def compact(self) -> int:
        """Drop what has expired, as every other call does first; count the centroids changed."""
        with self._store.transaction() as transaction:
            return Tables(transaction, self.policy, self._key_fingerprint).compact(self._clock())

    def export_snapshot(self) -> bytes:
        """Equal states give equal bytes. A thin head's sums can equal one outcome: guard it."""
        with self._tables() as (tables, _):
            header = (snapshot.VERSION, self._key_fingerprint, tables.revision, self.policy)
            return snapshot.seal(snapshot.State(*header, tables.centroids()), self._key)

    def import_snapshot(self, sealed: bytes, *, allow_rollback: bool = False) -> None:
        """Replace the whole field. An older snapshot would renew spent budgets, so is refused."""
        state = snapshot.unseal(sealed, self._key, self.policy)
        with self._tables() as (tables, _):
            if state.revision < tables.revision and not allow_rollback:
                raise SnapshotError(
                    f"the snapshot has seen {state.revision} outcomes and this field "
                    f"{tables.revision}; importing it would be a rollback"
                )
            for old in tables.centroids():
                tables.put(Centroid(old.id))
            for centroid in state.centroids:
                tables.put(centroid)
            tables.set_revision(state.revision)

    def _coarse(self, cosine: float) -> float:
        step = self._cosine_step
        return min(math.ceil(cosine / step) * step, 1.0) if step else cosine

    @contextmanager
    def _tables(self) -> Iterator[tuple[Tables, float]]:
        with self._store.transaction() as transaction:
            now = float(self._clock())
            tables = Tables(transaction, self.policy, self._key_fingerprint)
            # Before any search: an expired centroid must not take a live one's place in the top k.
            tables.compact(now)
            yield tables, now

    def _verify(self, outcome: Outcome) -> Principal | None:
        try:
            principal = self._verifier(outcome)
        except Exception:
            return None  # a proof that breaks the verifier has proved nothing
        return principal if principal and principal.id and principal.trust_domain else None


def _check(outcome: Outcome, policy: FieldPolicy) -> None:
    for name in ("centroid", "analyser", "idempotency_key"):
        if not 0 < len(getattr(outcome, name).encode()) <= MAX_NAME_BYTES:
            raise ValueError(f"{name} must take 1 to {MAX_NAME_BYTES} bytes")
    if not -1 <= outcome.reward <= 1:
        raise ValueError(f"reward must be from -1 to 1, got {outcome.reward}")
    if not 0 <= outcome.cost <= policy.max_cost:
        raise ValueError(f"cost must be from 0 to {policy.max_cost:g}, got {outcome.cost}")
    if not 1e-6 <= outcome.weight < math.inf:
        raise ValueError(f"weight must be finite and at least 1e-6, got {outcome.weight}")
    if not math.isfinite(outcome.observed_at):
        raise ValueError(f"observed_at must be finite, got {outcome.observed_at}")
