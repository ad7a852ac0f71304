"""DuckDB's values as plain JSON values, losing nothing."""

import datetime
import itertools
import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

# DuckDB gives these as int, str or bool already; BIGNUM comes as decimal text.
_PLAIN = {
    *("VARCHAR", "BOOLEAN", "BIGNUM", "TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT"),
    *("UTINYINT", "USMALLINT", "UINTEGER", "UBIGINT", "UHUGEINT"),
}


def plain(value: Any) -> Any:
    """Render one value.

    >>> plain([b"\\x01\\xff", float("inf"), Decimal("1.50"), datetime.datetime(2024, 1, 2, 3)])
    ['0x01ff', 'inf', 1.5, '2024-01-02T03:00:00Z']
    """
    match value:
        case None | str() | int():
            return value
        case float():
            return value if math.isfinite(value) else str(value)
        case Decimal():
            if value == value.to_integral_value():
                return int(value)
            return float(value) if Decimal(repr(float(value))) == value else f"{value:f}"
        case bytes():
            return "0x" + value.hex()
        case datetime.datetime():
            moment = value.astimezone(datetime.UTC) if value.tzinfo else value
            return moment.replace(tzinfo=None).isoformat() + "Z"
        case list() | tuple():
            return [plain(item) for item in value]
        case dict():
            return {str(plain(key)): plain(item) for key, item in value.items()}
    return str(value)


def plain_rows(rows: list[tuple[Any, ...]], types: Sequence[str]) -> list[tuple[Any, ...]]:
    if not rows or _PLAIN.issuperset(types):
        return rows
    columns = zip(types, zip(*rows, strict=True), strict=True)
    rendered = [
        values if type_name in _PLAIN else map(plain, values) for type_name, values in columns
    ]
    return list(zip(*rendered, strict=True))


def distinct_names(names: Sequence[str]) -> tuple[str, ...]:
    """Number repeated column names, so that a row can become a JSON object.

    >>> distinct_names(["hash", "hash", "hash_1"])
    ('hash', 'hash_2', 'hash_1')
    """
    given: list[str] = []
    for name in names:
        numbered = (f"{name}_{number}" for number in itertools.count(1))
        free = (other for other in numbered if other not in names and other not in given)
        given.append(next(free) if name in given else name)
    return tuple(given)
