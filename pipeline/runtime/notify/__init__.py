"""Carries alerts to people and programs."""
