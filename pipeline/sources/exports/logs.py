"""Decide whose logs are all there.

No export says how many logs a transaction has. But `log_index` counts through a block, so a
hole in it shows that something is missing; and part of a transaction's logs must not pass for all.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.sources.exports.window import Mask, numbers, truths
from storage.types.batch import Indices


@dataclass(frozen=True)
class Owners:
    """The transactions, in chain order."""

    block: Indices  # the position of each one's block
    tx_index: Indices
    has_receipt_logs: Mask


def settle_logs(
    logs: pa.Table, log_block: Indices, owner: Indices, owners: Owners, is_logless: Mask
) -> tuple[Indices, Mask]:
    """Return the rows of `logs` to keep, in order, and which transactions' logs are known.

    `owner` is each log's transaction, or -1. `is_logless` marks the blocks for which
    having no row in `logs` means having no logs.
    """
    place = numbers(logs["place_in_receipt"])
    is_lost = truths(logs["address"].is_null())
    in_file = np.flatnonzero((place < 0) & (log_block >= 0))
    known = _known_from_files(logs, in_file, log_block, owner, owners, is_logless)
    known |= owners.has_receipt_logs
    is_used = (owner >= 0) & ((place >= 0) == np.append(owners.has_receipt_logs, False)[owner])
    known[owner[is_used & is_lost]] = False
    rows = np.flatnonzero(is_used & np.append(known, False)[owner])
    order = np.where(place >= 0, place, numbers(logs["log_index"]))
    return _distinct(rows, owner, order), known


def _distinct(rows: Indices, *keys: Indices) -> Indices:
    """Sort rows by the keys, and keep one of each."""
    rises = np.zeros(max(len(rows) - 1, 0), bool)
    for step in (np.diff(key[rows]) for key in reversed(keys)):
        rises = (step > 0) | ((step == 0) & rises)
    if rises.all():
        return rows
    rows = rows[np.lexsort([key[rows] for key in reversed(keys)])]
    differs = np.logical_or.reduce([np.diff(key[rows], prepend=-2) != 0 for key in keys])
    return rows[differs]


def _known_from_files(
    logs: pa.Table,
    rows: Indices,
    log_block: Indices,
    owner: Indices,
    owners: Owners,
    is_logless: Mask,
) -> Mask:
    log_index = numbers(logs["log_index"])
    tx_index = np.where(
        owner >= 0, np.append(owners.tx_index, -1)[owner], numbers(logs["tx_index"])
    )
    # A line that could not be read at all may have been the last log of its block.
    open_ended = log_block[rows[truths(pc.coalesce(logs["hash"], logs["address"]).is_null())[rows]]]
    rows = _distinct(
        rows[(log_index[rows] >= 0) & (tx_index[rows] >= 0)], log_block, tx_index, log_index
    )
    block, tx, index = log_block[rows], tx_index[rows], log_index[rows]
    starts = np.diff(block, prepend=-1) != 0
    tx_before = np.where(starts, -1, np.roll(tx, 1))
    follows = index == np.where(starts, 0, np.roll(index, 1) + 1)
    # Some nodes count logs through a transaction, not through the block.
    holes = np.flatnonzero(~follows & ~((index == 0) & (tx != tx_before)))

    has_logs = np.zeros(len(owners.block), bool)
    has_logs[owner[rows][owner[rows] >= 0]] = True
    known = is_logless[owners.block] | np.isin(owners.block, block)
    unexplained = 0
    for at in holes.tolist():
        first, last = int(tx_before[at]), int(tx[at])
        suspects = _span(owners, int(block[at]), first, last)
        between = (owners.tx_index[suspects] > first) & (owners.tx_index[suspects] < last)
        # An export of chosen transactions lacks the logs of the others, and rightly.
        is_explained = np.count_nonzero(between) < last - first - 1
        known[suspects] &= has_logs[suspects] & is_explained
        unexplained += not is_explained
    for position in np.unique(open_ended).tolist():
        last_seen = int(tx[block == position].max(initial=-1))
        known[_span(owners, position, last_seen, 2**62)] = False
    # So many holes mean a file filtered by contract or event: even its unbroken runs are partial.
    is_filtered = unexplained >= 3 and 20 * unexplained > len(rows)
    return known & (not is_filtered)


def _span(owners: Owners, block: int, first: int, last: int) -> slice:
    """Find a block's transactions with an index from `first` to `last`."""
    start, stop = np.searchsorted(owners.block, [block, block + 1]).tolist()
    low, high = np.searchsorted(owners.tx_index[start:stop], [first, last + 1]).tolist()
    return slice(start + low, start + high)
