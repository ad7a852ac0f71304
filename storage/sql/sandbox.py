"""Running a user's SQL: one reading statement, with no way to a file or a setting.

Three fences: the statement must be a query; it runs as a subquery, where DuckDB refuses anything
that writes; and the connection may touch no path but the read-only file system of the snapshot.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import duckdb
import msgspec

from storage.errors import QueryError
from storage.sql.render import plain_rows
from storage.sql.session import Session
from storage.sql.sources import PROTOCOL
from storage.values import Limits, SqlResult

if TYPE_CHECKING:
    from storage.store import Parameters, Store

_PAGE_ROWS = 2048


def run(store: "Store", query: str, params: "Parameters", limits: Limits) -> SqlResult:
    rows: list[tuple[object, ...]] = []
    size, truncated = 0, False
    for page in pages(store, query, params, limits):
        for row in page.rows:
            size += len(msgspec.json.encode(row)) if limits.result_bytes is not None else 0
            if truncated := len(rows) == limits.rows or size > (limits.result_bytes or size):
                break
            rows.append(row)
        if truncated:
            break
    return SqlResult(page.columns, page.types, rows, truncated)


def pages(store: "Store", query: str, params: "Parameters", limits: Limits) -> Iterator[SqlResult]:
    with Session(store, private=False, temp_directory="") as session:
        connection = session.connection
        session.prepare(query)
        connection.execute(f"SET allowed_directories = ['{PROTOCOL}://']")
        connection.execute("SET TimeZone = 'UTC'; SET enable_external_access = false")
        connection.execute("SET lock_configuration = true")
        statements = connection.extract_statements(query)
        if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
            raise QueryError("Give exactly one SELECT statement: SQL here only reads.")
        connection.execute(query, params)
        columns = tuple(column[0] for column in connection.description)
        types = tuple(str(column[1]) for column in connection.description)
        yield SqlResult(columns, types, plain_rows(connection.fetchmany(_PAGE_ROWS), types))
        while rows := connection.fetchmany(_PAGE_ROWS):
            yield SqlResult(columns, types, plain_rows(rows, types))
