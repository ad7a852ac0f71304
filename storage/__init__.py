"""Tiers, index, commit and recovery, SQL.

Programs reach a store through `pipeline.Grimoire`. Only the values that its verbs take and give,
and the errors of `storage.index`, are promised.
"""

from storage.admission import Admission as Admission
from storage.batch import Batch as Batch
from storage.errors import DamageError, DiskError, StorageError
from storage.errors import IncompatibleStoreError as IncompatibleStoreError
from storage.errors import QueryError as QueryError
from storage.errors import ShardBusyError as ShardBusyError
from storage.store import Store as Store
from storage.values import Alert as Alert
from storage.values import Control as Control
from storage.values import Counts as Counts
from storage.values import Gap, Limits, Problem, SqlResult
from storage.writer import ShardWriter as ShardWriter

__all__ = ["DamageError", "DiskError", "Gap", "Limits", "Problem", "SqlResult", "StorageError"]
