"""The engine that the embedded runner and the Kafka workers both drive.

`embedded.Engine` routes over a store's shards; `shard.ShardEngine` is one shard's writer.
Nothing is imported here, so that readers can use `learner` and `progress` without numba.
"""
