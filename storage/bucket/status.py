"""How far the bucket is behind this data directory, and who writes each shard."""

from pathlib import Path

import msgspec

from storage.bucket.manifests import newest, published_layout
from storage.bucket.objects import Bucket
from storage.bucket.receipts import read_receipt
from storage.files.hot import Hot
from storage.files.manifest import load_head
from storage.read.shard import shard_folder
from storage.types.errors import BucketError


class Owner(msgspec.Struct, frozen=True, kw_only=True):
    shard: int
    name: str
    heard_at: float  # Unix seconds, by its own clock


class BucketStatus(msgspec.Struct, frozen=True, kw_only=True):
    """Of other hosts' unsent rows nothing is known, but they are younger than `heard_at`."""

    url: str
    unsent_transactions: int  # of this data directory; a reorg may have taken some since
    unsent_bytes: int
    unsent_since: float | None  # the last upload of a shard whose rows wait, if there was one
    problem: str | None  # why the bucket does not answer, or why the last upload failed
    owners: tuple[Owner, ...]  # of the shards that are held
    # Set if the bucket does not answer, and this disk may lack rows: the shards that it does not
    # hold now. The status is then of this disk alone, and gaps are unknown.
    uncounted: tuple[int, ...] | None = None


def not_held(root: Path, shards: int) -> tuple[int, ...]:
    return tuple(n for n in range(shards) if read_receipt(shard_folder(root, n)).state != "held")


def bucket_status(bucket: Bucket, root: Path, store: str, shards: int) -> BucketStatus:
    owners, problems, published, uncounted = [], [], set(), None
    try:
        for shard in range(shards):
            if last := newest(bucket, shard, store):
                published.add(shard)
            if last and last.holder:
                owners.append(Owner(shard=shard, name=last.holder, heard_at=last.time))
        if not (published or published_layout(bucket)):
            problems.append(
                f"{bucket.url} holds no store. A command that writes copies this one there."
            )
    except BucketError as error:
        problems.append(str(error))
        uncounted = not_held(root, shards) or None
    rows, size, times = 0, 0, []
    for shard in range(shards):
        receipt = read_receipt(folder := shard_folder(root, shard))
        with Hot(folder / "hot.mdb").read() as entries:
            head, sent = load_head(entries), receipt.sent
        waits = head.next_frame > sent.next_frame and (receipt.claims or shard not in published)
        if waits:
            live = sum(chain.transactions for chain in head.chains.values())
            rows += min(head.next_seq - sent.next_seq, live)
            size += head.logged_bytes - sent.logged_bytes
            times.append(sent.time)
        if receipt.problem and (waits or receipt.state == "held"):
            problems.append(receipt.problem)
    return BucketStatus(
        url=bucket.url,
        unsent_transactions=rows,
        unsent_bytes=size,
        unsent_since=min(times, default=0) or None,
        problem=next(iter(problems), None),
        owners=tuple(owners),
        uncounted=uncounted,
    )
