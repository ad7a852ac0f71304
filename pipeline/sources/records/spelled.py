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


def spelled_of(pairs: Sequence[Paired]) -> Spelled:
    receipts = list(chain.from_iterable(pair.receipts for pair in pairs))
    log_lists = [receipt.logs for receipt in receipts]
    logs = list(chain.from_iterable(filter(None, log_lists)))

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
        transactions=_columns(list(chain.from_iterable(pair.transactions for pair in pairs))),
        receipts=_columns(receipts),
        logs=log_column,
    )


def _columns(items: Sequence[Any]) -> Columns:
    return lambda name: _text(list(map(attrgetter(name), items)))


def _text(values: list[Any]) -> pa.Array:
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
