"""Hypervectors."""
