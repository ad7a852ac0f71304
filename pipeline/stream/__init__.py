"""Golem on Kafka. `Producer` sends records; `pipeline.stream.app` is the Faust application."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pipeline.stream.producer import Producer

__all__ = ["Producer"]


def __getattr__(name: str) -> object:
    # Loaded on first use: `golem status` reads the lag and needs no Kafka client.
    if name == "Producer":
        from pipeline.stream.producer import Producer

        return Producer
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
