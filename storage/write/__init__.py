"""The one writer of a shard, and its upkeep."""
