"""Loads, orders and calls extensions."""
