"""Tiers, index, commit and recovery, SQL."""
