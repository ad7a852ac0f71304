"""The `[store]` section."""

from pipeline.core.config.section import Section


class StoreConfig(Section):
    """Where rows are kept, and how they are dealt over shards."""

    data_dir: str = "golem-data"
    shards: int | None = None
    spread: int | None = None
    warm_seconds: int = 3600
