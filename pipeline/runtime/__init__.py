"""What the engine runs on: shared state, events, extensions and the routing of alerts."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pipeline.runtime.runtime import Runtime

__all__ = ["Runtime"]


def __getattr__(name: str) -> object:
    if name == "Runtime":
        from pipeline.runtime.runtime import Runtime

        return Runtime
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
