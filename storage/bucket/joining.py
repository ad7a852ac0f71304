"""How a data directory and a bucket come to hold the same store."""

from storage.bucket.manifests import LAYOUT, published_layout, shard_prefix
from storage.bucket.objects import Bucket
from storage.read.layout import StoreLayout, layout_text


def join(bucket: Bucket, offered: StoreLayout | None) -> StoreLayout | None:
    """Give the layout of the bucket's store, which is the offered one if it had none."""
    found = published_layout(bucket)
    if found or not offered:
        return found
    bucket.require_create_if_absent(shard_prefix(0))
    return offered if bucket.create(LAYOUT, layout_text(offered)) else published_layout(bucket)
