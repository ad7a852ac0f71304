"""Sizes and counts, from the manifests."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from storage.files.heights import heights_between, highest_block
from storage.files.policy import newest_time
from storage.read.reader import StoreReader
from storage.read.shard import Snapshot
from storage.types.ranges import Ranges
from storage.types.values import ChainHead, ShardStatus, StoreStatus

_DAY_SECONDS = 86_400
_RECENT_HEIGHTS = 1000


def _hidden_counts(snapshot: Snapshot) -> Counter[int]:
    if not snapshot.hidden:
        return Counter()
    seqs = np.concatenate([np.arange(*pair) for pair in snapshot.hidden.pairs()])
    rows = replace(snapshot, hidden=Ranges()).fetch(seqs, ["chain_id"])
    return Counter(rows["chain_id"].to_pylist())


def _highest(*values: int | None) -> int | None:
    return max((value for value in values if value is not None), default=None)


def chain_heads(snapshots: Sequence[Snapshot]) -> dict[int, ChainHead]:
    heads: dict[int, ChainHead] = {}
    for snapshot in snapshots:
        hidden = _hidden_counts(snapshot)
        with snapshot.shard.hot.read() as entries:
            for chain_id, chain in snapshot.head.chains.items():
                top, others = highest_block(entries, chain_id), heads.get(chain_id, ChainHead())
                heads[chain_id] = ChainHead(
                    block_number=_highest(others.block_number, top[0] if top else None),
                    timestamp=newest_time([others.timestamp, chain.timestamp]),
                    transactions=others.transactions + chain.transactions - hidden[chain_id],
                    blocks=others.blocks + chain.blocks,
                    pruned_below=_highest(others.pruned_below, chain.pruned_below),
                )
    return dict(sorted(heads.items()))


def _disk_bytes(folder: Path) -> int:
    used = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                used += Path(parent, name).stat().st_blocks * 512
    return used


def shard_status(snapshot: Snapshot) -> ShardStatus:
    head, parts, pages = snapshot.head, snapshot.catalog.loose, snapshot.catalog.pages
    stored = sum(chain.transactions for chain in head.chains.values())
    warm_rows = sum(segment.rows - len(segment.dead) for segment in head.segments)
    state = sum(blob.checksum.size for blob in snapshot.blobs.values())
    return ShardStatus(
        shard=snapshot.shard.number,
        next_seq=head.next_seq,
        transactions=stored - _hidden_counts(snapshot).total(),
        blocks=sum(chain.blocks for chain in head.chains.values()),
        rejects=head.rejects,
        alerts=head.alerts,
        outbox=head.outbox_end - head.outbox_start,
        outbox_dropped=head.outbox_dropped,
        warm_rows=warm_rows,
        cold_rows=stored - warm_rows,
        cold_files=len(parts) + sum(page.files for page in pages),
        hot_bytes=snapshot.shard.hot.size + state,
        warm_bytes=sum(segment.end for segment in head.segments),
        cold_bytes=sum(part.checksum.size for part in parts)
        + sum(page.file_bytes + page.checksum.size for page in pages)
        + sum(run.checksum.size for run in snapshot.catalog.runs),
        offsets=dict(head.offsets),
    )


def _rows_per_day(snapshots: Sequence[Snapshot], chain_id: int, head: ChainHead) -> float:
    """Estimate from the mean block and the recent block time, so that holes do not count."""
    top, recent = head.block_number or 0, []
    for snapshot in snapshots:
        with snapshot.shard.hot.read() as entries:
            found = heights_between(entries, chain_id, top - _RECENT_HEIGHTS, top)
            recent += [(number, each.timestamp) for number, each in found if each.timestamp]
    if not recent or (seconds := max(recent)[1] - min(recent)[1]) <= 0:
        return 0.0
    blocks_per_day = (max(recent)[0] - min(recent)[0]) * _DAY_SECONDS / seconds
    return blocks_per_day * head.transactions / max(head.blocks, 1)


def store_status(store: StoreReader, index_bytes: int) -> StoreStatus:
    """`index_bytes` count towards the growth of a store that is not all on this disk."""
    snapshots = store.snapshots()
    heads, used = chain_heads(snapshots), _disk_bytes(store.path) if snapshots else 0
    rows = sum(head.transactions for head in heads.values())
    daily = sum(_rows_per_day(snapshots, chain_id, head) for chain_id, head in heads.items())
    versions = [snapshot.head.encoder_version for snapshot in snapshots]
    shards, whole = [shard_status(snapshot) for snapshot in snapshots], used
    if any(snapshot.shard.elsewhere for snapshot in snapshots):
        whole = index_bytes + sum(
            each.hot_bytes + each.warm_bytes + each.cold_bytes for each in shards
        )
    return StoreStatus(
        format_version=store.format_version,
        encoder_version=min(versions, default=store.encoder_version),
        spread=store.spread,
        disk_bytes=used,
        bytes_per_day=round(daily * whole / rows) if daily else None,
        chains=heads,
        shards=shards,
    )
