"""Transactions with more logs than anyone would read, cut so that their account stays quick."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.evm.account import Account, account_of
from pipeline.evm.names import Names
from pipeline.evm.transaction import Row, Transaction, unpack
from storage.types.batch import LOG_SCHEMA, Batch, positions_of
from storage.types.schema import overlaid

MOST_LOGS = 10_000


@dataclass(frozen=True)
class Abridged(Transaction):
    """`logs` has only the first of `every_log`."""

    every_log: pa.Table = field(default_factory=LOG_SCHEMA.empty_table)

    def touches(self) -> set[str]:
        found = super().touches().union(self.every_log["address"].unique().to_pylist())
        for name in ("topic1", "topic2", "topic3"):
            topics = pc.utf8_slice_codeunits(self.every_log[name].drop_null().unique(), -40)
            found.update("0x" + digits for digits in topics.to_pylist())
        return found

    @property
    def share(self) -> str:
        return f"the first {len(self.logs):,} of its {len(self.every_log):,} logs"


class _OneByOne(Sequence[Row]):
    """Logs that can be counted and picked, but not summed: a reason then does without the sum."""

    def __init__(self, logs: pa.Table) -> None:
        self._logs = logs

    def __len__(self) -> int:
        return len(self._logs)

    def __getitem__(self, place: Any) -> Any:
        return self._logs.take([place]).to_pylist()[0]

    def __iter__(self) -> Iterator[Row]:
        raise LookupError("there are too many logs to read them all")


def abridge(batch: Batch) -> list[Transaction]:
    """Like `unpack`, with at most `MOST_LOGS` for each transaction."""
    offsets = batch.log_offsets
    counts = np.minimum(np.diff(offsets), MOST_LOGS)
    if counts.sum() == offsets[-1]:
        return unpack(batch)
    rows = overlaid(batch.transactions, pa.table({"log_count": counts}))
    cut = replace(
        batch, transactions=rows, logs=batch.logs.take(positions_of(offsets[:-1], counts))
    )
    found = unpack(cut)
    for place, count in enumerate(batch.transactions["log_count"].to_pylist()):
        (one := found[place]).row["log_count"] = count
        if (count or 0) > MOST_LOGS:
            every_log = batch.logs.slice(offsets[place], count)
            found[place] = Abridged(one.row, one.logs, one.calls, every_log)
    return found


def logs_for_reasons(stored: Transaction) -> Sequence[Row]:
    return _OneByOne(stored.every_log) if isinstance(stored, Abridged) else stored.logs


def honest_account(stored: Transaction, names: Names) -> Account:
    """Give the account, whose summary says so if it rests on only some of the logs."""
    account = account_of(stored, names)
    if isinstance(stored, Abridged):
        return replace(account, summary=f"By {stored.share}: {account.summary}")
    return account
