"""Readers of files and nodes. All yield the same batch."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pipeline.sources.reading import read_paths as read_paths

if not TYPE_CHECKING:
    # The readers bring numba, which the commands that only look must not wait for.
    def __getattr__(name: str) -> object:
        if name != "read_paths":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from pipeline.sources.reading import read_paths

        return read_paths
