"""Querying and keeping the store."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import timedelta
from threading import Event
from typing import TYPE_CHECKING, Any

import msgspec

from pipeline.core.cortex import CorticalSnapshot, read_cortex
from pipeline.core.durations import seconds_of
from pipeline.core.errors import NotFoundError
from pipeline.core.identity import GolemId
from pipeline.interfaces.verbs.access import Access
from pipeline.learning.journal_progress import require_no_lost_lesson, require_whole_journal
from pipeline.runtime.notify.status import DestinationStatus, destination_statuses
from pipeline.stream.lag import Lag, read_lag
from storage import DamageError, Gap, Limits, Problem, SqlResult, Store
from storage.bucket.status import BucketStatus, not_held
from storage.types.entries import CompactEntry, PruneEntry
from storage.types.errors import BucketError, BucketRefusedError, BucketUnavailableError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from storage.index import IndexStatus

_SHOWN_GAPS = 20

# With fewer, most of a store's size is what it takes when empty.
_ROWS_FOR_GROWTH = 5000


class ChainStatus(msgspec.Struct, frozen=True, kw_only=True):
    chain_id: int
    transactions: int
    blocks: int
    head: int | None  # the highest whole block
    timestamp: int | None  # the newest stored
    gaps: int
    missing_blocks: int


class Tiers(msgspec.Struct, frozen=True, kw_only=True):
    hot_bytes: int
    warm_rows: int
    warm_bytes: int
    cold_rows: int
    cold_files: int
    cold_bytes: int
    index_behaviours: int  # merged into main
    index_segments: int
    index_bytes: int


class Status(msgspec.Struct, frozen=True, kw_only=True):
    data_dir: str
    exists: bool
    id: str | None
    name: str | None
    format_version: int
    encoder_version: int
    shards: int
    spread: int
    transactions: int
    blocks: int
    rejects: int
    alerts: int  # those that stand: not the ones that a reorg withdrew
    disk_bytes: int
    bytes_per_day: int | None  # at the rate of the stored blocks
    tiers: Tiers
    chains: tuple[ChainStatus, ...]
    gaps: tuple[Gap, ...]  # the last few; the `gaps` view has them all
    lag: tuple[Lag, ...]  # as workers last measured it
    live: CorticalSnapshot | None
    destinations: tuple[DestinationStatus, ...] = ()
    bucket: BucketStatus | None = None


def sql(access: Access, query: str, params: Sequence[Any] = ()) -> list[dict[str, Any]]:
    """Run one read-only query over all tiers. 256-bit amounts come as decimal text."""
    pages = sql_pages(access, query, params)
    return [dict(zip(page.columns, row, strict=True)) for page in pages for row in page.rows]


def sql_pages(
    access: Access,
    query: str,
    params: Sequence[Any] = (),
    *,
    limits: Limits | None = None,
    cancel: Event | None = None,
) -> Iterator[SqlResult]:
    """Yield a query's result in pages, at least one. With `limits` there is exactly one.

    Setting `cancel`, from any thread, ends a query that has a limit on time or memory.
    """
    if limits is None:
        yield from access.store.sql_pages(query, params)
    else:
        yield access.store.sql(query, params, limits=limits, cancel=cancel)


def connect(access: Access) -> "DuckDBPyConnection":
    """Open an in-memory DuckDB connection with every view, as the store is now."""
    return access.store.connect()


def status(access: Access) -> Status:
    store = access.store
    bucket = store.bucket_status()
    if not bucket:
        return _status(access, store, store.gaps(), None)
    own = store.own_copy()
    is_written = any(shard.head().version > 1 for shard in own.open_shards())
    if not (bucket.uncounted and is_written):
        try:
            return _status(access, store, store.gaps(), bucket)
        except (BucketUnavailableError, BucketRefusedError) as error:
            if not is_written:
                raise
            problem, others = bucket.problem or str(error), not_held(store.path, store.shards)
            bucket = msgspec.structs.replace(bucket, problem=problem, uncounted=others)
    return _status(access, own, [], bucket)


def _status(access: Access, store: Store, gaps: list[Gap], bucket: BucketStatus | None) -> Status:
    indexes, lag = _index_statuses(store), tuple(read_lag(store.path))
    stored = store.status(sum(index.disk_bytes for index in indexes))

    def total(name: str, parts: Sequence[object] = stored.shards) -> int:
        return sum(getattr(part, name) for part in parts)

    tiers = ("hot_bytes", "warm_rows", "warm_bytes", "cold_rows", "cold_files", "cold_bytes")
    return Status(
        data_dir=str(store.path),
        exists=store.exists,
        id=store.id,
        name=access.config.golem.name or (store.id and GolemId.parse(store.id).default_name),
        format_version=stored.format_version,
        encoder_version=stored.encoder_version,
        shards=store.shards,
        spread=stored.spread,
        **{name: total(name) for name in ("transactions", "blocks", "rejects")},
        alerts=sum(not alert.withdrawn for alert in store.alerts()),
        disk_bytes=stored.disk_bytes,
        bytes_per_day=stored.bytes_per_day if total("transactions") >= _ROWS_FOR_GROWTH else None,
        tiers=Tiers(
            **{name: total(name) for name in tiers},
            index_behaviours=total("merged_behaviours", indexes),
            index_segments=total("segments", indexes),
            index_bytes=total("disk_bytes", indexes),
        ),
        chains=tuple(
            ChainStatus(
                chain_id=chain_id,
                transactions=head.transactions,
                blocks=head.blocks,
                head=head.block_number,
                timestamp=head.timestamp,
                gaps=sum(gap.chain_id == chain_id for gap in gaps),
                missing_blocks=sum(_length(gap) for gap in gaps if gap.chain_id == chain_id),
            )
            for chain_id, head in sorted(stored.chains.items())
        ),
        gaps=tuple(gaps[-_SHOWN_GAPS:]),
        lag=lag,
        destinations=tuple(destination_statuses(store, access.config, stored if lag else None)),
        live=read_cortex(store.path),
        bucket=bucket,
    )


def verify(access: Access) -> list[Problem]:
    """Check every checksum, count and index file. An empty list means a sound store."""
    from storage.index import ShardIndex

    _require_store(access)
    problems = access.store.verify()
    try:
        require_whole_journal(access.store)
        for own in access.store.open_shards():
            if not (problems or own.followed):
                require_no_lost_lesson(access.store, own.number)
    except DamageError as error:
        if all(found.path != str(error.path) for found in problems):
            problems.append(Problem(str(error.path), error.problem, error.remedy))
    remedy = "Run `golem reindex` to rebuild it from the rows."
    for shard in range(access.store.shards):
        with suppress(DamageError, BucketError):  # of its hot file or bucket, named already
            found = ShardIndex(access.store, shard).verify()
            problems += [Problem(str(each.path), each.problem, remedy) for each in found]
    return problems


def compact(access: Access) -> None:
    """Move all warm rows to cold and merge the index's staging. Workers may be running."""
    if access.store.exists:
        access.append([CompactEntry()], patience=None)


def prune(access: Access, *, keep: str | timedelta) -> int:
    """Drop rows older than `keep`, counted back from the newest; return how many.

    Labelled and alerted rows stay. Workers may be running, and then the count is a floor.
    """
    keep_seconds = seconds_of(keep)
    if not access.store.exists:
        return 0
    before = _transaction_count(access)
    access.append([PruneEntry(keep_seconds)], patience=None)
    return max(0, before - _transaction_count(access))


def reindex(access: Access) -> None:
    """Rebuild fingerprints, hash keys and the index from the rows. No writer may be running."""
    from pipeline.runtime.engine.reindex import reindex_shard

    _require_store(access)
    for shard in range(access.store.shards):
        reindex_shard(access.store, shard, access.config)


def _require_store(access: Access) -> None:
    if not access.store.exists:
        raise NotFoundError(f"there is no store in {access.store.place}; `golem ingest` makes one")


def _transaction_count(access: Access) -> int:
    return sum(head.transactions for head in access.store.heads().values())


def _index_statuses(store: Store) -> "list[IndexStatus]":
    from storage.index import ShardIndex

    shards = range(store.shards if store.exists else 0)
    return [ShardIndex(store, shard).status() for shard in shards]


def _length(gap: Gap) -> int:
    if gap.first_block is None or gap.last_block is None:
        return 0
    return gap.last_block - gap.first_block + 1
