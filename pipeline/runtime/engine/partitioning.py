"""Deal a batch's records to their shards."""

import numpy as np

from storage import Batch, Store
from storage.types.batch import RecordKind


def split_by_shard(store: Store, batch: Batch) -> dict[int, Batch]:
    """Keep each shard's records in order.

    Rejects go to shard 0, and tokens to their chain's first shard, so that the latest wins.
    A retraction or a producer's signals go to every shard of the chain.
    """
    if store.shards == 1:
        return {0: batch}
    kinds = batch.records["kind"].to_numpy()
    chain_ids = batch.records["chain_id"].fill_null(0).to_numpy()
    heights = batch.records["block_number"].fill_null(0).to_numpy()
    heights = np.where(kinds == RecordKind.TOKEN, 0, heights)
    shards = np.where(kinds == RecordKind.REJECT, 0, store.shard_of(chain_ids, heights))
    wanted = shards == np.arange(store.shards)[:, None]
    for position in np.flatnonzero(np.isin(kinds, (RecordKind.RETRACT, RecordKind.SIGNALS))):
        wanted[store.shards_of(int(chain_ids[position])), position] = True
    return {
        shard: batch if mask.all() else batch.take(np.flatnonzero(mask))
        for shard, mask in enumerate(wanted)
        if mask.any()
    }
