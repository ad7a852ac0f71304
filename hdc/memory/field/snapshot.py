"""A field as canonical JSON under HMAC-SHA-256: {"hmac": ..., "state": {...}}."""

import hmac
import math

import msgspec
import numpy as np

from hdc.memory.field.centroid import TOLERANCE, Bucket, Centroid
from hdc.memory.field.embedding import from_bytes
from hdc.memory.field.policy import FieldPolicy

VERSION = 1
MAX_BYTES = 16 * 2**20
MAX_SCALARS = 1_000_000
MAX_NAME_BYTES = 200


class SnapshotError(ValueError):
    """A snapshot or a stored field is damaged, foreign, too large or too old. Nothing changed."""


class State(msgspec.Struct):
    version: int
    key_fingerprint: str
    revision: int  # counts the updates kept
    policy: FieldPolicy
    centroids: list[Centroid]


class _Envelope(msgspec.Struct, forbid_unknown_fields=True):
    hmac: str
    state: msgspec.Raw


class _Preamble(msgspec.Struct):
    version: int
    key_fingerprint: str


def keyed_hash(key: bytes, *parts: str) -> str:
    """Name something without showing it. The first part says what kind of thing it is."""
    return hmac.digest(key, msgspec.msgpack.encode(parts), "sha256")[:16].hex()


def _signature(key: bytes, state: bytes) -> str:
    return hmac.digest(key, b"field snapshot\0" + state, "sha256").hex()


def seal(state: State, key: bytes) -> bytes:
    """Encode a state, unless `unseal` would refuse it."""
    _validate(state)
    body = msgspec.json.encode(state, order="sorted")
    sealed = msgspec.json.encode(_Envelope(_signature(key, body), msgspec.Raw(body)))
    _require(len(sealed) <= MAX_BYTES, "is over 16 MiB")
    return sealed


def unseal(sealed: bytes, key: bytes, policy: FieldPolicy) -> State:
    _require(len(sealed) <= MAX_BYTES, "is over 16 MiB")
    try:
        envelope = msgspec.json.decode(sealed, type=_Envelope)
        preamble = msgspec.json.decode(envelope.state, type=_Preamble)
        _require(preamble.version == VERSION, f"has version {preamble.version}, not {VERSION}")
        _require(preamble.key_fingerprint == keyed_hash(key, "key"), "was made under another key")
        expected = _signature(key, bytes(envelope.state)).encode()
        _require(hmac.compare_digest(envelope.hmac.encode(), expected), "was altered or damaged")
        state = msgspec.json.decode(envelope.state, type=State)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise SnapshotError(f"this is not a whole field snapshot: {error}") from None
    theirs = msgspec.structs.asdict(state.policy)
    differing = [name for name, value in theirs.items() if value != getattr(policy, name)]
    _require(not differing, f"was made under another policy: {', '.join(differing)}")
    _validate(state)
    return state


def _require(holds: object, problem: str) -> None:
    if not holds:
        raise SnapshotError(f"the snapshot {problem}")


def _validate(state: State) -> None:
    policy, centroids = state.policy, state.centroids
    buckets = [b for centroid in centroids for head in centroid.heads.values() for b in head]
    scalars = sum(policy.dimension + 2 + 4 * len(b.contributions) for b in buckets)
    scalars += sum(1 + 5 * len(centroid.receipts) for centroid in centroids)
    _require(scalars <= MAX_SCALARS, f"holds {scalars:,} numbers; the limit is {MAX_SCALARS:,}")
    _require(len(centroids) <= policy.max_centroids, "has too many centroids")
    _require(len({centroid.id for centroid in centroids}) == len(centroids), "repeats a centroid")
    for centroid in centroids:
        _validate_centroid(centroid, policy)
    for bucket in buckets:
        _validate_bucket(bucket, policy)


def _validate_centroid(centroid: Centroid, policy: FieldPolicy) -> None:
    receipts = centroid.receipts
    names = (centroid.id, *centroid.heads)
    _require(all(0 < len(name.encode()) <= MAX_NAME_BYTES for name in names), "has a bad name")
    _require(receipts or centroid.heads, "has an empty centroid")
    _require(len(centroid.heads) <= policy.max_heads, "has too many heads")
    _require(len({r.principal for r in receipts}) <= policy.max_subjects, "has too many principals")
    _require(len(receipts) <= policy.max_markers, "has too many receipts")
    _require(len({r.marker for r in receipts}) == len(receipts), "repeats a receipt")
    _require(all(0 < r.weight <= policy.max_weight for r in receipts), "has an overweight update")
    for head in centroid.heads.values():
        _require(0 < len({b.start for b in head}) == len(head), "repeats or lacks a bucket")
    times = np.array([r.accepted_at for r in receipts])
    weights = np.array([r.weight for r in receipts])
    for owners, cap in (
        (np.array([r.principal for r in receipts]), policy.principal_cap),
        (np.array([r.domain for r in receipts]), policy.domain_cap),
        (np.zeros(len(receipts)), policy.aggregate_cap),
    ):
        for own in (owners == owner for owner in np.unique(owners)):
            spent = _most_in_a_window(times[own], weights[own], policy.influence_window)
            _require(spent <= cap + TOLERANCE, "exceeds an influence budget of this policy")


def _most_in_a_window(times: np.ndarray, weights: np.ndarray, window: float) -> float:
    order = np.argsort(times)
    totals = np.concatenate([[0], np.cumsum(weights[order])])
    starts = np.searchsorted(times[order], times[order] - window, side="right")
    return float((totals[1:] - totals[starts]).max())


def _validate_bucket(bucket: Bucket, policy: FieldPolicy) -> None:
    start = bucket.updated_at // policy.bucket_size * policy.bucket_size
    _require(math.isclose(start, bucket.start, rel_tol=1e-12), "has buckets of another size")
    _require(len(bucket.embedding) == 4 * policy.dimension, "has an embedding of another size")
    length = np.linalg.norm(from_bytes(bucket.embedding))
    consistent = bool(bucket.contributions and length <= 1.001 * bucket.weight)
    for part in bucket.contributions.values():
        bound = part.weight * (1 + TOLERANCE)
        in_range = abs(part.reward) <= bound and 0 <= part.cost <= bound * policy.max_cost
        consistent = consistent and part.weight > 0 and in_range
    _require(consistent, "has sums that its weights cannot give")
