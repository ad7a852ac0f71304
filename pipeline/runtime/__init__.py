"""What the engine runs on: shared state, events, extensions and the routing of alerts."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pipeline.runtime.routing.lmdb_store import LmdbFieldStore

__all__ = ["LmdbFieldStore"]


def __getattr__(name: str) -> object:
    # Loaded on first use: the readers import this package's light modules.
    if name == "LmdbFieldStore":
        from pipeline.runtime.routing.lmdb_store import LmdbFieldStore

        return LmdbFieldStore
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
