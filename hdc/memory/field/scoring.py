"""From the retrieved centroids' heads to a ranking of analysers."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from hdc.memory.field.centroid import Bucket
from hdc.memory.field.policy import FieldPolicy
from hdc.memory.field.values import Candidate


class Estimate(NamedTuple):
    reward: float
    cost: float
    evidence: float


class Retrieved(NamedTuple):
    analyser: str
    similarity: float
    estimate: Estimate


def estimate(buckets: list[Bucket], policy: FieldPolicy, now: float) -> Estimate:
    """Combine the principals' decayed means, so that no one of them can drag the result far.

    A principal's say is its decayed weight, up to that of one update.
    """
    sums: dict[str, list[float]] = defaultdict(lambda: [0.0, 0.0, 0.0])
    for bucket in buckets:
        decay = max(bucket.decay(policy, now), 1e-100)
        for principal, part in bucket.contributions.items():
            own = sums[principal]
            own[0] += decay * part.weight
            own[1] += decay * part.reward
            own[2] += decay * part.cost
    rows = [(min(w, policy.max_weight), reward / w, cost / w) for w, reward, cost in sums.values()]
    return Estimate(
        reward=_around_median([(reward, say) for say, reward, _ in rows]),
        cost=_median([(cost, say) for say, _, cost in rows]),
        evidence=sum(own[0] for own in sums.values()),
    )


def _around_median(weighted: list[tuple[float, float]]) -> float:
    """Average with Tukey's biweight: a reward a whole point from the median counts for nothing.

    The median alone is as robust, but too noisy with a handful of principals.
    """
    median, (values, weights) = _median(weighted), np.array(weighted).T
    trust = weights * np.maximum(1 - (values - median) ** 2, 0) ** 2
    return float(trust @ values / trust.sum()) if trust.any() else median


def _median(weighted: list[tuple[float, float]]) -> float:
    values, weights = np.array(sorted(weighted)).T
    reached = np.cumsum(weights) / weights.sum()
    # At an exact half the two middle values share it.
    low, high = np.searchsorted(reached, [0.5 - 1e-9, 0.5 + 1e-9])
    return float(values[low] + values[high]) / 2


def rank(heads: list[Retrieved], policy: FieldPolicy) -> tuple[Candidate, ...]:
    """Average each analyser's heads by affinity; ties go to the first name.

    Thin evidence is shrunk toward the mean of all the heads. Shrinking toward zero would favour
    whichever analyser was used most, and forgive old failures more than mild recent ones.
    Cost is not shrunk: a seldom-used analyser is no cheaper for it.
    """
    similarity = np.array([head.similarity for head in heads])
    reward, cost, evidence = np.array([head.estimate for head in heads]).T
    nearness = (similarity - policy.minimum_similarity) / (1 - policy.minimum_similarity)
    prior = np.average(reward, weights=nearness * evidence)
    reward = (evidence * reward + policy.prior_weight * prior) / (evidence + policy.prior_weight)
    penalty = policy.cost_penalty * cost / policy.cost_scale
    score = policy.semantic_weight * similarity + reward - penalty
    affinity = nearness * np.log1p(evidence)
    candidates = []
    for analyser in {head.analyser for head in heads}:
        own = np.array([head.analyser == analyser for head in heads])
        means = np.array([score, reward, cost])[:, own] @ affinity[own] / affinity[own].sum()
        figures = [*means.tolist(), float(nearness[own] @ evidence[own])]
        candidates.append(Candidate(analyser, *figures))
    return tuple(sorted(candidates, key=lambda c: (-round(c.score, 9), c.analyser)))
