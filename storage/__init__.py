"""Tiers, index, commit and recovery, SQL.

Programs reach a store through `pipeline.Grimoire`. Only the values that its verbs take and give,
and the errors of `storage.index`, are promised.
"""

from storage.store import Store as Store
from storage.types.batch import Batch as Batch
from storage.types.errors import DamageError, DiskError, StorageError
from storage.types.errors import IncompatibleStoreError as IncompatibleStoreError
from storage.types.errors import QueryError as QueryError
from storage.types.errors import ShardBusyError as ShardBusyError
from storage.types.values import Alert as Alert
from storage.types.values import Counts as Counts
from storage.types.values import Gap, Limits, Problem, SqlResult
from storage.types.values import Token as Token
from storage.write.admission import Admission as Admission
from storage.write.writer import ShardWriter as ShardWriter

__all__ = ["DamageError", "DiskError", "Gap", "Limits", "Problem", "SqlResult", "StorageError"]
