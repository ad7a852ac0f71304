"""Records as columns of unchecked text, under the field names of `shapes`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.sources.records.frames import SpelledCalls
from pipeline.sources.records.pairing import Paired
from storage.types.batch import Indices

Columns = Callable[[str], pa.Array]


@dataclass(frozen=True)
class Spelled:
    """`records` and `blocks` have a row a record; `receipts` has a row a transaction."""

    kinds: NDArray[np.uint8]
    tx_counts: Indices
    log_counts: pa.Array  # null where the logs are unknown
    records: Columns
    blocks: Columns
    transactions: Columns
    receipts: Columns
    logs: Columns  # with "topic0" to "topic3"
    authorization_counts: Indices
    authorizations: Columns
    calls: SpelledCalls
    tokens: pa.Array  # JSON, with a row a record


def spelled_of(pairs: Sequence[Paired]) -> Spelled:
    receipts = list(chain.from_iterable(pair.receipts for pair in pairs))
    log_lists = [receipt.logs for receipt in receipts]
    logs = list(chain.from_iterable(filter(None, log_lists)))
    transactions = list(chain.from_iterable(pair.transactions for pair in pairs))
    granted = [transaction.authorizations or () for transaction in transactions]

    def log_column(name: str) -> pa.Array:
        if not name.startswith("topic"):
            return _columns(logs)(name)
        place = int(name[-1])
        return _text([log.topics[place] if place < len(log.topics) else None for log in logs])

    return Spelled(
        kinds=np.array([pair.kind for pair in pairs], np.uint8),
        tx_counts=np.array([len(pair.transactions) for pair in pairs], np.int64),
        log_counts=pa.array([None if own is None else len(own) for own in log_lists], pa.int32()),
        records=_columns([pair.record for pair in pairs]),
        blocks=lambda name: _text([getattr(pair.record.block, name, None) for pair in pairs]),
        transactions=_columns(transactions),
        receipts=_columns(receipts),
        logs=log_column,
        authorization_counts=np.array(list(map(len, granted)), np.int64),
        authorizations=_columns(list(chain.from_iterable(granted))),
        calls=_spelled_calls(pairs),
        tokens=_text([pair.token for pair in pairs]),
    )


def _spelled_calls(pairs: Sequence[Paired]) -> SpelledCalls:
    flats = list(chain.from_iterable(p.traces or [[]] * len(p.transactions) for p in pairs))
    calls = list(chain.from_iterable(flats))
    return SpelledCalls(
        counts=np.array(list(map(len, flats)), np.int64),
        depths=np.array([depth for depth, _ in calls], np.int32),
        columns=_columns([frame for _, frame in calls]),
    )


def _columns(items: Sequence[Any]) -> Columns:
    return lambda name: _text(list(map(attrgetter(name), items)))


def _text(values: list[Any]) -> pa.Array:
    if not any(values) and values.count(None) == len(values):
        return pa.nulls(len(values), pa.string())
    try:
        return pa.array(values, pa.string())
    except (pa.ArrowTypeError, UnicodeError):
        return pa.array(map(_spell, values), pa.string(), size=len(values))


def _spell(value: object) -> str | None:
    if isinstance(value, int):
        return hex(value) if abs(value) >> 256 else str(int(value))
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    return None if value is None else msgspec.json.encode(value).decode()
