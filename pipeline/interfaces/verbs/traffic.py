"""How much passed, and when."""

from collections import Counter
from datetime import timedelta

import msgspec

from pipeline.core.durations import seconds_of
from pipeline.interfaces.verbs.access import Access
from pipeline.interfaces.verbs.memories import drift

_MOST_BUCKETS = 200
_BUCKET_SECONDS = (60, 300, 900, 3_600, 21_600, 86_400, 604_800, 2_592_000, 31_536_000)
# A row dated in the future is past the chain's newest, and would stretch the axis over decades.
_SELECTED = """FROM transactions WHERE chain_id = $chain
    AND block_time BETWEEN make_timestamp($since) AND make_timestamp($until)"""


class TrafficBucket(msgspec.Struct, frozen=True, kw_only=True):
    chain_id: int
    time: int  # when the bucket starts, Unix seconds
    seconds: int
    transactions: int = 0
    failed: int = 0
    alerts: int = 0  # on its transactions
    drift_alerts: int = 0


class TrafficNotes(msgspec.Struct, frozen=True, kw_only=True):
    """What a chart of one chain's traffic needs beside its buckets."""

    undated: int  # transactions in no bucket: they have no time, or one far in the future
    window_starts: dict[int, int]  # the time of each drift window's first block, by its height


def traffic(
    access: Access, *, chain_id: int | None = None, since: str | timedelta | None = None
) -> list[TrafficBucket]:
    """Count each chain's transactions over time, in about 200 buckets at most.

    Empty buckets are left out. `since` counts back from the chain's newest stored block, and on
    to the start of that bucket, so that the first one is whole.
    """
    buckets = []
    for chain, head in sorted(access.store.heads().items()):
        if chain_id in (None, chain) and head.timestamp is not None:
            first = 0 if since is None else max(0, head.timestamp - seconds_of(since))
            buckets += _buckets(access, chain, first, head.timestamp)
    return buckets


def traffic_notes(access: Access, chain_id: int) -> TrafficNotes:
    """Count the transactions that `traffic` leaves out, and date the windows of `drift`."""
    head = access.store.heads().get(chain_id)
    if head is None:
        return TrafficNotes(undated=0, window_starts={})
    dated = access.store.query(
        f"SELECT count(*) AS n {_SELECTED}",
        {"chain": chain_id, "since": 0, "until": (head.timestamp or 0) * 10**6},
    )
    heights = {window.from_block for window in drift(access, chain_id=chain_id, history=True)}
    starts = access.store.query(
        """SELECT block_number, epoch(min(block_time))::BIGINT AS time FROM transactions
        WHERE chain_id = $1 AND block_time IS NOT NULL
            AND block_number IN (SELECT unnest($2::BIGINT[])) GROUP BY 1""",
        [chain_id, sorted(heights)],
    )
    return TrafficNotes(
        undated=max(0, head.transactions - dated["n"][0].as_py()),
        window_starts={row["block_number"]: row["time"] for row in starts.to_pylist()},
    )


def _buckets(access: Access, chain_id: int, first: int, last: int) -> list[TrafficBucket]:
    selection = {"chain": chain_id, "since": first * 10**6, "until": last * 10**6}
    found = access.store.query(f"SELECT epoch(min(block_time)) AS time {_SELECTED}", selection)
    span = last - (found["time"][0].as_py() or last)
    fitting = (seconds for seconds in _BUCKET_SECONDS if span / seconds <= _MOST_BUCKETS)
    seconds = next(fitting, _BUCKET_SECONDS[-1])
    first -= first % seconds
    counted = access.store.query(
        f"""SELECT epoch(block_time)::BIGINT // {seconds} * {seconds} AS time,
            count(*) AS transactions, count(*) FILTER (status = 0) AS failed,
            count(*) FILTER (alert) AS alerts
        {_SELECTED} GROUP BY 1 ORDER BY 1""",
        selection | {"since": first * 10**6},
    )
    counts = {row["time"]: row for row in counted.to_pylist()}
    drifts = Counter(
        alert.timestamp - alert.timestamp % seconds
        for alert in access.store.alerts()
        if (alert.chain_id, alert.kind, alert.withdrawn) == (chain_id, "drift", False)
        and alert.timestamp is not None
        and first <= alert.timestamp <= last
    )
    return [
        TrafficBucket(
            chain_id=chain_id,
            seconds=seconds,
            drift_alerts=drifts[time],
            **counts.get(time, {"time": time}),
        )
        for time in sorted(counts.keys() | drifts.keys())
    ]
