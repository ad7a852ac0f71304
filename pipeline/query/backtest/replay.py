"""Scores one chain's stored rows again, in chain order, with a model that starts empty."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from pipeline.core.config import GolemConfig
from pipeline.evm.chains import Chains
from pipeline.evm.facts.columns import Facts
from pipeline.learning.chain_model import ChainModel, score_table
from storage import Batch, Store
from storage.types.batch import TRANSACTION_SCHEMA

_WINDOW_ROWS = 50_000

# Consecutive heights that hold about a window's rows.
_WINDOWS = """
    SELECT min(block_number) AS first, max(block_number) AS last
    FROM (
        SELECT block_number, sum(count(*)) OVER (ORDER BY block_number)::BIGINT // ? AS part
        FROM transactions WHERE chain_id = ? GROUP BY block_number
    )
    GROUP BY part ORDER BY part
"""


def replay(store: Store, config: GolemConfig, chain_id: int) -> Iterator[tuple[Facts, pa.Table]]:
    """Yield rows with their new scores. Nothing is written.

    Labels, feedback, watches and extensions take no part: they may have been made in hindsight.
    """
    model = ChainModel(config, chain_id, 1, lambda _: None)
    for window in store.query(_WINDOWS, (_WINDOW_ROWS, chain_id)).to_pylist():
        batch = _in_chain_order(store, chain_id, (window["first"], window["last"]))
        facts = Facts.of(batch, Chains(config.names.chains))
        if len(facts):  # a running writer may have pruned them meanwhile
            facts = model.price(facts)
            yield facts, score_table(model.score(facts, {}))


def _in_chain_order(store: Store, chain_id: int, blocks: tuple[int, int]) -> Batch:
    parts = []
    for shard in store.shards_of(chain_id):
        if found := list(store.scan(shard, ["seq"], chain_id=chain_id, blocks=blocks)):
            rows = store.fetch_rows(shard, pa.concat_tables(found)["seq"].to_numpy())
            transactions = rows.transactions.select([*TRANSACTION_SCHEMA.names, "coin_price"])
            parts.append(Batch(rows.records, transactions, *rows.children))
    batch = Batch.concat(parts)
    places = [batch.transactions[key].to_numpy() for key in ("tx_index", "block_number")]
    return batch.take_transactions(np.lexsort(places), batch.records)
