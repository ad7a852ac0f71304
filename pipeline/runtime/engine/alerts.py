"""Put alerts into words before they are committed."""

from collections.abc import Iterable
from datetime import UTC
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.evm.names import Names
from pipeline.learning.triage.reasons import reasons
from pipeline.runtime.engine.report import ChainNotice
from storage import Alert, Batch

Row = dict[str, Any]


def alerted_rows(
    batch: Batch, fresh: NDArray[np.bool_], fingerprints: pa.Table, scores: pa.Table, names: Names
) -> list[Row]:
    """Give the rows that raise an alert as they will be stored, each with its reasons."""
    alerted = np.flatnonzero(scores["alert"].to_numpy())
    rows = []
    positions = np.flatnonzero(fresh)[alerted]
    for scored, position in zip(alerted.tolist(), positions.tolist(), strict=True):
        row = _row(batch.transactions, position) | _row(fingerprints, position)
        row |= _row(scores, scored)
        logs = batch.logs[batch.log_offsets[position] : batch.log_offsets[position + 1]]
        calls = batch.calls[batch.call_offsets[position] : batch.call_offsets[position + 1]]
        rows.append(row | {"reasons": reasons(row, logs.to_pylist(), names, calls.to_pylist())})
    return rows


def alerts_of(rows: Iterable[Row], notices: Iterable[ChainNotice]) -> list[Alert]:
    return [*map(_transaction_alert, rows), *(_notice_alert(n) for n in notices if n.notice.alert)]


def _row(table: pa.Table, position: int) -> Row:
    return dict(table.slice(position, 1).to_pylist()[0])


def _transaction_alert(row: Row) -> Alert:
    time = row["block_time"]
    return Alert(
        **{key: row[key] for key in ("chain_id", "hash", "block_number", "block_hash", "score")},
        timestamp=None if time is None else int(time.replace(tzinfo=UTC).timestamp()),
        reasons=tuple(row["reasons"]),
    )


def _notice_alert(told: ChainNotice) -> Alert:
    body = told.notice.body
    return Alert(
        chain_id=told.chain_id,
        kind=told.notice.kind,
        block_number=body.get("block_number"),
        timestamp=body.get("timestamp"),
        reasons=(body["summary"],),
    )
