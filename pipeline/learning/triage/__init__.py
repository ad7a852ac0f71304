"""Scores each transaction by how much it deserves a look, and says why.

`triage.Triage` does the scoring and loads numba. `weights` and `reasons` work from stored rows
and must stay free of it, so this file imports nothing.
"""
