"""Backups: one manifest with its files, in a folder."""
