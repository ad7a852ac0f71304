"""Readers of files and nodes. All yield the same batch. A new file format goes in `formats`."""
