"""Running a user's SQL: one reading statement, with no way to a file or a setting.

Checking the statement's type only gives a clear message, since a write can hide in a WITH
clause. The fence is the connection: it lives in memory for one statement, its settings are
locked, and the only paths it knows are those of a read-only file system.
"""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import Any

import duckdb
import msgspec

from storage.read.reader import StoreReader
from storage.sql.definitions import Definition
from storage.sql.render import distinct_names, plain_rows
from storage.sql.session import Session
from storage.sql.sources import PROTOCOL
from storage.types.errors import QueryError
from storage.types.values import Limits, NewRows, Parameters, SqlResult

_PAGE_ROWS = 2048
_READING = ("SELECT", "EXPLAIN", "MULTI")  # the last is what PIVOT becomes
_FENCE = f"""
    SET TimeZone = 'UTC';
    SET allowed_directories = ['{PROTOCOL}://'];
    SET enable_external_access = false;
    SET lock_configuration = true"""


def pages(
    store: StoreReader,
    query: str,
    params: Parameters,
    added: Sequence[Definition],
    *,
    page_rows: int = _PAGE_ROWS,
    on_start: Callable[[], object] | None = None,
    only: NewRows | None = None,
    **settings: Any,
) -> Generator[SqlResult, None, None]:
    query = query.encode(errors="replace").decode()
    # DuckDB lets a query write wherever it may spill, so it may spill nowhere.
    with Session(store, private=False, only=only, temp_directory="", **settings) as session:
        connection = session.connection
        session.prepare(query, added)
        connection.execute(_FENCE)
        if on_start:
            on_start()
        _require_one_query(connection, query)
        session.narrow(query, params)
        connection.execute(query, params)
        columns = distinct_names([column[0] for column in connection.description])
        types = tuple(str(column[1]) for column in connection.description)
        yield SqlResult(columns, types, plain_rows(connection.fetchmany(page_rows), types))
        while rows := connection.fetchmany(page_rows):
            yield SqlResult(columns, types, plain_rows(rows, types))


def _require_one_query(connection: duckdb.DuckDBPyConnection, query: str) -> None:
    if "\0" in query:
        raise QueryError("The query holds a NUL character.")
    types = [statement.type.name for statement in connection.extract_statements(query)]
    if len(types) != 1:
        raise QueryError(f"Give exactly one SQL statement, not {len(types)}.")
    if types[0] not in _READING:
        raise QueryError(f"SQL here is read-only: {types[0]} is not allowed. Use SELECT.")


def run(
    store: StoreReader,
    query: str,
    params: Parameters,
    added: Sequence[Definition],
    limits: Limits,
    on_start: Callable[[], object] | None = None,
    only: NewRows | None = None,
) -> SqlResult:
    """Gather a result in this process, up to the limits on rows and bytes."""
    settings: dict[str, Any] = (
        {"memory_limit": f"{limits.memory_bytes}B"} if limits.memory_bytes else {}
    )
    page_rows = _PAGE_ROWS if limits.rows is None else min(_PAGE_ROWS, limits.rows + 1)
    rows: list[tuple[Any, ...]] = []
    size = 0
    results = pages(
        store, query, params, added, page_rows=page_rows, on_start=on_start, only=only, **settings
    )
    with closing(results):
        for page in results:
            for row in page.rows:
                too_large = False
                if limits.result_bytes is not None:
                    size += len(msgspec.json.encode(row))
                    too_large = size > limits.result_bytes
                if too_large or len(rows) == limits.rows:
                    return SqlResult(page.columns, page.types, rows, truncated=True)
                rows.append(row)
    return SqlResult(page.columns, page.types, rows)
