"""What the memory verbs return. Times are chain time in Unix seconds."""

from typing import Literal

import msgspec

Stage = Literal["staging", "long_term", "stored"]  # "stored" is in the store, and no episode


class Found(msgspec.Struct, frozen=True):
    """A transaction that fits a description."""

    hash: str
    chain_id: int
    block_number: int
    time: int | None
    protocol: str | None
    score: float
    concepts: list[str]  # every word that describes it, asked for or not
    match: float  # cosine with the description: 1 when it holds nothing else
    kind: str | None = None
    usd: float | None = None  # at stake


class FeatureShift(msgspec.Struct, frozen=True):
    """The share of transactions with a feature, before and after."""

    feature: str
    before: float
    after: float

    def __str__(self) -> str:
        return f"{self.feature} {self.before:.0%} → {self.after:.0%}"


class Drift(msgspec.Struct, frozen=True):
    """One window of traffic, compared with those before it."""

    chain_id: int
    protocol: str | None  # None for the whole chain
    time: int  # when the window closed
    from_block: int
    to_block: int
    severity: Literal["healthy", "warning", "critical"]
    distance: float  # beyond what sampling explains
    p_value: float
    trend: float | None  # the change in distance since the last window
    transactions: int  # those sampled from the window
    moved: list[FeatureShift]  # largest first; empty when healthy
    kinds: list[FeatureShift] = []  # likewise
    protocols: list[FeatureShift] = []
    example: str | None = None  # the hash of a transaction of the sort that grew


class Period(msgspec.Struct, frozen=True):
    """A stretch of one chain: a regime, or a time when the terms of `when` held."""

    chain_id: int
    from_time: int
    to_time: int
    from_block: int
    to_block: int
    signals: dict[str, str | None]  # the level held longest; None is unknown
    name: str  # the nearest named regime, else the signals that stand out
    similarity: float | None  # cosine with the named regime, None if there is none near
    latest: dict[str, str | None] | None = None  # the last window's levels, in the open regime


class Attention(msgspec.Struct, frozen=True):
    """The signal weights that come back with a regime."""

    chain_id: int
    regime: str
    weights: dict[str, float]


class RecalledEpisode(msgspec.Struct, frozen=True):
    """A past incident, told by one of its transactions, or a labelled case."""

    hash: str
    chain_id: int
    block_number: int | None
    time: int | None
    stage: Stage
    label: str | None
    note: str | None
    protocol: str | None
    concepts: list[str]
    strength: float
    similarity: float | None  # cosine with the cue, if there was one
    confidence: float | None  # similarity × strength
    completed: bool  # staging filled a gap in long-term memory
    labels: list[str] = []  # `label` is the first
    summary: str | None = None
    kind: str | None = None
    usd: float | None = None  # at stake
    severity: str | None = None  # None if it raised no alert
    incident: str | None = None
    alerts: int = 0  # the incident's transactions that raised one


class Advice(msgspec.Struct, frozen=True):
    """How a strategy has done in a regime."""

    strategy: str
    regime: str
    fit: float  # -1 to 1, shrunk towards 0 when outcomes are few
    mean_outcome: float
    outcomes: int


class Verdict(msgspec.Struct, frozen=True):
    voter: str
    position: str
    confidence: float
    trust: float


class Consensus(msgspec.Struct, frozen=True):
    """The merged verdicts on one case."""

    case: str
    position: str | None  # None on a tie
    share: float
    disagreement: float  # 0 when unanimous, 1 on a tie
    shares: dict[str, float]
    verdicts: list[Verdict]
    outcome: str | None  # what the case turned out to be, once settled
    labels: list[str] = []  # those that settling gave its transaction


class Legacy(msgspec.Struct, frozen=True):
    """What a legacy file holds."""

    path: str
    size_bytes: int
    generations: int
    lessons: int
    regimes: int
    strategies: int
    new_generations: int  # those that an import added to this store


class AncestorSighting(msgspec.Struct, frozen=True):
    lesson: str
    generations_back: int
    likeness: float  # estimated cosine with the ancestor's transaction


class Familiarity(msgspec.Struct, frozen=True):
    """What the memories say of one transaction, for `explain`."""

    verdict: Literal["familiar", "new mix", "unknown"]
    novelty: float  # 0 is a repeat, 1 is made of unknown parts
    unknown_parts: list[str]
    concepts: list[str]
    ancestors: list[AncestorSighting]
    lines: list[str]  # the same in plain words
