"""Golem: rank, explain, compare and query EVM transactions. Start with `Grimoire`."""

from typing import TYPE_CHECKING

from pipeline.core.errors import (
    ConfigError,
    GolemError,
    InputError,
    NotFoundError,
    StoreError,
    UnavailableError,
    UsageError,
)
from pipeline.core.kernel_cache import provide_kernel_cache

if TYPE_CHECKING:
    from pipeline.interfaces.grimoire import Grimoire

__all__ = [
    "ConfigError",
    "GolemError",
    "Grimoire",
    "InputError",
    "NotFoundError",
    "StoreError",
    "UnavailableError",
    "UsageError",
]

provide_kernel_cache()


def __getattr__(name: str) -> object:
    # Loaded on first use, so that `golem --help` imports no Arrow.
    if name == "Grimoire":
        from pipeline.interfaces.grimoire import Grimoire

        return Grimoire
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
