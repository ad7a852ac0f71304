"""Give a transaction its tier under the day's budget, and an analyser that the tier allows."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from hdc.memory.field import Choice
from hdc.memory.field.embedding import Embedding
from pipeline.core.config import GolemConfig
from pipeline.core.cortex import CorticalSnapshot
from pipeline.core.messages import Analyser
from pipeline.core.tiers import CognitiveTier, deliberation_threshold, surprise_of, tier_for
from pipeline.runtime.routing.analyser_record import AnalyserRecord, embed
from pipeline.runtime.routing.results import Route

# An analyser with no record gets a try once the best has less reward or more evidence than this.
_GOOD_ENOUGH, _WELL_KNOWN = 0.5, 3
# Keeps the surprise of a record-breaking alert finite.
_LEAST_RANK = 0.01


def daily_budget(config: GolemConfig) -> float:
    return min(config.heartbeat.max_daily_cost_usd, config.inference.daily_budget_usd)


def pick(allowed: Sequence[Analyser], choice: Choice | None, exploration: float) -> tuple[str, str]:
    """Give an analyser and the reason.

    The field only exploits, so here thin evidence earns the benefit of the doubt. Evidence
    decays, which brings a neglected analyser up for another try.
    """
    standing = {c.analyser: c for c in choice.candidates} if choice else {}
    by_default = sorted(allowed, key=lambda a: (-a.tier, a.cost_usd, a.name))
    untried = [a.name for a in by_default if a.name not in standing]
    if choice is None:
        return untried[0], "no outcomes for such transactions yet, so the highest tier allowed"
    hopes = {c.analyser: c.score + exploration / math.sqrt(c.evidence) for c in choice.candidates}
    best = standing[choice.analyser]
    if untried and exploration and (best.reward < _GOOD_ENOUGH or best.evidence > _WELL_KNOWN):
        return untried[0], "exploring: it has no outcomes for such transactions"
    if choice.held:
        return choice.analyser, "kept by hysteresis"
    hopeful = max(hopes, key=hopes.__getitem__)
    if hopeful != choice.analyser:
        return hopeful, "exploring: its record on such transactions is thin"
    return choice.analyser, "best record on such transactions"


class Router:
    def __init__(self, config: GolemConfig, record: AnalyserRecord) -> None:
        self._config = config
        self._record = record
        self._previous: tuple[str, Embedding] | None = None

    def route(
        self,
        row: Mapping[str, Any],
        analysers: Sequence[Analyser],
        alert_scores: Sequence[float],
        state: CorticalSnapshot,
    ) -> Route:
        """`alert_scores` are those of the chain's recent alerts, against which the row ranks."""
        above = sum(score > row["score"] for score in alert_scores)
        surprise = surprise_of((above + _LEAST_RANK) / (len(alert_scores) + _LEAST_RANK))
        threshold = deliberation_threshold(
            self._config.heartbeat.base_deliberation_threshold,
            confidence=state.aggregate_accuracy,
            vitality=state.vitality,
            arousal=state.arousal,
        )
        spent, wanted = self._record.spending.spent_today(), tier_for(surprise, threshold)
        tier = min(wanted, self._ceiling(spent))
        left = max(round(daily_budget(self._config) - spent, 9), 0.0)
        allowed = [a for a in analysers if a.tier <= tier and a.cost_usd <= left]
        if allowed:
            analyser, why = self._choose(row, allowed)
        elif analysers:
            analyser, why = None, "no analyser fits this tier and budget"
        else:
            analyser, why = None, "no working extension offers an analyser; see routing.rules"
        return Route(
            hash=row["hash"],
            chain_id=row["chain_id"],
            tier=int(tier),
            surprise=surprise,
            threshold=threshold,
            analyser=analyser,
            why=why if tier == wanted else f"lowered from {wanted.name} by the budget; {why}",
            budget_left_usd=left,
        )

    def _ceiling(self, spent: float) -> CognitiveTier:
        budget = daily_budget(self._config)
        if spent >= budget:
            return CognitiveTier.T0
        soft_cap = self._config.heartbeat.cost_soft_cap_threshold * budget
        return CognitiveTier.T1 if spent >= soft_cap else CognitiveTier.T2

    def _choose(self, row: Mapping[str, Any], allowed: list[Analyser]) -> tuple[str, str]:
        if len(allowed) == 1:
            return allowed[0].name, "the only analyser that fits"
        embedding, choice = embed(row["features"]), None
        if self._record.lmdb.exists:
            with self._record.field() as field:
                names = [a.name for a in allowed]
                choice = field.choose(embedding, allowed=names, previous=self._previous)
        analyser, why = pick(allowed, choice, self._config.routing.exploration)
        self._previous = analyser, embedding
        return analyser, why
