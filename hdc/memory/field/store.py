"""Where a field is kept: byte keys and values, changed one whole transaction at a time."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Literal, Protocol


class Transaction(Protocol):
    def get(self, key: bytes) -> bytes | None: ...

    def put(self, key: bytes, value: bytes) -> None: ...

    def delete(self, key: bytes) -> None: ...

    def scan(self, prefix: bytes) -> list[tuple[bytes, bytes]]:
        """List the pairs whose key starts so, in key order."""


class FieldStore(Protocol):
    @property
    def writer_scope(self) -> Literal["process", "distributed"]:
        """Among whom transactions take turns, and so where the budgets hold."""

    def transaction(self) -> AbstractContextManager[Transaction]:
        """Exclude every other transaction; an exception undoes all changes."""


class InMemoryFieldStore:
    """For one process, and gone with it."""

    writer_scope: Literal["process"] = "process"

    def __init__(self) -> None:
        self._pairs: dict[bytes, bytes] = {}
        self._lock = threading.Lock()

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        with self._lock:
            draft = _Draft(dict(self._pairs))
            yield draft
            self._pairs = draft.pairs


class _Draft:
    def __init__(self, pairs: dict[bytes, bytes]) -> None:
        self.pairs = pairs

    def get(self, key: bytes) -> bytes | None:
        return self.pairs.get(key)

    def put(self, key: bytes, value: bytes) -> None:
        self.pairs[key] = value

    def delete(self, key: bytes) -> None:
        self.pairs.pop(key, None)

    def scan(self, prefix: bytes) -> list[tuple[bytes, bytes]]:
        return sorted(pair for pair in self.pairs.items() if pair[0].startswith(prefix))
