"""A transaction that only the node has."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from pipeline.evm.transaction import Transaction, unpack
from pipeline.interfaces.verbs.access import Access
from pipeline.runtime.engine.trial import scored_on_trial
from pipeline.sources.node.lookup import block_with


def fetched(access: Access, tx_hash: str, chain_id: int | None) -> Transaction:
    """Fetch and score it, after the earlier transactions of its block. Nothing is kept."""
    # The caller's thread may have an event loop already, as in a notebook.
    with ThreadPoolExecutor(1) as thread:
        block = thread.submit(block_with, tx_hash, access.config.rpc, chain_id).result()
    hashes = block.transactions["hash"].to_pylist()
    through = block.filter_transactions(np.arange(len(hashes)) <= hashes.index(tx_hash))
    return unpack(scored_on_trial(access.store, access.config, through))[-1]
