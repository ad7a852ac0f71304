"""Runs a monitor's SQL over some new rows, in a process of its own."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pipeline.evm.transaction import Transaction, unpack
from pipeline.runtime.monitors.rules import HASH_COLUMNS, Rule, Rules
from storage import Alert, Limits, QueryError, Store
from storage.types.schema import numbers
from storage.types.values import NewRows

ROWS_A_QUERY = 20_000
_MEMORY_BYTES, _RESULT_ROWS, _RESULT_BYTES = 2**30, 200_000, 2**27

Queried = list[tuple[Transaction, Mapping[str, Any]]]


def run_query(rule: Rule, rules: Rules, store: Store, new: NewRows) -> Queried:
    """Give each new transaction that the query names, with its first row. Raises `QueryError`."""
    limits = Limits(
        seconds=rule.config.sql_seconds,
        memory_bytes=_MEMORY_BYTES,
        rows=_RESULT_ROWS,
        result_bytes=_RESULT_BYTES,
    )
    result = store.sql(rule.sql or "", limits=limits, only=new)
    if result.truncated:
        raise QueryError("The query gave more rows than a monitor reads; make it narrower.")
    column = next(result.columns.index(name) for name in HASH_COLUMNS if name in result.columns)
    first = {str(row[column]): row for row in reversed(result.rows)}
    if not first:
        return []
    rows = store.fetch(new.shard, np.arange(new.from_seq, new.to_seq), ["hash"])
    named = np.isin(rows["hash"].to_pylist(), list(first))
    batch = store.fetch_rows(new.shard, numbers(rows["seq"])[named])
    touched = rules.lookup.hits(batch) if rule.places else {}
    return [
        (stored, dict(zip(result.columns, first[stored.row["hash"]], strict=True)))
        for at, stored in enumerate(unpack(batch))
        if not rule.places or touched.get(at, {}).keys() & rule.addresses(stored.row["chain_id"])
    ]


def failure_alert(rule: Rule, store: Store, new: NewRows, cause: str) -> Alert | None:
    """Tell a monitor's readers that it is blind. With none of the rows left, it missed nothing."""
    rows = store.fetch(new.shard, np.arange(new.from_seq, new.to_seq), ["chain_id", "block_number"])
    if not rows.num_rows:
        return None
    text = (
        f"The query of {rule.name} failed, and it sees nothing for as long as it does. "
        f"{cause.splitlines()[0][:300]}"
    )
    return Alert(
        chain_id=rows["chain_id"][0].as_py(),
        kind="monitor_failure",
        block_number=rows["block_number"][0].as_py(),
        reasons=(text,),
        summary=text,
        severity="warning",
        monitor=rule.name,
        notify=rule.config.notify,
    )
