"""A row's protocol: the user's name, else a shipped one, else a learned family, else the callee."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pipeline.learning.protocols.protocols import Assigned as Assigned
    from pipeline.learning.protocols.protocols import Protocols as Protocols


def __getattr__(name: str) -> object:
    # Loaded on first use, so that listing families imports no numba.
    if name in ("Assigned", "Protocols"):
        from pipeline.learning.protocols import protocols as model

        return getattr(model, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
