"""Field memory: which analyser suits a case, learned from verified outcomes and their costs."""

from hdc.memory.field.embedding import project
from hdc.memory.field.memory import FieldMemory
from hdc.memory.field.policy import FieldPolicy
from hdc.memory.field.snapshot import SnapshotError
from hdc.memory.field.store import FieldStore, InMemoryFieldStore
from hdc.memory.field.values import Choice, Outcome, Principal, UpdateStatus

__all__ = [
    "Choice",
    "FieldMemory",
    "FieldPolicy",
    "FieldStore",
    "InMemoryFieldStore",
    "Outcome",
    "Principal",
    "SnapshotError",
    "UpdateStatus",
    "project",
]
