"""Choosing the rows that are older than a user wants to keep, and marking them dead."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from storage.files.heights import heights_between, put_height
from storage.files.policy import newest_time
from storage.read.reader import StoreReader
from storage.read.shard import Snapshot
from storage.types.ranges import Mask, Ranges
from storage.types.schema import ROW_TABLES, numbers
from storage.types.selection import Selection
from storage.write.manifest_writer import Edit


@dataclass(frozen=True)
class Pruning:
    chain_id: int
    rows: Ranges
    headers: Ranges
    below: int  # one more than the highest height that loses anything
    occupied: Ranges  # heights that keep a row, and so their block


def _older(rows: pa.Table, cutoff: float) -> Mask:
    """Mark the rows known to be older; one without a time is never pruned."""
    times = numbers(rows["block_time"].cast(pa.int64()))
    older: Mask = (times >= 0) & (times // 1000 < cutoff)
    return older


def choose(store: StoreReader, snapshot: Snapshot, keep_seconds: float) -> list[Pruning]:
    """Pick, for each chain of a shard, what is too old and neither labelled nor alerted."""
    spared = [(label["chain_id"], label["hash"]) for label in store.labels()]
    spared += [(alert.chain_id, alert.hash) for alert in store.alerts() if alert.hash]
    return [
        _choose(
            snapshot,
            chain_id,
            _newest(store, chain_id) - keep_seconds,
            [name for chain, name in spared if chain in (None, chain_id)],
        )
        for chain_id in snapshot.head.chains
    ]


def _newest(store: StoreReader, chain_id: int) -> int:
    """Ask the live rows, since the manifest may still remember a retracted one."""
    times = (
        newest_time(np.unique(numbers(rows["block_time"].cast(pa.int64())) // 1000).tolist())
        for snapshot in store.snapshots()
        for table in ("transactions", "blocks")
        for rows in snapshot.read(table, ["block_time"], Selection(chain_id=chain_id))
    )
    return newest_time(times) or 0


def _choose(snapshot: Snapshot, chain_id: int, cutoff: float, spared: Collection[str]) -> Pruning:
    selection, hashes = Selection(chain_id=chain_id), pa.array(list(spared), pa.string())
    dead, headers, occupied, below = Ranges(), Ranges(), Ranges(), 0
    columns = ["seq", "block_number", "block_time"]
    for rows in snapshot.read("transactions", [*columns, "hash", "alert"], selection):
        wanted = numbers(pc.or_(pc.is_in(rows["hash"], hashes), rows["alert"].fill_null(False)))
        goes, heights = _older(rows, cutoff) & ~wanted, numbers(rows["block_number"])
        dead |= Ranges.of(numbers(rows["seq"])[goes])
        below = max(below, int(heights[goes].max(initial=-1)) + 1)
        occupied |= Ranges.of(heights[~goes])
    for rows in snapshot.read("blocks", columns, selection):
        old, heights = _older(rows, cutoff), numbers(rows["block_number"])
        headers |= Ranges.of(numbers(rows["seq"])[old & ~occupied.holds(heights)])
        below = max(below, int(heights[old].max(initial=-1)) + 1)
    return Pruning(chain_id, dead, headers, below, occupied)


def mark_dead(edit: Edit, pruning: Pruning) -> None:
    chain_id = pruning.chain_id
    edit.mark_dead(chain_id, pruning.rows, ROW_TABLES)
    edit.mark_dead(chain_id, pruning.headers, ("blocks",))
    held = list(heights_between(edit.entries, chain_id, 0, pruning.below - 1, loose=True))
    seqs = np.array([-1 if height.seq is None else height.seq for _, height in held], np.int64)
    heights = np.array([number for number, _ in held], np.int64)
    goes = np.where(seqs < 0, ~pruning.occupied.holds(heights), pruning.headers.holds(seqs))
    for number in heights[goes].tolist():
        put_height(edit.entries, (chain_id, number), None)
    if pruning.below:
        chain = edit.head.chains[chain_id]
        chain.pruned_below = max(chain.pruned_below or 0, pruning.below)
