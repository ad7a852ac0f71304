"""Mending a damaged store from what is left of it. Nothing is deleted, only set aside."""
