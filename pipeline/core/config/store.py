"""The `[store]` section."""

from pipeline.core.config.section import Count, FilePath, PositiveInt, Section


class StoreConfig(Section):
    """Where rows are kept, and how they are dealt over shards."""

    data_dir: FilePath = "golem-data"
    shards: PositiveInt | None = None  # None: as the store records, or `spread` for a new one
    spread: PositiveInt | None = None  # None: as the store records, or 1
    warm_seconds: Count = 3600
