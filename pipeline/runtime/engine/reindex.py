"""Rebuild everything that is derived from the rows. Scores never change."""

from pipeline.core.config import GolemConfig
from pipeline.runtime.engine.migration import migrate_shard, rebuild_index, refresh_fingerprints
from storage import Store


def reindex_shard(store: Store, shard: int, config: GolemConfig) -> None:
    # The keys come first, because damaged ones would stop a migration.
    with store.writer(shard, reindex=True) as writer:
        writer.compactor.rebuild_keys()
    refreshed = store.encoder_of(shard) < store.encoder_version
    migrate_shard(store, shard, config)
    with store.writer(shard) as writer:
        if not refreshed:
            refresh_fingerprints(store, writer, config)
        rebuild_index(store, writer, config)
