"""Put alerts into words before they are committed."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.evm.account import Account, account_of
from pipeline.evm.names import Names
from pipeline.evm.transaction import Transaction, unpack
from pipeline.learning.triage.reasons import reasons
from pipeline.runtime.engine.report import ChainNotice
from storage import Alert, Batch

Row = dict[str, Any]

_PARTIES_A_SIDE = 3


def alerted_rows(
    batch: Batch, fresh: NDArray[np.bool_], fingerprints: pa.Table, scores: pa.Table, names: Names
) -> list[Row]:
    """Give the rows that raise an alert as they will be stored, each with its words."""
    alerted = np.flatnonzero(scores["alert"].to_numpy())
    if not len(alerted):
        return []
    positions = np.flatnonzero(fresh)[alerted]
    # A `take` first copies a table's chunks into one, so it is done once for all the alerts.
    stored = unpack(batch.take_transactions(positions, batch.records))
    rows = []
    for plain, scored, position in zip(stored, alerted.tolist(), positions.tolist(), strict=True):
        row = plain.row | _row(fingerprints, position) | _row(scores, scored)
        account = account_of(Transaction(row, plain.logs, plain.calls), names)
        words = {"summary": account.summary, "addresses": _addresses(row, account)}
        rows.append(row | words | {"reasons": reasons(row, plain.logs, names, plain.calls)})
    return rows


def alerts_of(rows: Iterable[Row], notices: Iterable[ChainNotice]) -> list[Alert]:
    return [*map(_transaction_alert, rows), *(_notice_alert(n) for n in notices if n.notice.alert)]


def _row(table: pa.Table, position: int) -> Row:
    return dict(table.slice(position, 1).to_pylist()[0])


def _addresses(row: Row, account: Account) -> tuple[str, ...]:
    parties = [*account.losers[:_PARTIES_A_SIDE], *account.winners[:_PARTIES_A_SIDE]]
    ends = [row[key] for key in ("from_address", "to_address", "contract_address")]
    return tuple(dict.fromkeys(filter(None, [*(party.address for party in parties), *ends])))


def _transaction_alert(row: Row) -> Alert:
    place = ("chain_id", "hash", "block_number", "block_hash")
    told = ("score", "summary", "usd", "severity", "incident", "addresses")
    return Alert(
        **{key: row[key] for key in (*place, *told)},
        timestamp=row["block_time"],
        tx_kind=row["kind"],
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
        summary=body["summary"],
    )
