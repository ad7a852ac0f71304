"""Reading every object that the newest manifests name, against its checksum."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from storage.bucket.journal import SharedJournal
from storage.bucket.ledger import AT_ONCE, pieces_of
from storage.bucket.manifests import (
    LAYOUT,
    Manifest,
    Piece,
    checked_chunks,
    contents,
    newest,
    published_layout,
    require_same_store,
)
from storage.bucket.objects import Bucket
from storage.types.errors import BucketDamageError, BucketError, DamageError
from storage.types.values import Problem

_MEND = "Run `golem repair` in a data directory that has read the entry."
_REMEDY = (
    "Move the object away if it is there. The shard's last writer sends it again from its disk, "
    "when it starts or within ten minutes; without that disk, use a backup."
)


def check_bucket(
    bucket: Bucket, store: str | None, shards: int, journal: SharedJournal
) -> list[Problem]:
    found: list[BucketDamageError] = []
    others: list[Problem] = []
    try:
        if not (layout := published_layout(bucket)):
            remedy = "Run `golem compact`, which copies the store there."
            return [Problem(f"{bucket.url}/{LAYOUT}", "the bucket holds no store", remedy)]
        require_same_store(bucket, layout.id, store)
        for shard in range(shards):
            found += _check_shard(bucket, store, shard)
        with suppress(DamageError):  # of this folder's copy, which has its own check
            damage = journal.damage().values()
            others = [Problem(f"{each.url}/{each.name}", each.problem, _MEND) for each in damage]
    except BucketDamageError as error:
        found.append(error)
    except BucketError as error:
        others = [Problem(bucket.url, "it could not be checked", str(error))]
    return [Problem(f"{each.url}/{each.name}", each.problem, _REMEDY) for each in found] + others


def _check_shard(bucket: Bucket, store: str | None, shard: int) -> Iterator[BucketDamageError]:
    try:
        with ThreadPoolExecutor(AT_ONCE, "golem-verify") as pool:
            pieces = _named(bucket, newest(bucket, shard, store))
            damaged = list(filter(None, pool.map(partial(_damage, bucket), pieces)))
        # A check that outlasts the grace period misses objects that have been replaced.
        still = _named(bucket, newest(bucket, shard, store)) if damaged else []
        yield from (error for error in damaged if any(p.name == error.name for p in still))
    except BucketDamageError as error:
        yield error


def _named(bucket: Bucket, manifest: Manifest | None) -> list[Piece]:
    return list(pieces_of(manifest, contents(bucket, manifest)[1])) if manifest else []


def _damage(bucket: Bucket, piece: Piece) -> BucketDamageError | None:
    try:
        for _ in checked_chunks(bucket, piece):
            pass
    except BucketDamageError as error:
        return error
    return None
