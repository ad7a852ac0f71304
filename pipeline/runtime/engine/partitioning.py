"""Deal a batch's records to their shards."""

import numpy as np

from storage import Batch, Store
from storage.types.batch import Indices, RecordKind


def split_by_shard(store: Store, batch: Batch) -> dict[int, Batch]:
    """Keep each shard's records in order.

    Rejects go to shard 0, and tokens to their chain's first shard, so that the latest wins.
    A retraction or a producer's signals go to every shard of the chain. So does a trace, if
    neither it nor the store tells its transaction's height.
    """
    if store.shards == 1:
        return {0: batch}
    kinds = batch.records["kind"].to_numpy()
    chain_ids = batch.records["chain_id"].fill_null(0).to_numpy()
    heights = batch.records["block_number"].fill_null(-1).to_numpy()
    heights = np.where(kinds == RecordKind.TOKEN, 0, heights)
    unplaced = np.flatnonzero((kinds == RecordKind.TRACE) & (heights < 0))
    if len(unplaced) and store.spread > 1:
        heights[unplaced] = _stored_heights(store, batch, unplaced)
    shards = np.where(kinds == RecordKind.REJECT, 0, store.shard_of(chain_ids, heights))
    wanted = shards == np.arange(store.shards)[:, None]
    everywhere = np.isin(kinds, (RecordKind.RETRACT, RecordKind.SIGNALS))
    everywhere[unplaced] = heights[unplaced] < 0
    for position in np.flatnonzero(everywhere):
        wanted[store.shards_of(int(chain_ids[position])), position] = True
    return {
        shard: batch if mask.all() else batch.take(np.flatnonzero(mask))
        for shard, mask in enumerate(wanted)
        if mask.any()
    }


def _stored_heights(store: Store, batch: Batch, traces: Indices) -> list[int]:
    """Give the height of each trace's transaction, or -1 if it is not stored."""
    asked = batch.transactions.select(["chain_id", "hash"]).take(batch.tx_offsets[traces])
    hashes = set(asked["hash"].drop_null().to_pylist())
    found = store.find(hashes, columns=["chain_id", "hash", "block_number"]).transactions
    heights = {(row["chain_id"], row["hash"]): row["block_number"] for row in found.to_pylist()}
    return [heights.get((row["chain_id"], row["hash"]), -1) for row in asked.to_pylist()]
