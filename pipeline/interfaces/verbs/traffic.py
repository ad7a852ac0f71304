"""How much passed, and when."""

from datetime import timedelta

import msgspec

from pipeline.core.durations import seconds_of
from pipeline.interfaces.verbs.access import Access

_MOST_BUCKETS = 200
_BUCKET_SECONDS = (60, 300, 900, 3_600, 21_600, 86_400, 604_800, 2_592_000, 31_536_000)
# A row dated in the future is past the chain's newest, and would stretch the axis over decades.
_SELECTED = """FROM transactions WHERE chain_id = $chain
    AND block_time BETWEEN make_timestamp($since) AND make_timestamp($until)"""


class TrafficBucket(msgspec.Struct, frozen=True, kw_only=True):
    chain_id: int
    time: int  # when the bucket starts, Unix seconds
    seconds: int
    transactions: int
    failed: int
    alerts: int


def traffic(
    access: Access, *, chain_id: int | None = None, since: str | timedelta | None = None
) -> list[TrafficBucket]:
    """Count each chain's transactions over time, in about 200 buckets at most.

    Empty buckets are left out. `since` counts back from the chain's newest stored block.
    """
    buckets = []
    for chain, head in sorted(access.store.heads().items()):
        if chain_id in (None, chain) and head.timestamp is not None:
            first = 0 if since is None else max(0, head.timestamp - seconds_of(since))
            buckets += _buckets(access, chain, first, head.timestamp)
    return buckets


def _buckets(access: Access, chain_id: int, first: int, last: int) -> list[TrafficBucket]:
    selection = {"chain": chain_id, "since": first * 10**6, "until": last * 10**6}
    found = access.store.query(f"SELECT epoch(min(block_time)) AS time {_SELECTED}", selection)
    span = last - (found["time"][0].as_py() or last)
    fitting = (seconds for seconds in _BUCKET_SECONDS if span / seconds <= _MOST_BUCKETS)
    seconds = next(fitting, _BUCKET_SECONDS[-1])
    counted = access.store.query(
        f"""SELECT epoch(block_time)::BIGINT // {seconds} * {seconds} AS time,
            count(*) AS transactions, count(*) FILTER (status = 0) AS failed,
            count(*) FILTER (alert) AS alerts
        {_SELECTED} GROUP BY 1 ORDER BY 1""",
        selection,
    )
    return [TrafficBucket(chain_id=chain_id, seconds=seconds, **r) for r in counted.to_pylist()]
