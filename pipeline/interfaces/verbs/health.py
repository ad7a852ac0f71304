"""What has gone wrong lately, and whether anything has changed at all."""

import zlib

import msgspec

from pipeline.interfaces.verbs.access import Access
from pipeline.stream.lag import read_lag

_LISTED = 200
_REJECTS = f"""SELECT source, line, cause, excerpt
FROM (SELECT *, row_number() OVER () AS place FROM rejects) ORDER BY place DESC LIMIT {_LISTED}"""
# Heights of different chains do not compare, so a gap is dated by the last block before it.
_GAPS = f"""SELECT g.chain_id, first_block, last_block, cause, epoch(block_time)::BIGINT AS time
FROM gaps g ASOF LEFT JOIN blocks b ON g.chain_id = b.chain_id AND first_block > block_number
ORDER BY first_block IS NULL DESC, time DESC NULLS LAST, first_block DESC LIMIT {_LISTED}"""


class Reject(msgspec.Struct, frozen=True, kw_only=True):
    source: str
    line: int | None
    cause: str
    excerpt: str | None


class DatedGap(msgspec.Struct, frozen=True, kw_only=True):
    chain_id: int | None
    first_block: int | None
    last_block: int | None
    cause: str
    time: int | None  # of the last stored block before it


class Faults(msgspec.Struct, frozen=True, kw_only=True):
    rejects: list[Reject]
    gaps: list[DatedGap]


class Revision(msgspec.Struct, frozen=True, kw_only=True):
    """Numbers to compare with earlier ones. They have no order."""

    store: int  # rows, records and the journal
    journal: int  # labels and watches
    health: int  # that, the causes of gaps and the workers' lag


def faults(access: Access) -> Faults:
    """List the latest 200 rejects and gaps, newest first."""
    rejects, gaps = (access.store.query(query).to_pylist() for query in (_REJECTS, _GAPS))
    return Faults(rejects=[Reject(**row) for row in rejects], gaps=[DatedGap(**g) for g in gaps])


def revision(access: Access) -> Revision:
    """Say whether the store has changed, without reading a row."""
    store = access.store
    stored = store.id, store.journal.last(), [shard.head().version for shard in store.open_shards()]
    beside = stored, store.journal.recorded_gaps(), read_lag(store.path)
    return Revision(store=_checksum(stored), journal=store.journal.last(), health=_checksum(beside))


def _checksum(values: object) -> int:
    return zlib.crc32(msgspec.msgpack.encode(values))
