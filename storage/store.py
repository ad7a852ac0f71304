"""A data directory: its reader, with the writers, status, verification and SQL on top.

DuckDB is slow to import and many commands need no SQL, so it is imported late.
"""

import copy
import logging
import math
import os
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

import pyarrow as pa

from storage.bucket.checking import check_bucket
from storage.bucket.following import CACHE_BYTES, Following
from storage.bucket.joining import join
from storage.bucket.journal import SharedJournal
from storage.bucket.manifests import published_layout, require_same_store
from storage.bucket.objects import Bucket
from storage.bucket.publisher import Pace, Publisher
from storage.bucket.status import BucketStatus, bucket_status
from storage.files.disk import Disk
from storage.files.journal import Journal
from storage.read.layout import (
    AWAY,
    FORMAT_VERSION,
    StoreLayout,
    create_store,
    layout_stamp,
    raise_format,
    requested_layout,
)
from storage.read.reader import StoreReader, own_shards
from storage.read.status import chain_heads, store_status
from storage.sql.definitions import Definition, Definitions, Makers
from storage.types.errors import (
    BucketError,
    BucketRefusedError,
    BucketUnavailableError,
    IncompatibleStoreError,
    QueryError,
    UnknownViewError,
)
from storage.types.values import (
    ChainHead,
    Gap,
    Limits,
    NewRows,
    Parameters,
    Problem,
    SqlResult,
    StoreStatus,
    Take,
)
from storage.verify import verify
from storage.write.manifest_writer import ManifestWriter
from storage.write.writer import ShardWriter

if TYPE_CHECKING:
    import duckdb

_log = logging.getLogger(__name__)


class Store(StoreReader):
    """`definitions` gives the program's own views and macros. It is called when first needed."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        encoder_version: int,
        shards: int | None = None,
        spread: int | None = None,
        create: bool = False,
        disk: Disk | None = None,
        definitions: Callable[[StoreReader], Makers] = lambda _: {},
        bucket: Bucket | None = None,
        pace: Pace | None = None,
        cache_bytes: int = CACHE_BYTES,
    ) -> None:
        self.bucket, self.cache_bytes = bucket, cache_bytes
        self._pace = pace or Pace()
        self._joined: str | None = None  # the store's id, once the bucket is known to hold it
        self._ask_again_at = 0.0
        self.shared_journal = (
            SharedJournal(self._open_journal, bucket, lambda: self.id) if bucket else None
        )
        self._makers = definitions
        super().__init__(
            path,
            encoder_version=encoder_version,
            shards=shards,
            spread=spread,
            create=create,
            disk=disk,
            shards_in=Following(bucket, cache_bytes) if bucket else own_shards,
        )

    def _open(self, create: bool = False) -> StoreLayout | None:
        """With a bucket, an empty folder becomes a replica of the store that is there."""
        due = create or time.monotonic() >= self._ask_again_at
        if self.bucket and due and not layout_stamp(self.path):
            if layout := join(self.bucket, requested_layout(*self._wanted) if create else None):
                self._require_layout(layout)
                create_store(self.path, self.disk, layout, self.encoder_version)
            self._ask_again_at = time.monotonic() + 1
        return super()._open(create)

    @property
    def place(self) -> str:
        """Where a user would look for its rows."""
        return f"{self.path} or {self.bucket.url}" if self.bucket else str(self.path)

    @property
    def journal(self) -> Journal:
        return self.shared_journal or super().journal

    @property
    def _definitions(self) -> Definitions:
        return Definitions(lambda: self._makers(self))

    def writer(
        self,
        shard: int,
        *,
        wait: float | None = 0.0,
        on_wait: Callable[[str], None] | None = None,
        warm_seconds: float = 3600,
        reindex: bool = False,
        take: Take = "free",
    ) -> ShardWriter:
        """Take a shard's lock, waiting up to `wait` seconds for it; None waits for ever.

        A shard that is not migrated yet opens only with `reindex`. With a bucket, the shard is
        claimed, and restored if another host has written it.
        """
        self._open(create=True)
        if not 0 <= shard < self.shards:
            raise IncompatibleStoreError(f"{self.path} has {self.shards} shards, none is {shard}.")
        versions = self.format_version, self.encoder_of(shard)
        if not reindex and versions != (FORMAT_VERSION, self.encoder_version):
            raise IncompatibleStoreError(
                f"Shard {shard} of {self.path} is of an older Golem. "
                "Run `golem reindex` to migrate it."
            )
        # A store of an older format is first given today's, and only then moved.
        if not self.bucket or self.format_version < FORMAT_VERSION:
            return self._writer(shard, None, wait, on_wait, warm_seconds)
        self.join_bucket(wait=wait, on_wait=on_wait)
        return self._writer(shard, take, wait, on_wait, warm_seconds)

    def join_bucket(
        self, *, wait: float | None = 0.0, on_wait: Callable[[str], None] | None = None
    ) -> None:
        """Move a store that was made without a bucket into it.

        The layout goes last, so no other host takes part of the store for the whole.
        """
        layout, journal = self._open(create=True), self.shared_journal
        if not (self.bucket and layout and journal) or self._joined == layout.id:
            return
        marker = self.path / "joined"  # so that a store that has moved in can start in an outage
        try:
            found = published_layout(self.bucket)
        except (BucketUnavailableError, BucketRefusedError):
            if marker.exists():
                return
            raise
        if not found:
            if (self.path / AWAY).exists():
                raise IncompatibleStoreError(
                    f"{self.path} keeps some of its files only in another bucket than "
                    f"{self.bucket.url}. Copy that one's objects here, or name it again."
                )
            self.disk.remove(marker)
            _log.warning("Copying %s to %s. It is safe to interrupt.", self.path, self.bucket.url)
            for shard in range(layout.shards):
                with self._writer(shard, "free", wait, on_wait, math.inf) as writer:
                    writer.flush()
            journal.move_in()
            found = join(self.bucket, layout) or layout
        require_same_store(self.bucket, found.id, layout.id)
        journal.send_unshared()
        self.disk.put(marker, [], tag=f".{uuid.uuid4().hex}")
        self._joined = layout.id

    def _writer(
        self,
        shard: int,
        take: Take | None,
        wait: float | None,
        on_wait: Callable[[str], None] | None,
        warm_seconds: float,
    ) -> ShardWriter:
        def replicate(manifest: ManifestWriter) -> Publisher | None:
            if not (self.bucket and self.id and take):
                return None
            publisher = Publisher(self.bucket, self.id, self._pace, manifest)
            publisher.take(take, wait, on_wait)
            return publisher

        return ShardWriter(
            self,
            shard,
            wait=wait,
            on_wait=on_wait,
            warm_seconds=warm_seconds,
            definitions=self._definitions,
            replicate=replicate,
        )

    def raise_format(self) -> None:
        """Mark the store as of today's format, which an older Golem refuses."""
        raise_format(self.path, self.disk)

    def heads(self) -> dict[int, ChainHead]:
        return chain_heads(self.snapshots())

    def gaps(self, chain_id: int | None = None) -> list[Gap]:
        query = "SELECT chain_id, first_block, last_block, cause FROM gaps ORDER BY ALL"
        gaps = [Gap(**row) for row in self.query(query).to_pylist()]
        return [gap for gap in gaps if chain_id in (None, gap.chain_id)]

    def status(self, index_bytes: int = 0) -> StoreStatus:
        return store_status(self, index_bytes)

    def own_copy(self) -> "Store":
        """Give the store as this disk has it, whatever the bucket has."""
        own = copy.copy(self)
        if isinstance(self.shards_in, Following):
            own.shards_in, own._layout = self.shards_in.pinned(self.shards), None
        return own

    def bucket_status(self) -> BucketStatus | None:
        if not (self.bucket and self.id):
            return None
        return bucket_status(self.bucket, self.path, self.id, self.shards)

    def verify(self) -> list[Problem]:
        """Read and cross-check everything but the similarity index; a sound store gives []."""
        if not (self.bucket and self.id and self.shared_journal):
            return verify(self)
        problems = check_bucket(self.bucket, self.id, self.shards, self.shared_journal)
        try:
            more = verify(self)
        except BucketError:
            if not problems:
                raise
            more = []
        # Shards that are read from the bucket fail by the causes that are named already.
        own = [found for found in more if Path(found.path).is_relative_to(self.path)]
        return own + problems if problems else more

    def sql(
        self,
        query: str,
        params: Parameters = (),
        *,
        limits: Limits | None = None,
        only: NewRows | None = None,
        cancel: Event | None = None,
    ) -> SqlResult:
        """Run one reading statement of a user's on the public views.

        A limit on time or memory runs it in a child process, which takes half a second to start.
        With `only`, the views of transactions, logs and calls hold no other rows.
        Setting `cancel` ends such a child.
        """
        limits = limits or Limits()
        with self._defining(query) as added:
            if limits.seconds or limits.memory_bytes:
                from storage.sql.isolated import run_isolated

                self.journal.last()  # brings up to date the copy that the child reads
                return run_isolated(self, query, params, added, limits, only, cancel)
            from storage.sql.sandbox import run

            return run(self, query, params, added, limits, only=only)

    def sql_pages(self, query: str, params: Parameters = ()) -> Iterator[SqlResult]:
        """Like `sql`, without limits and without holding the result; at least one page."""
        from storage.sql.sandbox import pages

        with self._defining(query) as added:
            yield from pages(self, query, params, added)

    @contextmanager
    def _defining(self, query: str) -> Iterator[list[Definition]]:
        from storage.sql.session import needed, view_names

        try:
            yield needed(self._definitions, query)
        except UnknownViewError as error:
            names = ", ".join(view_names(self._definitions))
            raise QueryError(f"{error} The views are {names}.") from error

    def schema(self) -> dict[str, dict[str, str]]:
        """Give each public view's columns with their SQL types."""
        from storage.sql.session import describe_views

        return describe_views(self._definitions)

    def query(self, query: str, params: Parameters = ()) -> pa.Table:
        """Run the program's own SQL. The views also show `shard`, `seq` and the model's columns."""
        from storage.sql.session import Session

        with self._defining(query) as added, Session(self, private=True) as session:
            session.prepare(query, added)
            session.narrow(query, params)
            return session.connection.sql(query, params=params or None).to_arrow_table()

    def connect(self) -> "duckdb.DuckDBPyConnection":
        """Open an ordinary DuckDB connection with all views, on the store as it is now."""
        from storage.sql.session import Session

        session = Session(self, private=False)
        session.prepare(None, self._definitions.all())
        return session.connection
