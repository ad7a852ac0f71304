"""Paths, archives and compressed streams, as bytes."""
