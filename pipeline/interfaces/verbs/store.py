"""Querying and keeping the store."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import msgspec

from pipeline.core.cortex import CorticalSnapshot, read_cortex
from pipeline.core.durations import seconds_of
from pipeline.core.errors import NotFoundError
from pipeline.core.identity import GolemId
from pipeline.interfaces.verbs.access import Access
from pipeline.stream.lag import Lag, read_lag
from storage import Gap, Limits, Problem, SqlResult

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

    from storage.index import IndexStatus

_SHOWN_GAPS = 20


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


class StoreVerbs(Access):
    def sql(self, query: str, params: Sequence[Any] = ()) -> list[dict[str, Any]]:
        """Run one read-only query over all tiers. 256-bit amounts come as decimal text."""
        pages = self.sql_pages(query, params)
        return [dict(zip(page.columns, row, strict=True)) for page in pages for row in page.rows]

    def sql_pages(
        self, query: str, params: Sequence[Any] = (), *, limits: Limits | None = None
    ) -> Iterator[SqlResult]:
        """Yield a query's result in pages, at least one. With `limits` there is exactly one."""
        if limits is None:
            yield from self.store.sql_pages(query, params)
        else:
            yield self.store.sql(query, params, limits=limits)

    def connect(self) -> "DuckDBPyConnection":
        """Open an in-memory DuckDB connection with every view, as the store is now."""
        return self.store.connect()

    def status(self) -> Status:
        store = self.store
        stored, gaps = store.status(), store.gaps()
        indexes = self._index_statuses()

        def total(name: str, parts: Sequence[object] = stored.shards) -> int:
            return sum(getattr(part, name) for part in parts)

        tiers = ("hot_bytes", "warm_rows", "warm_bytes", "cold_rows", "cold_files", "cold_bytes")
        return Status(
            data_dir=str(store.path),
            exists=store.exists,
            id=store.id,
            name=self.config.golem.name or (store.id and GolemId.parse(store.id).default_name),
            format_version=stored.format_version,
            encoder_version=stored.encoder_version,
            shards=store.shards,
            spread=stored.spread,
            **{name: total(name) for name in ("transactions", "blocks", "rejects")},
            alerts=sum(not alert.withdrawn for alert in store.alerts()),
            disk_bytes=stored.disk_bytes,
            bytes_per_day=stored.bytes_per_day,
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
            lag=tuple(read_lag(store.path)),
            live=read_cortex(store.path),
        )

    def verify(self) -> list[Problem]:
        """Check every checksum, count and index file. An empty list means a sound store."""
        from storage.index import ShardIndex

        self._require_store()
        problems = self.store.verify()
        remedy = "Run `golem reindex` to rebuild it from the rows."
        for shard in range(self.store.shards):
            folder = str(self.store.shard_path(shard) / "index")
            problems += [Problem(folder, p, remedy) for p in ShardIndex(self.store, shard).verify()]
        return problems

    def compact(self) -> None:
        """Move all warm rows to cold and merge the index's staging. Workers may be running."""
        if self.store.exists:
            self._controls([("compact", {})], patience=None)

    def prune(self, *, keep: str | timedelta) -> int:
        """Drop rows older than `keep`, counted back from the newest; return how many.

        Labelled and alerted rows stay. Workers may be running, and then the count is a floor.
        """
        keep_seconds = seconds_of(keep)
        if not self.store.exists:
            return 0
        before = self._transaction_count()
        self._controls([("prune", {"keep_seconds": keep_seconds})], patience=None)
        return max(0, before - self._transaction_count())

    def reindex(self) -> None:
        """Rebuild fingerprints, hash keys and the index from the rows. No writer may be running."""
        from pipeline.runtime.engine.reindex import reindex_shard

        self._require_store()
        for shard in range(self.store.shards):
            reindex_shard(self.store, shard, self.config)

    def _require_store(self) -> None:
        if not self.store.exists:
            raise NotFoundError(f"there is no store in {self.store.path}; `golem ingest` makes one")

    def _transaction_count(self) -> int:
        return sum(head.transactions for head in self.store.heads().values())

    def _index_statuses(self) -> "list[IndexStatus]":
        from storage.index import ShardIndex

        shards = range(self.store.shards if self.store.exists else 0)
        return [ShardIndex(self.store, shard).status() for shard in shards]


def _length(gap: Gap) -> int:
    if gap.first_block is None or gap.last_block is None:
        return 0
    return gap.last_block - gap.first_block + 1
