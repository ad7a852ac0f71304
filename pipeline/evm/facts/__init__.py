"""What can be said about transactions with no history: numeric columns and the fingerprint."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pipeline.evm.facts.columns import Facts as Facts


def __getattr__(name: str) -> object:
    # Loaded on first use, so that readers can name features without importing numba.
    if name == "Facts":
        from pipeline.evm.facts.columns import Facts

        return Facts
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
