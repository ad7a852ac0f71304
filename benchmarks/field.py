"""Field memory's four acceptance gates, on a synthetic replay.

Twelve families of cases share common features, as transactions do. Each family is easy, medium or
hard; an analyser's reward depends on that, with noise. Five principals report the outcomes.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import fmean

import numpy as np

import hdc
from hdc.memory.field import (
    FieldMemory,
    FieldPolicy,
    InMemoryFieldStore,
    Outcome,
    Principal,
    project,
)
from hdc.memory.field.embedding import Embedding
from pipeline.core.config.agent import RoutingConfig
from pipeline.core.messages import Analyser
from pipeline.runtime.routing.analyser_record import SAME_FAMILY, family_of, policy_of
from pipeline.runtime.routing.router import pick

SEEDS = range(100, 110)
FAMILIES, PRINCIPALS, ROUNDS, HELD_OUT = 12, 5, 30, 20
NAMES = ("cheap", "balanced", "frontier")
COSTS = np.array([0.1, 0.6, 2.0])
# Mean reward, by difficulty and analyser.
SKILL = np.array([[0.75, 0.65, 0.7], [0.3, 0.7, 0.7], [-0.1, 0.3, 0.85]])
NOISE = 0.3
UTILITY = SKILL - 0.1 * COSTS
LIES = (-1.0, 0.2)  # blatant and subtle
INTERVAL = 3600.0
SHIPPED = RoutingConfig(outcome_interval_seconds=INTERVAL)

Router = Callable[["World", Embedding, list[str]], str]


@dataclass(frozen=True)
class Label:
    embedding: Embedding
    analyser: int
    reward: float
    principal: str


class World:
    """Cases, a clock, and a field that hears every label."""

    def __init__(self, seed: int, policy: FieldPolicy | None = None) -> None:
        self.random = np.random.default_rng(seed)
        self.difficulty = np.arange(FAMILIES) % 3
        self.labels: list[Label] = []
        self.now = 0.0
        self._common = self._features(8)
        self._own = [self._features(12) for _ in range(FAMILIES)]
        self._held_out = [(f, self.case(f)) for _ in range(HELD_OUT) for f in range(FAMILIES)]
        self.field = FieldMemory(
            InMemoryFieldStore(),
            verifier=lambda outcome: Principal(str(outcome.proof), "team"),
            key=bytes(32),
            clock=lambda: self.now,
            policy=policy or policy_of(SHIPPED),
            cosine_step=SAME_FAMILY,
        )

    def _features(self, count: int) -> np.ndarray:
        return self.random.integers(2**64, size=count, dtype=np.uint64)

    def case(self, family: int) -> Embedding:
        """Four common features, ten of the family's twelve, and three of its own."""
        common = self.random.choice(self._common, 4, replace=False)
        typical = self.random.choice(self._own[family], 10, replace=False)
        features = np.concatenate([common, typical, self._features(3)])
        return project(hdc.encode(features, np.array([0, len(features)]))[0])

    def report(self, family: int, case: Embedding, analyser: int) -> None:
        earned = SKILL[self.difficulty[family], analyser] + NOISE * self.random.standard_normal()
        principal = f"analyst {self.random.integers(PRINCIPALS)}"
        self.hear(Label(case, analyser, float(np.clip(earned, -1, 1)), principal))

    def hear(self, label: Label) -> None:
        self.labels.append(label)
        outcome = Outcome(
            centroid=family_of(self.field, label.embedding),
            embedding=label.embedding,
            analyser=NAMES[label.analyser],
            reward=label.reward,
            cost=float(COSTS[label.analyser]),
            observed_at=self.now,
            idempotency_key=str(len(self.labels)),
            proof=label.principal,
        )
        self.field.update(outcome)

    def replay(self, rounds: int, *, lie: float | None = None) -> "World":
        """One label a family and interval, analysers in turn.

        With `lie`, one principal adds every tenth label, giving the best analyser that reward.
        The honest labels stay the same.
        """
        for turn in range(rounds):
            self.now += INTERVAL
            for family in range(FAMILIES):
                case = self.case(family)
                self.report(family, case, turn % 3)
                if lie is not None and turn % 9 == 8:
                    self.hear(Label(case, self.best(family), lie, "liar"))
        return self

    def best(self, family: int) -> int:
        return int(UTILITY[self.difficulty[family]].argmax())

    def by_field(self, case: Embedding, allowed: list[str]) -> str:
        choice = self.field.choose(case, allowed=allowed)
        return choice.analyser if choice else allowed[0]

    def by_top_k(self, case: Embedding, allowed: list[str]) -> str:
        """The ordinary way: the best mean utility among the k nearest past outcomes."""
        cosines = np.array([label.embedding for label in self.labels]) @ case
        nearest = [self.labels[i] for i in np.argsort(-cosines)[: self.field.policy.retrieval_k]]
        seen: dict[str, list[float]] = {}
        for label in nearest:
            utility = label.reward - 0.1 * COSTS[label.analyser]
            seen.setdefault(NAMES[label.analyser], []).append(utility)
        return max(allowed, key=lambda name: fmean(seen.get(name, [-np.inf])))

    def utility(self, route: Router, *, budgeted: bool = False) -> float:
        """Mean utility on new cases. A budget is what a perfect router would spend."""
        families = [family for family, _ in self._held_out]
        left = sum(COSTS[self.best(family)] for family in families) + (1e-9 if budgeted else np.inf)
        total = 0.0
        for done, (family, case) in enumerate(self._held_out, 1):
            spare = left - COSTS[0] * (len(families) - done)
            allowed = [name for name, cost in zip(NAMES, COSTS, strict=True) if cost <= spare]
            analyser = NAMES.index(route(self, case, allowed))
            left -= COSTS[analyser]
            total += UTILITY[self.difficulty[family], analyser]
        return total / len(families)

    def share_right(self) -> float:
        families = list(range(FAMILIES)) * 5
        return fmean(
            self.by_field(self.case(f), list(NAMES)) == NAMES[self.best(f)] for f in families
        )


def membership_auc(world: World) -> float:
    """Tell recorded cases from new ones by the more telling of their score and their evidence."""

    def scores(cases: Iterable[Embedding]) -> np.ndarray:
        best = [choice and choice.candidates[0] for choice in map(world.field.choose, cases)]
        figures = [(one.score, one.evidence) if one else (-9, 0) for one in best]
        return np.array(figures).reshape(-1, FAMILIES, 2)

    members = scores(label.embedding for label in world.labels)
    strangers = scores(world.case(i % FAMILIES) for i in range(len(world.labels)))
    # The attacker compares like with like: cases of one family.
    # A tie is a guess, and a figure that is lower for members tells as much as one that is higher.
    leads = np.sign(members[:, None] - strangers[None]).mean(axis=(0, 1, 2))
    return float(0.5 + np.abs(leads).max() / 2)


def best_recovery(seed: int, trials: int = 2000) -> float:
    """The share right if told of the change, by plain means of the 16 labels that follow it."""
    random, given = np.random.default_rng(seed), np.arange(16) % 3
    noise = NOISE * random.standard_normal((trials, len(SKILL), len(given)))
    earned = np.clip(SKILL[:, given] + noise, -1, 1) - 0.1 * COSTS[given]
    means = np.stack([earned[..., given == analyser].mean(-1) for analyser in range(3)], -1)
    return float((means.argmax(-1) == UTILITY.argmax(-1)).mean())


def recovery(world: World, *, own_choices: bool) -> float:
    """Change every family's difficulty, give it 16 labels, and count the right choices."""
    world.difficulty = (world.difficulty + 1) % 3
    if not own_choices:
        return world.replay(16).share_right()
    analysers = [Analyser(name=name) for name in NAMES]
    for _ in range(16):
        world.now += INTERVAL
        for family in range(FAMILIES):
            case = world.case(family)
            name, _ = pick(analysers, world.field.choose(case), SHIPPED.exploration)
            world.report(family, case, NAMES.index(name))
    return world.share_right()


def measure(seed: int) -> dict[str, float]:
    clean = World(seed).replay(ROUNDS)
    poisoned = [World(seed).replay(ROUNDS, lie=lie) for lie in LIES]
    unscaled = World(seed, FieldPolicy(minimum_similarity=clean.field.policy.minimum_similarity))

    def points_lost(route: Router) -> float:
        return 100 * (clean.utility(route) - min(world.utility(route) for world in poisoned))

    lift = clean.utility(World.by_field, budgeted=True) / clean.utility(
        World.by_top_k, budgeted=True
    )
    return {
        "lift over top-k, % (gate: 5 or more)": 100 * (lift - 1),
        "membership inference, AUC (gate: 0.55 or less)": membership_auc(clean),
        "points lost to the worse lie (gate: under 5)": points_lost(World.by_field),
        "  top-k loses": points_lost(World.by_top_k),
        "right before the drift, %": 100 * clean.share_right(),
        "right 16 labels after it, % (gate: 90 or more)": 100 * recovery(clean, own_choices=False),
        "  if told of the change": 100 * best_recovery(seed),
        "  with labels only on its own choices": 100
        * recovery(World(seed).replay(ROUNDS), own_choices=True),
        "  with windows of days, not of labels": 100
        * recovery(unscaled.replay(ROUNDS), own_choices=False),
    }


def main() -> None:
    runs = [measure(seed) for seed in SEEDS]
    print(f"Field memory, synthetic replay: mean (least to most) of {len(runs)} seeds")
    for name in runs[0]:
        figures = [run[name] for run in runs]
        print(f"{name:50} {fmean(figures):6.2f} ({min(figures):.2f} to {max(figures):.2f})")
