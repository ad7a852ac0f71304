"""An explanation small enough for a model to read: the start of each list, or a page of one."""

from typing import Any, Literal

import msgspec

from pipeline.query.queue.results import Explanation, first_lines

Part = Literal["winners", "losers", "signals", "net", "flows", "calls", "logs", "delegations"]

# Of JSON, for each list of the first reply. A list's first item is always given.
_FIRST_BYTES = {
    "winners": 300,
    "losers": 300,
    "signals": 220,
    "net": 700,
    "flows": 400,
    "calls": 600,
    "logs": 400,
    "delegations": 300,
    "similar": 600,
}
_PAGE_BYTES = 5500
_MOST_ITEMS = 64


def overview(case: Explanation) -> tuple[dict[str, Any], dict[str, int]]:
    """Give the row, summary first, and the true length of each list that is cut."""
    row = {"summary": case.summary, **msgspec.to_builtins(case)}
    lengths = {name: len(row[name] or ()) for name in _FIRST_BYTES}
    lengths["logs"] = case.log_count or 0  # a huge transaction lists only its first
    for name, size in _FIRST_BYTES.items():
        row[name] = row[name] and _fitting(row[name], size)
    row["calls"] = msgspec.to_builtins(first_lines(case.calls, len(row["calls"])))
    return _with_names(row, case), {
        n: full for n, full in lengths.items() if full > len(row[n] or ())
    }


def page(case: Explanation, part: Part, offset: int) -> tuple[dict[str, Any], dict[str, int]]:
    items = msgspec.to_builtins(getattr(case, part) or [])
    shown = _fitting(items[offset:], _PAGE_BYTES)
    end = offset + len(shown)
    row = {"summary": case.summary, "hash": case.hash, "cut": case.cut, part: shown}
    return _with_names(row | {"next_offset": end if end < len(items) else None}, case), (
        {part: len(items)} if len(shown) < len(items) else {}
    )


def _fitting(items: list[Any], size: int) -> list[Any]:
    for count, item in enumerate(items[:_MOST_ITEMS]):
        size -= len(msgspec.json.encode(item))
        if size < 0:
            return items[: max(count, 1)]
    return items[:_MOST_ITEMS]


def _with_names(row: dict[str, Any], case: Explanation) -> dict[str, Any]:
    """Keep the names of only those addresses that the row shows."""
    text = msgspec.json.encode(row | {"names": None, "short": None}).decode()
    books = {"names": case.names, "short": case.short}
    return row | {key: {a: v for a, v in book.items() if a in text} for key, book in books.items()}
