"""Open the configured store, and speak of its errors as Golem's."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pipeline.core.config import GolemConfig
from pipeline.core.errors import StoreError, UnavailableError, UsageError
from pipeline.evm.facts.features import ENCODER_VERSION
from pipeline.evm.sql.catalog import Catalog
from storage import QueryError, ShardBusyError, StorageError, Store
from storage.bucket.objects import Bucket
from storage.bucket.publisher import Pace
from storage.types.errors import BucketUnavailableError


def bucket_of(config: GolemConfig) -> Bucket | None:
    return Bucket(config.store.bucket) if config.store.bucket else None


def open_store(config: GolemConfig, *, create: bool = False) -> Store:
    local_bytes = None if config.store.local_mb is None else config.store.local_mb * 10**6
    return Store(
        Path(config.store.data_dir),
        encoder_version=ENCODER_VERSION,
        shards=config.store.shards,
        spread=config.store.spread,
        create=create,
        definitions=Catalog(config),
        pace=Pace(config.store.publish_seconds, config.store.unsent_mb * 10**6, local_bytes),
        bucket=bucket_of(config),
        cache_bytes=config.store.cache_mb * 10**6,
    )


@contextmanager
def golem_errors() -> Iterator[None]:
    """Raise the store's errors as members of the one family that callers know."""
    try:
        yield
    except QueryError as error:
        raise UsageError(str(error)) from error
    except (ShardBusyError, BucketUnavailableError) as error:
        raise UnavailableError(str(error)) from error
    except StorageError as error:
        raise StoreError(str(error)) from error
