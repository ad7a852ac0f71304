"""What a backtest returns."""

import msgspec


class IncidentRank(msgspec.Struct, frozen=True, kw_only=True):
    """How high an incident's best transaction ranked on its chain.

    A rank is 1 plus the number of ordinary transactions, those in no incident, that scored as high
    or higher. Each ranking takes its own best transaction. An incident with no stored transaction
    has no ranks.
    """

    incident: str
    chain_id: int | None = None
    hash: str | None = None  # the transaction that Golem ranked highest
    rank: int | None = None
    out_of: int | None = None  # the ordinary transactions, and this one
    score: float | None = None
    alert: bool = False  # whether any of its transactions raised one
    alerted: tuple[str, ...] = ()  # those that did, the highest first
    gas_rank: int | None = None
    log_count_rank: int | None = None
    isolation_forest_rank: int | None = None  # needs scikit-learn
    missing: tuple[str, ...] = ()  # listed hashes that the store lacks
