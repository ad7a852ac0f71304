"""The `[store]` section."""

import re

from pipeline.core.config.section import Count, FilePath, PositiveFloat, PositiveInt, Section

_BUCKET = re.compile(r"(s3|gs|az)://[\w.-]+(/[^?#]*)?|file:///[^?#]+")


class StoreConfig(Section):
    """Where rows are kept, and how they are dealt over shards."""

    data_dir: FilePath = "golem-data"
    shards: PositiveInt | None = None  # None: as the store records, or `spread` for a new one
    spread: PositiveInt | None = None  # None: as the store records, or 1
    warm_seconds: Count = 3600
    bucket: str | None = None
    publish_seconds: PositiveFloat = 5
    unsent_mb: PositiveInt = 10_000  # of each shard
    local_mb: Count | None = None  # of each shard's Parquet files; None keeps them all
    cache_mb: PositiveInt = 1000

    def __post_init__(self) -> None:
        # Neither value is repeated, since a mistaken one may hold a key.
        if re.search(r"(^|/)(s3a?|gs|az|abfss?|https?|file):/", self.data_dir, re.IGNORECASE):
            raise ValueError(
                "the data directory must be a local folder, not a URL; "
                "name a bucket in store.bucket or GOLEM_STORE_BUCKET"
            )
        if self.publish_seconds > 20:
            raise ValueError("publish_seconds must be at most 20, or a writer may seem lost")
        if self.bucket and not _BUCKET.fullmatch(self.bucket):
            raise ValueError(
                "bucket must be s3://NAME/PREFIX, gs://NAME/PREFIX, az://NAME/PREFIX or "
                "file:///FOLDER; keys go in the provider's variables, such as AWS_ACCESS_KEY_ID"
            )
