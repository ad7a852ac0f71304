"""What one commit did, for the runtime and the drivers."""

from dataclasses import dataclass, field

from pipeline.learning.learner import Notice
from storage import Alert, Batch, Counts


@dataclass(frozen=True)
class ChainNotice:
    chain_id: int
    notice: Notice


@dataclass(frozen=True)
class Report:
    shard: int
    batch: Batch = field(default_factory=Batch.empty)  # the records that brought something
    # The same rows with their prices, kinds, `seq` and `score`; None if some were stored before.
    stored: Batch | None = None
    counts: Counts = field(default_factory=Counts)
    scored: int = 0
    notices: tuple[ChainNotice, ...] = ()  # in order; a merge of the index has chain 0
    alerts: tuple[Alert, ...] = ()  # raised and withdrawn
    seconds: dict[str, float] = field(default_factory=dict)  # by stage, for metrics only
