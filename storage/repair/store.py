"""Mending the layout and the shards of a store, which need not open."""

import os
from collections.abc import Mapping
from contextlib import ExitStack, suppress

import numpy as np

from storage.bucket.away import bring_back
from storage.bucket.objects import Bucket
from storage.files.heights import heights_between
from storage.read.layout import (
    RESTORING,
    StoreLayout,
    read_layout,
    requested_layout,
    write_layout,
)
from storage.read.reader import shard_of
from storage.read.shard import Shard, Snapshot, shard_folder
from storage.repair.findings import Workshop
from storage.repair.refetch import refetch
from storage.repair.shard import repair_shard
from storage.types.errors import DamageError, StorageError
from storage.types.selection import LARGEST
from storage.write.manifest_writer import take_lock


def repair_shards(
    shop: Workshop,
    encoder: int,
    spread: int | None,
    doubts: Mapping[int, str],
    bucket: Bucket | None = None,
) -> None:
    """`spread` is what the settings say, and is needed only if `store.json` is lost."""
    root, problem, before = shop.root, "the file is missing", len(shop.findings)
    try:
        layout = read_layout(root)
    except DamageError as error:
        layout, problem = None, error.problem
    if not layout and (root / RESTORING).exists():
        raise StorageError(f"A restore into {root} was cut short. Run it again.")
    folders = (int(path.name) + 1 for path in root.glob("shards/[0-9][0-9][0-9]"))
    count = layout.shards if layout else max(folders, default=1)
    encoder = 1 if layout and layout.format_version == 1 else encoder
    with ExitStack() as locks:
        for number in range(count):
            shop.disk.make_folder(folder := shard_folder(root, number))
            locks.callback(os.close, take_lock(folder / "writer.lock", 0, None))
        bring_back(shop.disk, root, bucket)
        if bucket and layout:
            for number in range(count):
                refetch(shop, bucket, layout.id, number)
        try:
            for number in range(count):
                alone = layout and layout.spread == 1
                peers = [] if alone else _sound_shards(shop, set(range(count)) - {number})
                repair_shard(shop, Shard(root, number), encoder, peers, doubts.get(number))
            if not layout:
                layout = _new_layout(shop, count, spread, problem)
        finally:
            if layout and len(shop.findings) > before:
                write_layout(root, shop.disk, layout)  # running readers then open the new files


def _sound_shards(shop: Workshop, numbers: set[int]) -> list[Snapshot]:
    sound = []
    for number in sorted(numbers):
        with suppress(DamageError):
            snapshot = Shard(shop.root, number).snapshot()
            for segment in snapshot.head.segments:
                snapshot.check_frames(segment)
            for run in snapshot.runs.values():
                run.file.read()
            sound.append(snapshot)
    return sound


def _new_layout(shop: Workshop, count: int, spread: int | None, problem: str) -> StoreLayout:
    """Find the spread that deals every stored block to the shard that has it."""
    path, fitting = shop.root / "store.json", [spread] if spread else list(range(1, count + 1))
    for number in range(count):
        shard = Shard(shop.root, number)
        for chain_id in shard.head().chains:
            with shard.hot.read() as entries:
                held = [n for n, _ in heights_between(entries, chain_id, 0, LARGEST, loose=True)]
            fitting = [
                each
                for each in fitting
                if np.all(shard_of(chain_id, held, shards=count, spread=each) == number)
            ]
    if not fitting:
        raise StorageError(f"Cannot rebuild {path}: set `spread` to what the store was made with.")
    shop.set_aside(path, copy=True)
    rebuilt = f"the layout, with shards = {count} and spread = {fitting[0]}"
    shop.note(path, problem, rebuilt=rebuilt, lost="the store's id: its backups need a new folder")
    return requested_layout(count, fitting[0])
