"""An in-memory DuckDB connection with views over one state of a store."""

import re
import tempfile
import uuid
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import duckdb
import msgspec
import numpy as np
import pyarrow as pa

from storage.files.manifest import Page, Part
from storage.read.reader import StoreReader
from storage.read.shard import Snapshot
from storage.sql import views
from storage.sql.definitions import Definition, Definitions, words
from storage.sql.pruning import Scan, names_address, scans_in, stand_in, view_stand_in
from storage.sql.sources import ColdFiles, DirectTable, Failures
from storage.types.errors import QueryError, UnknownViewError
from storage.types.schema import ROW_TABLES, TABLES, schema_of, signal_columns
from storage.types.selection import EVERYTHING, Selection
from storage.types.values import NewRows, Parameters

_SETTINGS = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    # The files are mapped already; a second copy would count against the memory limit.
    "enable_external_file_cache": False,
}
FEW_FILES, _FEW_ROWS = 16, 250_000
_DIRECT_ROWS = 20_000  # DuckDB reads more than these faster from the files
_EXPLAIN = "EXPLAIN (FORMAT JSON) "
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
        "summary": pa.string(),
        "severity": pa.string(),
        "tx_kind": pa.string(),
        "usd": pa.float64(),
        "incident": pa.string(),
        "addresses": pa.list_(pa.string()),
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

    def __init__(
        self,
        store: StoreReader | None,
        *,
        private: bool,
        only: NewRows | None = None,
        **settings: Any,
    ) -> None:
        self._store = store
        self._private = private
        self._only = only
        self._snapshots = store.snapshots() if store else []
        self._planned: list[str] = []  # tables that have stand-ins until `narrow`
        self._of_transfers: list[Definition] = []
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
        tables = [name for name in views.PUBLIC_COLUMNS if name in wanted]
        tables = [name for name in tables if not (self._only and name in ROW_TABLES)]
        if query is not None and self._is_large(tables):
            self._planned = tables
        else:
            self._hold(dict.fromkeys(tables, (Scan(),)))
        own = [
            Definition(name, self._body(name), of_transfers=name == "token_transfers")
            for name in views.NEEDS
            if name in wanted
        ]
        self._of_transfers = [each for each in (*own, *added) if each.of_transfers]
        if own or added:
            self.connection.execute("".join(each.statement() for each in (*own, *added)))

    def _is_large(self, tables: Sequence[str]) -> bool:
        """Whether pruning can save more than planning the query a second time costs."""
        files = rows = 0
        for snapshot in self._snapshots:
            listed = [e for e in snapshot.listed(None, EVERYTHING) if e.table in tables]
            files += sum(each.files if isinstance(each, Page) else 1 for each in listed)
            files += sum(segment.frames for segment in snapshot.head.segments)
            rows += sum(each.rows for each in listed)
        return bool(tables) and (files > FEW_FILES or rows > _FEW_ROWS)

    def narrow(self, query: str, params: Parameters) -> None:
        """After `prepare`, give the views only those files that this query can touch."""
        if not self._planned:
            return
        connection, plan = self.connection, None
        connection.begin()  # so that now() is the same in the plan and in the query
        try:
            if [each.type.name for each in connection.extract_statements(query)] == ["SELECT"]:
                plan = self._plan_by_party(query, params) or self._plan(query, params)
        except duckdb.Error:  # the query itself will say what is wrong with it
            connection.rollback()
        held_for = None
        while held_for is not self._snapshots:  # a join's hashes are those of these snapshots
            held_for = self._snapshots
            scans = scans_in(query, plan, held_for) if plan else None
            wanted = {t: [Scan()] if scans is None else self._of(t, scans) for t in self._planned}
            self._hold(wanted)
        for table, own in wanted.items():
            connection.execute(Definition(table, self._table(table, own)).statement())

    def _plan(self, query: str, params: Parameters) -> str:
        return str(self.connection.execute(_EXPLAIN + query, params).fetchall()[0][1])

    def _plan_by_party(self, query: str, params: Parameters) -> str | None:
        """Plan with stand-ins for the views of transfers, if each use of them names a party.

        A party is computed in such a view, so a filter on it never reaches the tables.
        """
        if not self._of_transfers or not names_address(query, params):
            return None
        for view in self._of_transfers:
            shown = self.connection.view(view.name)
            types = dict(zip(shown.columns, map(str, shown.types), strict=True))
            select = self._stand_in(view.name, *view_stand_in(view.name, types))
            self.connection.execute(Definition(view.name, select).statement())
        plan = self._plan(query, params)
        self.connection.execute("".join(view.statement() for view in self._of_transfers))
        scans = scans_in(query, plan, self._snapshots) or {}
        uses = [scan for view in self._of_transfers for scan in scans.get(view.name, [])]
        return plan if uses and all(scan.terms for scan in uses) else None

    def _of(self, table: str, scans: Mapping[str, list[Scan]]) -> list[Scan]:
        """Give a table's own scans, and those of the views that stood in for it."""
        readers = [view.name for view in self._of_transfers] if table in ROW_TABLES else []
        return [scan for name in (table, *readers) for scan in scans.get(name, [])]

    def _stand_in(self, name: str, marked: pa.Schema, columns: str) -> str:
        empty = DirectTable(name, marked, [], self._failures)
        return f"SELECT {columns} FROM {self._register(f'planned_{name}', empty)}"

    def _hold(self, wanted: Mapping[str, Sequence[Scan]]) -> None:
        """Hold the files to be read, starting again if a merge has just taken one."""
        while self._store:
            for snapshot in self._snapshots:
                for table, scans in wanted.items():
                    for part in _parts(snapshot, table, scans):
                        snapshot.file(part).hold()
            if not any(snapshot.shard.overtaken(snapshot) for snapshot in self._snapshots):
                return
            self._snapshots = self._store.snapshots()

    def _body(self, name: str) -> str:
        if name in self._planned:
            schema, extra = self._columns(name)
            return views.table_view(name, [self._stand_in(name, *stand_in(name, schema))], extra)
        if name in views.PUBLIC_COLUMNS:
            return self._table(name, [Scan()])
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

    def _columns(self, table: str) -> tuple[pa.Schema, list[str]]:
        """Give a table's stored columns, and those that its view shows beyond the public ones."""
        snapshots = self._snapshots
        extra: list[str] = []
        if self._private:
            extra += views.PRIVATE_COLUMNS.get(table, ())
            if table == "transactions":
                extra += signal_columns(name for each in snapshots for name in each.signals)
        return schema_of(table, [*TABLES[table].names, *extra]), extra

    def _table(self, table: str, scans: Sequence[Scan]) -> str:
        schema, extra = self._columns(table)
        selects, direct = [], []
        if self._only and table in ROW_TABLES:
            shard, first, stop = self._only
            own = self._snapshots[shard : shard + 1]
            direct = [(each, Selection(from_seq=first, to_seq=stop)) for each in own]
        elif scans and all(map(self._names_rows, scans)):
            # The keys or the index name the very rows, so not even a bloom filter need be read.
            for each in self._snapshots:
                seqs = np.unique(np.concatenate([scan.within(each).seqs for scan in scans]))
                direct.append((each, Selection(seqs=seqs)))
        else:
            cold = [each.only(parts=_parts(each, table, scans)) for each in self._snapshots]
            selects = views.cold_selects(table, cold, self._locate)
            for each in self._snapshots:
                selection = scans[0].within(each) if len(set(scans)) == 1 else EVERYTHING
                direct += [(each.only(segments=each.head.segments), selection)] * bool(each.warm)
        if direct:
            source = DirectTable(table, schema, direct, self._failures)
            selects.append("FROM " + self._register(f"direct_{table}", source))
        return views.table_view(table, selects, extra)

    def _names_rows(self, scan: Scan) -> bool:
        if scan.hashes is not None or not scan.terms:
            return scan.hashes is not None
        found = (scan.within(each).seqs for each in self._snapshots)
        return sum(len(seqs) for seqs in found if seqs is not None) <= _DIRECT_ROWS

    def _locate(self, snapshot: Snapshot, part: Part) -> str:
        return views.quote(self._files.add(snapshot.file(part)))


def _parts(snapshot: Snapshot, table: str, scans: Sequence[Scan]) -> list[Part]:
    found = (snapshot.parts(table, scan.within(snapshot)) for scan in set(scans))
    return list({part.number: part for parts in found for part in parts}.values())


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
