import hmac
import json

import numpy as np
import pytest

import hdc
from hdc.memory.field import (
    FieldMemory,
    FieldPolicy,
    InMemoryFieldStore,
    Outcome,
    Principal,
    SnapshotError,
    UpdateStatus,
    project,
)

KEY = bytes(range(32))
HOUR, DAY = 3600, 86_400
EAST, NORTH = [1, 0, 0], [0, 1, 0]


def verify(outcome):
    if outcome.proof == "explode":
        raise RuntimeError
    name, _, domain = outcome.proof.partition("@")
    return Principal(name, domain or "team") if name != "forger" else None


class Field(FieldMemory):
    """A field with a clock to set, and a short way to report."""

    def __init__(self, policy=None, *, key=KEY, store=None, cosine_step=0, **changes):
        self.now, self.sent, self.store = 100.0 * DAY, 0, store or InMemoryFieldStore()
        policy = policy or FieldPolicy(**{"dimension": 3, "minimum_support": 1, **changes})
        super().__init__(
            self.store,
            verifier=verify,
            key=key,
            clock=lambda: self.now,
            policy=policy,
            cosine_step=cosine_step,
        )

    def tell(self, analyser="cheap", reward=0.5, by="ann", **changes):
        self.sent += 1
        fields = {"centroid": "swaps", "embedding": EAST, "cost": 0, "observed_at": self.now}
        fields |= {"idempotency_key": str(self.sent), **changes}
        return self.update(Outcome(analyser=analyser, reward=reward, proof=by, **fields)).value

    def best(self, embedding=EAST, **options):
        choice = self.choose(embedding, **options)
        return choice and choice.analyser


@pytest.mark.parametrize(
    ("policy", "second", "status"),
    [
        ({}, {}, "accepted"),
        ({"minimum_support": 2}, {}, "privacy-buffered"),
        ({"minimum_domains": 2}, {"by": "bob"}, "privacy-buffered"),
        ({}, {"embedding": [-1, 0, 0]}, "privacy-buffered"),
        ({}, {"idempotency_key": "1"}, "duplicate"),
        ({}, {"idempotency_key": "1", "by": "bob"}, "accepted"),
        ({}, {"by": "forger"}, "verification-failed"),
        ({}, {"by": "explode"}, "verification-failed"),
        ({"principal_cap": 1}, {}, "principal-cap"),
        ({"principal_cap": 1}, {"centroid": "loans"}, "accepted"),
        ({"domain_cap": 1}, {"by": "bob"}, "trust-domain-cap"),
        ({"aggregate_cap": 1}, {"by": "bob@other"}, "aggregate-cap"),
        ({"max_centroids": 1}, {"centroid": "loans"}, "cardinality-cap"),
        ({"max_heads": 1}, {"analyser": "frontier"}, "cardinality-cap"),
        ({"max_subjects": 1}, {"by": "bob"}, "cardinality-cap"),
        ({"max_markers": 1}, {}, "cardinality-cap"),
        ({}, {"observed_at": 70 * DAY}, "stale"),
        ({}, {"observed_at": 100 * DAY + 301}, "stale"),
        # The order of the checks.
        ({}, {"observed_at": 0, "by": "forger"}, "stale"),
        ({"max_markers": 1}, {"idempotency_key": "1"}, "duplicate"),
        ({"max_markers": 1, "principal_cap": 1}, {}, "cardinality-cap"),
        ({"principal_cap": 1, "domain_cap": 1}, {}, "principal-cap"),
    ],
)
def test_status_of_a_second_update(policy, second, status):
    field = Field(**policy)
    field.tell()
    before = field.export_snapshot()
    assert field.tell(**second) == status
    assert (field.export_snapshot() != before) == UpdateStatus(status).kept


@pytest.mark.parametrize(
    "bad",
    [
        {"reward": 1.5},
        {"reward": float("nan")},
        {"cost": -1},
        {"weight": 0},
        {"observed_at": float("inf")},
        {"embedding": [0, 0, 0]},
        {"embedding": [1, 0]},
        {"analyser": ""},
    ],
)
def test_a_malformed_outcome_is_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        Field().tell(**bad)


def test_an_update_gets_the_smallest_budget_left_and_budgets_renew():
    field = Field(principal_cap=1.25, influence_window=DAY)
    statuses = [field.tell(weight=50), field.tell(), field.tell(observed_at=field.now - 2 * DAY)]
    assert statuses == ["accepted", "accepted", "principal-cap"]
    assert field.heads()[0].evidence == 1.25
    field.now += DAY
    assert field.tell() == "accepted"


def test_a_repeat_is_refused_for_as_long_as_it_is_fresh():
    field = Field(idempotency_window=HOUR, influence_window=HOUR)
    repeat = {"idempotency_key": "receipt", "observed_at": field.now}
    field.tell(**repeat)
    field.now += 29 * DAY
    assert field.tell(**repeat) == "duplicate"


def test_a_quarantined_head_neither_routes_nor_moves_its_centroid():
    field = Field(minimum_support=2)
    assert [field.tell(), field.best(), field.tell(by="bob")] == [
        "privacy-buffered",
        None,
        "accepted",
    ]
    before = field.choose(EAST)
    field.tell("frontier", 1, embedding=NORTH)
    assert field.choose(EAST) == before
    assert field.best(NORTH) is None
    assert [head.quarantined for head in field.heads()] == [False, True]


def test_one_retrieved_centroid_brings_all_its_heads():
    field = Field(retrieval_k=1)
    for analyser, reward in [("a", 0.1), ("b", 0.9), ("c", 0.5)]:
        field.tell(analyser, reward)
    assert [c.analyser for c in field.choose(EAST).candidates] == ["b", "c", "a"]
    assert field.best(allowed=["a", "c"]) == "c"
    assert field.best(allowed=[]) is None


def test_score_is_similarity_and_reward_less_cost_and_ties_go_by_name():
    field = Field(cost_scale=2)
    field.tell("b", 0.8, cost=3)
    field.tell("a", 0.8, cost=3)
    first, second = field.choose([3, 4, 0]).candidates
    assert (first.analyser, second.analyser) == ("a", "b")
    assert first.score == pytest.approx(0.25 * 0.6 + 0.8 - 0.1 * 3 / 2)


@pytest.mark.parametrize(("step", "hidden"), [(0, False), (0.5, True)])
def test_coarse_cosines_hide_a_recorded_case_among_its_family(step, hidden):
    field = Field(cosine_step=step)
    field.tell()
    recorded, new, distant = map(field.choose, (EAST, [4, 3, 0], [1, 3, 0]))
    assert (recorded == new) == hidden
    assert distant.candidates[0].evidence < new.candidates[0].evidence


def test_the_nearer_family_decides():
    field = Field()
    for centroid, embedding, sign in [("swaps", EAST, 1), ("loans", NORTH, -1)]:
        field.tell("cheap", 0.8 * sign, centroid=centroid, embedding=embedding)
        field.tell("frontier", -0.8 * sign, centroid=centroid, embedding=embedding)
    assert (field.best([3, 1, 0]), field.best([1, 3, 0])) == ("cheap", "frontier")
    assert field.nearest_centroid([1, 3, 0], at_least=0.9) == "loans"
    assert field.nearest_centroid([1, 1, 0], at_least=0.9) is None


def test_evidence_halves_and_an_expired_centroid_hides_no_live_one():
    field = Field(retrieval_k=1)
    field.tell("old")
    field.now += 7 * DAY
    assert field.heads()[0].evidence == pytest.approx(0.5)
    field.tell("live", centroid="loans", embedding=[1, 1, 0])
    field.now += 24 * DAY
    assert field.best() == "live"
    field.now += 30 * DAY
    assert (field.compact(), field.compact()) == (1, 0)
    assert json.loads(field.export_snapshot())["state"]["centroids"] == []


@pytest.mark.parametrize(
    ("margin", "last_query", "chosen"),
    [(0, EAST, "b"), (0.2, EAST, "a"), (0.01, EAST, "b"), (0.2, [1, 1, 0], "b")],
)
def test_hysteresis_needs_a_close_score_and_a_like_query(margin, last_query, chosen):
    field = Field(hysteresis_margin=margin)
    field.tell("a", 0.5)
    field.tell("b", 0.6)
    assert field.best(previous=("a", last_query)) == chosen


@pytest.mark.parametrize(("scaled", "after"), [(False, "a"), (True, "b")])
def test_only_windows_scaled_to_the_stream_follow_a_flip_in_16_labels(scaled, after):
    field = Field(FieldPolicy.for_stream(HOUR, dimension=3) if scaled else FieldPolicy(dimension=3))
    for hour in range(64):
        field.now += HOUR
        good = "a" if hour < 48 else "b"
        analyser = "ab"[hour % 2]
        field.tell(analyser, 0.8 if analyser == good else -0.8, by=f"analyst {hour % 5}")
    assert field.best() == after


def test_one_principal_cannot_sink_a_head():
    field = Field(domain_cap=100)
    for label in range(27):
        field.tell("good", 0.8, by=f"honest {label % 9}")
        field.tell("rival", 0.65, by=f"other {label % 9}")
    assert [field.tell("good", -1, by="liar") for _ in range(3)] == ["accepted"] * 3
    assert field.best() == "good"  # the plain mean, 0.62, would lose


def test_volume_does_not_beat_quality():
    field = Field()
    for label in range(12):
        field.tell(*(("busy", 0.8) if label < 9 else ("better", 0.9)), by=f"analyst {label}")
    assert field.best() == "better"


def test_age_does_not_excuse_failure():
    field = Field()
    field.tell("failed", -1)
    field.now += 28 * DAY
    field.tell("poor", -0.3)
    assert field.best() == "poor"


def test_projection_keeps_cosines():
    features = np.random.default_rng(3).integers(2**64, size=20, dtype=np.uint64)
    one, other = hdc.bundle(hdc.items(features[:15])), hdc.bundle(hdc.items(features[5:]))
    cosine = 2 * hdc.similarity(one, other) - 1
    assert cosine > 0.4
    assert project(one) @ project(other) == pytest.approx(cosine, abs=0.12)


def filled(**options):
    field = Field(**options)
    field.tell("cheap", 0.2, by="ann@private-domain", idempotency_key="private-receipt")
    field.tell("frontier", 0.9, by="bob", cost=1.5)
    return field


def test_a_snapshot_is_canonical_and_carries_choices_and_receipts():
    sealed, copy = filled().export_snapshot(), Field()
    copy.tell(centroid="replaced")
    copy.import_snapshot(sealed)
    assert sealed == filled().export_snapshot() == copy.export_snapshot()
    assert copy.choose(EAST) == filled().choose(EAST)
    assert copy.tell(idempotency_key="private-receipt") == "duplicate"
    assert b"private" not in sealed


def resigned(change):
    state = json.loads(filled().export_snapshot())["state"]
    change(state, state["centroids"][0])
    body = json.dumps(state).encode()
    signature = hmac.digest(KEY, b"field snapshot\0" + body, "sha256").hex()
    return b'{"hmac":"%s","state":%s}' % (signature.encode(), body)


def first_sums(centroid):
    return next(iter(centroid["heads"]["cheap"][0]["contributions"].values()))


def overspend(state, centroid):
    centroid["receipts"] = [{**centroid["receipts"][0], "marker": str(n)} for n in range(4)]


@pytest.mark.parametrize(
    ("make", "problem"),
    [
        (lambda: filled().export_snapshot().replace(b"0.9", b"0.1"), "altered"),
        (lambda: filled().export_snapshot()[:-9], "not a whole"),
        (lambda: b"\xff\x00", "not a whole"),
        (lambda: b" " * (2**24 + 1), "16 MiB"),
        (lambda: filled(key=bytes(32)).export_snapshot(), "another key"),
        (lambda: filled(principal_cap=9).export_snapshot(), "another policy: principal_cap"),
        (lambda: resigned(lambda state, _: state.update(version=2)), "version 2"),
        (lambda: resigned(lambda state, c: state["centroids"].append(c)), "repeats a centroid"),
        (lambda: resigned(lambda _, c: first_sums(c).update(reward=5)), "sums"),
        (lambda: resigned(lambda _, c: c["heads"]["cheap"][0].update(start=1)), "buckets"),
        (lambda: resigned(overspend), "influence budget"),
    ],
)
def test_a_bad_snapshot_changes_nothing(make, problem):
    field = Field()
    field.tell()
    before = field.export_snapshot()
    with pytest.raises(SnapshotError, match=problem):
        field.import_snapshot(make())
    assert field.export_snapshot() == before


def test_an_older_snapshot_needs_consent():
    field = filled()
    old = field.export_snapshot()
    field.tell()
    with pytest.raises(SnapshotError, match="rollback"):
        field.import_snapshot(old)
    field.import_snapshot(old, allow_rollback=True)
    assert field.export_snapshot() == old


def test_export_refuses_what_import_would():
    field = Field(dimension=10_240)
    for family in range(98):
        field.tell(centroid=str(family), embedding=np.ones(10_240))
    with pytest.raises(SnapshotError, match="limit is 1,000,000"):
        field.export_snapshot()


def test_a_store_follows_a_new_policy_but_not_a_new_key():
    store = filled(minimum_support=3).store
    assert Field(store=store, minimum_support=3).best() is None
    assert Field(store=store).best() == "frontier"
    with pytest.raises(SnapshotError, match="another key"):
        Field(store=store, key=bytes(32)).best()
    with pytest.raises(ValueError, match="32 bytes"):
        Field(key=b"short")
