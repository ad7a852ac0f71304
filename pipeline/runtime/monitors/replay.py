"""What the monitors would have said of stored history. It writes and sends nothing."""

from collections.abc import Iterator

import numpy as np

from pipeline.core.errors import UsageError
from pipeline.evm.transaction import Transaction
from pipeline.runtime.monitors.live import ROWS_AT_ONCE
from pipeline.runtime.monitors.matcher import Matcher, hits_in
from pipeline.runtime.monitors.queries import ROWS_A_QUERY, run_query
from pipeline.runtime.monitors.rules import Rules
from pipeline.runtime.monitors.state import State
from storage import Alert, QueryError, Store
from storage.types.schema import numbers
from storage.types.values import NewRows


def replay(store: Store, rules: Rules, seconds: int | None) -> list[tuple[Alert, bool]]:
    """Give the alerts in chain time, each with whether a flood held it back.

    `seconds` leaves out all but the last so many of each chain.
    """
    held: list[Alert] = []
    matcher = Matcher(rules, State(), held.append)
    starts = _starts(store, seconds)
    spans = [
        NewRows(shard, _first_seq(store, shard, starts), store.next_seq(shard))
        for shard in range(store.shards)
    ]
    for parts in _in_step(spans, ROWS_AT_ONCE):
        hits = []
        for new in parts if rules.by_address else ():
            rows = store.fetch_rows(new.shard, np.arange(new.from_seq, new.to_seq))
            hits += [hit for hit in hits_in(rows, rules) if _is_recent(hit[0], starts)]
        if store.spread > 1:
            hits.sort(key=lambda hit: hit[0].row["block_number"] or 0)
        matcher.match(hits)
    for rule in (rule for rule in rules.all if rule.sql):
        for new in (new for parts in _in_step(spans, ROWS_A_QUERY) for new in parts):
            try:
                found = run_query(rule, rules, store, new)
            except QueryError as error:
                raise UsageError(f"the query of monitor {rule.name!r} failed: {error}") from None
            matcher.match_queried(rule, [each for each in found if _is_recent(each[0], starts)])
    matcher.sum_up_floods()
    every = [*((alert, True) for alert in held), *((alert, False) for alert in matcher.alerts)]
    return sorted(every, key=lambda each: (each[0].timestamp or 0, each[0].block_number or 0))


def _starts(store: Store, seconds: int | None) -> dict[int, int] | None:
    """Give the time from which each chain is replayed."""
    if seconds is None:
        return None
    return {chain: (head.timestamp or 0) - seconds for chain, head in store.heads().items()}


def _is_recent(stored: Transaction, starts: dict[int, int] | None) -> bool:
    """A backfill stores old rows after recent ones."""
    row = stored.row
    return starts is None or (row["block_time"] or 0) >= starts.get(row["chain_id"], 0)


def _first_seq(store: Store, shard: int, starts: dict[int, int] | None) -> int:
    first = store.next_seq(shard)
    for rows in store.scan(shard, ["chain_id", "block_time"]):
        seqs = numbers(rows["seq"])
        if starts is not None:
            times = numbers(rows["block_time"].cast("int64")) // 1000
            recent = np.zeros(len(seqs), np.bool_)
            for chain_id, since in starts.items():
                recent |= (numbers(rows["chain_id"]) == chain_id) & (times >= since)
            seqs = seqs[recent]
        first = int(seqs.min(initial=first))
    return first


def _in_step(spans: list[NewRows], rows: int) -> Iterator[list[NewRows]]:
    """Cut the shards into as many parts each, so that a spread chain's go by side by side."""
    steps = max(-((span.from_seq - span.to_seq) // rows) for span in spans)
    for step in range(steps):
        parts = (
            NewRows(shard, *(first + (stop - first) * at // steps for at in (step, step + 1)))
            for shard, first, stop in spans
        )
        yield [part for part in parts if part.from_seq < part.to_seq]
