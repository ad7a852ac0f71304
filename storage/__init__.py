"""Tiers, index, commit and recovery, SQL."""

from storage.batch import Batch
from storage.errors import (
    DamageError,
    DiskError,
    IncompatibleStoreError,
    QueryError,
    ShardBusyError,
    StorageError,
)
from storage.values import Alert, Control, Counts, Gap, Limits, SqlResult

__all__ = [
    "Alert",
    "Batch",
    "Control",
    "Counts",
    "DamageError",
    "DiskError",
    "Gap",
    "IncompatibleStoreError",
    "Limits",
    "QueryError",
    "ShardBusyError",
    "SqlResult",
    "StorageError",
]
