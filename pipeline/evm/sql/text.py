"""Small pieces of SQL text."""

from collections.abc import Iterable, Mapping


def let(name: str, value: str, body: str) -> str:
    """Give a value a name inside an expression, so that it is computed once."""
    return f"list_transform([{value}], lambda {name}: {body})[1]"


def listed(items: Iterable[str]) -> str:
    return f"[{', '.join(items)}]"


def case(subject: str, results: Mapping[str, str], otherwise: str = "NULL") -> str:
    branches = " ".join(f"WHEN {value} THEN {result}" for value, result in results.items())
    return f"CASE {subject} {branches} ELSE {otherwise} END"
