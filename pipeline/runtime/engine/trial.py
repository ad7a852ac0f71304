"""Scoring rows on a copy of the model, which is then thrown away."""

import numpy as np
import pyarrow as pa

from pipeline.core.config import GolemConfig
from pipeline.evm.chains import Chains
from pipeline.evm.facts.columns import Facts
from pipeline.learning.groundwork import Groundwork
from pipeline.runtime.engine.shard_model import ShardModel
from storage import Batch, Store
from storage.types.schema import overlaid

# The model knows only its latest prices, which say nothing of a much older block.
_PRICES_HOLD_SECONDS = 3600


def scored_on_trial(store: Store, config: GolemConfig, batch: Batch) -> Batch:
    """Give the rows of one block their prices, kinds and scores, as if they arrived now."""
    facts = Facts.of(batch.widened(), Chains(config.names.chains))
    chain_id, fresh = int(facts.chain_id[0]), np.ones(len(facts), np.bool_)
    learned = store.recovery(int(store.shard_of(chain_id, facts.block_number[0])[0]))
    model = ShardModel.recover(store, config, learned) if learned else ShardModel(store, config, {})
    head = store.heads().get(chain_id)
    is_old = head and (head.timestamp or 0) - int(facts.timestamp[0]) > _PRICES_HOLD_SECONDS
    fingerprints = facts.fingerprints()
    facts = (ShardModel(store, config, {}) if is_old else model).price(Groundwork.of(facts), fresh)
    scores = model.score(facts, fresh, lambda _: {})
    rows = overlaid(facts.batch.transactions, fingerprints)
    rows = overlaid(overlaid(rows, scores), pa.table({"alert": ~fresh}))
    return Batch(facts.batch.records, rows, *facts.batch.children)
