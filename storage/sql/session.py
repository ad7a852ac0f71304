"""An in-memory DuckDB connection with views over one state of a store."""

import re
import tempfile
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import duckdb
import msgspec
import pyarrow as pa

from storage.files.manifest import Part
from storage.read.duplicates import hide_duplicates
from storage.read.reader import StoreReader
from storage.read.shard import Snapshot
from storage.sql import views
from storage.sql.definitions import Definition, Definitions, words
from storage.sql.sources import ColdFiles, Failures, WarmTable
from storage.types.errors import QueryError, UnknownViewError
from storage.types.schema import TABLES, schema_of, signal_columns

_SETTINGS = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    # The files are mapped already; a second copy would count against the memory limit.
    "enable_external_file_cache": False,
}
_READS_THE_CATALOG = re.compile(r"\bshow\b|information_schema|duckdb_|pg_|sqlite_|pragma|query")

_ALERTS = pa.schema(
    {
        "id": pa.string(),
        "kind": pa.string(),
        "chain_id": pa.int64(),
        "block_number": pa.int64(),
        "block_hash": pa.string(),
        "block_time": pa.timestamp("s"),
        "hash": pa.string(),
        "score": pa.float64(),
        "reasons": pa.list_(pa.string()),
        "withdrawn": pa.bool_(),
        "revision": pa.int32(),
    }
)
_LABELS = pa.schema(
    {
        "chain_id": pa.int64(),
        "hash": pa.string(),
        "label": pa.string(),
        "note": pa.string(),
        "mute": pa.bool_(),
        "author": pa.string(),
        "labelled_at": pa.timestamp("s"),
    }
)
_GAPS = pa.schema(
    dict.fromkeys(("number", "chain_id", "first_block", "last_block"), pa.int64())
    | {"cause": pa.string()}
)


def needed(definitions: Definitions, query: str) -> list[Definition]:
    if _READS_THE_CATALOG.search(query.lower()):
        return definitions.all()
    return definitions.needed(words(query))


class Session:
    """As a context manager, it closes the connection and turns DuckDB's errors into ours."""

    def __init__(self, store: StoreReader | None, *, private: bool, **settings: Any) -> None:
        self._store = store
        self._private = private
        self._snapshots = hide_duplicates(
            [s.held_snapshot() for s in store.open_shards()] if store else []
        )
        self._failures: Failures = []
        self._files = ColdFiles(self._failures)
        spill = Path(tempfile.gettempdir(), f"golem-{uuid.uuid4()}")  # made only when needed
        self.connection = duckdb.connect(
            config=_SETTINGS | {"temp_directory": str(spill)} | settings
        )
        self.connection.register_filesystem(self._files)
        self.connection.execute("SET enable_progress_bar = false; CREATE SCHEMA tiers")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        self.connection.close()
        if isinstance(error, duckdb.Error | OSError | pa.ArrowException):
            raise self._failures[0] if self._failures else _query_error(error) from error

    def prepare(self, query: str | None, added: Sequence[Definition]) -> None:
        """Make the views that a query may name, or all; each costs a few milliseconds."""
        text = (query or "").lower()
        named = words(text).union(*(each.words() for each in added)) & views.NEEDS.keys()
        if query is None or _READS_THE_CATALOG.search(text):
            named = set(views.NEEDS)
        wanted = named.union(*(views.NEEDS[name] for name in named))
        for name in views.NEEDS:
            if name in wanted:
                self.connection.execute(Definition(name, self._body(name)).statement())
        if added:
            self.connection.execute("".join(each.statement() for each in added))

    def _body(self, name: str) -> str:
        if name in views.PUBLIC_COLUMNS:
            return self._table(name)
        if name == "gaps":
            source = self._listed(name, _GAPS, _gap_rows)
            return views.gaps_view(self._snapshots, f"FROM {source}")
        if name == "alerts":
            source = self._listed(name, _ALERTS, _alert_rows)
            return f"SELECT * REPLACE (block_time::TIMESTAMP AS block_time) FROM {source}"
        if name == "labels":
            source = self._listed(name, _LABELS, _label_rows)
            return f"SELECT * REPLACE (labelled_at::TIMESTAMP AS labelled_at) FROM {source}"
        return views.DERIVED[name]

    def _listed(
        self, name: str, schema: pa.Schema, rows: Callable[[StoreReader], list[dict[str, Any]]]
    ) -> str:
        table = pa.Table.from_pylist(rows(self._store) if self._store else [], schema)
        return self._register(f"hot_{name}", table)

    def _register(self, name: str, source: object) -> str:
        """Put an Arrow source in a schema of its own, where SHOW TABLES does not list it."""
        self.connection.execute("USE tiers")
        self.connection.from_arrow(source).create_view(name)
        self.connection.execute("USE main")
        return f"tiers.{name}"

    def _table(self, table: str) -> str:
        snapshots = self._snapshots
        extra: list[str] = []
        if self._private:
            extra += views.PRIVATE_COLUMNS.get(table, ())
            if table == "transactions":
                extra += signal_columns(name for each in snapshots for name in each.signals)
        selects = views.cold_selects(table, snapshots, self._locate)
        if any(snapshot.warm for snapshot in snapshots):
            schema = schema_of(table, [*TABLES[table].names, *extra])
            warm = WarmTable(table, schema, snapshots, self._failures)
            selects.append("FROM " + self._register(f"warm_{table}", warm))
        return views.table_view(table, selects, extra)

    def _locate(self, snapshot: Snapshot, part: Part) -> str:
        return views.quote(self._files.add(snapshot.file(part)))


def _query_error(error: Exception) -> QueryError:
    if isinstance(error, duckdb.PermissionException):
        return QueryError(f"SQL here is read-only and cannot touch files. {error}")
    if isinstance(error, duckdb.CatalogException) and "Table with name" in str(error):
        # DuckDB would suggest a name from among the few views that were made.
        return UnknownViewError(str(error).splitlines()[0])
    return QueryError(str(error))


def _alert_rows(store: StoreReader) -> list[dict[str, Any]]:
    return [
        msgspec.structs.asdict(each) | {"block_time": each.timestamp} for each in store.alerts()
    ]


def _label_rows(store: StoreReader) -> list[dict[str, Any]]:
    return [label | {"labelled_at": int(label["time"])} for label in store.labels()]


def _gap_rows(store: StoreReader) -> list[dict[str, Any]]:
    gaps = enumerate(store.journal.recorded_gaps())
    return [msgspec.structs.asdict(gap) | {"number": number} for number, gap in gaps]


def view_names(definitions: Definitions) -> list[str]:
    return [*views.NEEDS, *(each.name for each in definitions.singles() if each.is_view)]


def describe_views(definitions: Definitions) -> dict[str, dict[str, str]]:
    with Session(None, private=False) as session:
        session.prepare(None, definitions.singles())
        describe = session.connection.execute
        return {
            name: {row[0]: row[1] for row in describe(f"DESCRIBE {name}").fetchall()}
            for name in view_names(definitions)
        }
