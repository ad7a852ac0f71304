"""Chooses an analyser for each alert, within a budget."""
