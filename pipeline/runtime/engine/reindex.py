"""Rebuild everything that is derived from the rows. Scores never change."""

from contextlib import closing

from pipeline.core.config import GolemConfig
from pipeline.evm.facts import Facts
from pipeline.runtime.engine.shard_model import ShardModel
from storage import Store
from storage.index import ShardIndex


def reindex_shard(store: Store, shard: int, config: GolemConfig) -> None:
    warm_seconds = config.store.warm_seconds
    with store.writer(shard, warm_seconds=warm_seconds, reindex=True) as writer:
        writer.compactor.rebuild_keys()
        # Rows are rewritten only once a checkpoint covers them.
        model = ShardModel.recover(store, config, writer)
        writer.commit_state(checkpoint=model.snapshot())
        writer.compactor.rewrite(lambda batch: Facts.of(batch).fingerprints())
        with closing(ShardIndex(store, shard)) as index:
            index.rebuild()
