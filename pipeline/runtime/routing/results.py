"""What the routing verbs return."""

import msgspec


class Route(msgspec.Struct, frozen=True, kw_only=True):
    """Where a transaction goes and, once it is analysed, what came back."""

    hash: str
    chain_id: int
    tier: int  # after the budget
    surprise: float
    threshold: float  # T1 from here, T2 from twice this
    analyser: str | None
    why: str
    budget_left_usd: float
    important: bool | None = None
    label: str | None = None


class FieldUpdate(msgspec.Struct, frozen=True, kw_only=True):
    hash: str
    analyser: str
    family: str
    status: str
    kept: bool


class FieldChoice(msgspec.Struct, frozen=True, kw_only=True):
    """One analyser's standing for a transaction."""

    hash: str
    analyser: str
    score: float
    reward: float
    cost_usd: float
    evidence: float


class FieldHead(msgspec.Struct, frozen=True, kw_only=True):
    """One analyser's record on one family of transactions."""

    family: str
    analyser: str
    reward: float
    cost_usd: float
    evidence: float  # outcomes, decayed by age
    support: int  # distinct authors
    quarantined: bool
