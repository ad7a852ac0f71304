"""Memories built from hypervectors."""
