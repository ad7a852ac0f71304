"""A data directory: its reader, with the writers, status, verification and SQL on top.

DuckDB is slow to import and many commands need no SQL, so it is imported late.
"""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import pyarrow as pa

from storage.read.reader import StoreReader
from storage.read.status import chain_heads, store_status
from storage.types.errors import IncompatibleStoreError
from storage.types.values import ChainHead, Gap, Limits, Parameters, Problem, SqlResult, StoreStatus
from storage.verify import verify
from storage.write.writer import ShardWriter

if TYPE_CHECKING:
    import duckdb


class Store(StoreReader):
    def writer(
        self,
        shard: int,
        *,
        wait: float | None = 0.0,
        on_wait: Callable[[str], None] | None = None,
        warm_seconds: float = 3600,
        reindex: bool = False,
    ) -> ShardWriter:
        """Take a shard's lock, waiting up to `wait` seconds for it; None waits for ever."""
        self._open(create=True)
        if not 0 <= shard < self.shards:
            raise IncompatibleStoreError(f"{self.path} has {self.shards} shards, none is {shard}.")
        if not reindex:
            self.require_encoder()
        return ShardWriter(self, shard, wait=wait, on_wait=on_wait, warm_seconds=warm_seconds)

    def heads(self) -> dict[int, ChainHead]:
        return chain_heads(self.snapshots())

    def gaps(self, chain_id: int | None = None) -> list[Gap]:
        query = "SELECT chain_id, first_block, last_block, cause FROM gaps ORDER BY ALL"
        gaps = [Gap(**row) for row in self.query(query).to_pylist()]
        return [gap for gap in gaps if chain_id in (None, gap.chain_id)]

    def status(self) -> StoreStatus:
        return store_status(self)

    def verify(self) -> list[Problem]:
        """Read and cross-check everything but the similarity index; a sound store gives []."""
        return verify(self)

    def sql(
        self, query: str, params: Parameters = (), *, limits: Limits | None = None
    ) -> SqlResult:
        """Run one reading statement of a user's on the public views.

        A limit on time or memory runs it in a child process, which takes half a second to start.
        """
        limits = limits or Limits()
        if limits.seconds or limits.memory_bytes:
            from storage.sql.isolated import run_isolated

            return run_isolated(self, query, params, limits)
        from storage.sql.sandbox import run

        return run(self, query, params, limits)

    def sql_pages(self, query: str, params: Parameters = ()) -> Iterator[SqlResult]:
        """Like `sql`, without limits and without holding the result; at least one page."""
        from storage.sql.sandbox import pages

        return pages(self, query, params)

    def schema(self) -> dict[str, dict[str, str]]:
        """Give each public view's columns with their SQL types."""
        from storage.sql.session import describe_views

        return describe_views()

    def query(self, query: str, params: Parameters = ()) -> pa.Table:
        """Run the program's own SQL. The views also show `shard`, `seq` and the model's columns."""
        from storage.sql.session import Session

        with Session(self, private=True) as session:
            session.prepare(query)
            return session.connection.sql(query, params=params or None).to_arrow_table()

    def connect(self) -> "duckdb.DuckDBPyConnection":
        """Open an ordinary DuckDB connection with all views, on the store as it is now."""
        from storage.sql.session import Session

        session = Session(self, private=False)
        session.prepare(None)
        return session.connection
