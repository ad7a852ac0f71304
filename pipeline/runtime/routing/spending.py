"""What the analysers have spent and decided, counted across all the store's processes."""

import time
from collections.abc import Callable

import msgspec

from pipeline.runtime.routing.lmdb_store import LmdbFieldStore, LmdbTransaction

_DAY = 86_400
_KEEP_DAYS = 90
_SPENT, _DECISION, _GRADED = b"v1/spent", b"v1/decision/", b"v1/graded"


class Decision(msgspec.Struct, frozen=True):
    """An analyser's answer, kept so that a later label can grade it."""

    analyser: str
    important: bool | None
    label: str | None
    cost_usd: float
    time: float


class Spending:
    """Money is real even in a backfill, so a day here is a UTC day of the wall clock."""

    def __init__(self, store: LmdbFieldStore, clock: Callable[[], float] = time.time) -> None:
        self._store = store
        self._clock = clock

    def spent_today(self) -> float:
        if not self._store.exists:
            return 0.0
        with self._store.transaction() as transaction:
            return self._spent(transaction) or 0.0

    def charge(self, usd: float, *, limit: float = float("inf")) -> bool:
        """Add to today's total, unless that would pass `limit`. A negative sum is a refund."""
        with self._store.transaction() as transaction:
            spent = self._spent(transaction)
            if spent is None:
                self._forget_old_decisions(transaction)
            total = max(round((spent or 0) + usd, 9), 0.0)
            if usd > 0 and total > limit:
                return False
            transaction.put(_SPENT, msgspec.json.encode((self._clock() // _DAY, total)))
        return True

    def record(self, chain_id: int, tx_hash: str, decision: Decision) -> None:
        with self._store.transaction() as transaction:
            transaction.put(_key(chain_id, tx_hash), msgspec.json.encode(decision))

    def decision(self, chain_id: int, tx_hash: str) -> Decision | None:
        raw = self._read(_key(chain_id, tx_hash))
        return msgspec.json.decode(raw, type=Decision) if raw else None

    @property
    def graded_through(self) -> int:
        """The last journal entry that was compared with the decisions."""
        return int(self._read(_GRADED) or 0)

    @graded_through.setter
    def graded_through(self, number: int) -> None:
        with self._store.transaction() as transaction:
            transaction.put(_GRADED, b"%d" % number)

    def _read(self, key: bytes) -> bytes | None:
        if not self._store.exists:
            return None
        with self._store.transaction() as transaction:
            return transaction.get(key)

    def _spent(self, transaction: LmdbTransaction) -> float | None:
        day, total = msgspec.json.decode(transaction.get(_SPENT) or b"[-1,0]")
        return float(total) if day >= self._clock() // _DAY else None

    def _forget_old_decisions(self, transaction: LmdbTransaction) -> None:
        for key, raw in transaction.scan(_DECISION):
            if msgspec.json.decode(raw, type=Decision).time < self._clock() - _KEEP_DAYS * _DAY:
                transaction.delete(key)


def _key(chain_id: int, tx_hash: str) -> bytes:
    return _DECISION + f"{chain_id}:{tx_hash}".encode()
