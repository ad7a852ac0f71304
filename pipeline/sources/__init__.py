"""Readers of files and nodes. All yield the same batch."""

from pipeline.sources.reading import read_paths

__all__ = ["read_paths"]
