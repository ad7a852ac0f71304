"""The bucket's `views.sql`, which leads a stock DuckDB to all shards' live Parquet objects."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote

from storage.bucket.following import ReplicaShard
from storage.bucket.objects import Bucket
from storage.files.manifest import Catalog, Head, Part
from storage.read.duplicates import hide_duplicates
from storage.read.shard import Snapshot
from storage.sql.definitions import Definitions
from storage.sql.stock import added_views, cold_views

VIEWS = "views.sql"


def _newest(shard: ReplicaShard) -> Snapshot:
    if (manifest := shard.refresh()) and manifest.head:
        return shard.published.snapshot()
    return shard.published.open(Head(encoder_version=0), Catalog(), None)


def publish_views(bucket: Bucket, shards: Sequence[ReplicaShard], definitions: Definitions) -> None:
    """Owners may overwrite each other with older text, so each checks again after writing."""

    def locate(snapshot: Snapshot, part: Part) -> str:
        shard = shards[snapshot.shard.number].published
        return f"golem_file('{shard.pieces(shard.part_path(part))[0].name}')"

    folder = unquote(bucket.url[len("file://") :]) if bucket.url.startswith("file:") else bucket.url
    added, written = added_views(definitions), None
    with ThreadPoolExecutor(8, "golem-views") as pool:
        while True:
            text = cold_views(hide_duplicates(list(pool.map(_newest, shards))), folder, locate)
            if text == written:
                return
            bucket.put(VIEWS, (written := text) + added)
