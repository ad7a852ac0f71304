"""Readers of files and nodes. All yield the same batch."""
