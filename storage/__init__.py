"""Tiers, index, commit and recovery, SQL."""

from storage.admission import Admission
from storage.batch import Batch
from storage.errors import (
    DamageError,
    DiskError,
    IncompatibleStoreError,
    QueryError,
    ShardBusyError,
    StorageError,
)
from storage.store import Store
from storage.values import Alert, Control, Counts, Gap, Limits, Problem, SqlResult
from storage.writer import ShardWriter

__all__ = [
    "Admission",
    "Alert",
    "Batch",
    "Control",
    "Counts",
    "DamageError",
    "DiskError",
    "Gap",
    "IncompatibleStoreError",
    "Limits",
    "Problem",
    "QueryError",
    "ShardBusyError",
    "ShardWriter",
    "SqlResult",
    "StorageError",
    "Store",
]
