"""Replays a store's history to see how high known incidents would have ranked."""
