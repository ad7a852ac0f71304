"""Which shards get a trace or a token."""

from pipeline import Grimoire
from pipeline.core.config import load_config
from pipeline.runtime.engine.partitioning import split_by_shard
from pipeline.sources.records import decode_objects
from tests.pipeline.sources.records.test_traces import HASH, LOOSE, TRACE, A


def test_a_trace_goes_to_its_height_or_else_to_every_shard_of_its_chain(tmp_path):
    golem = Grimoire(tmp_path, config=load_config(flags={"store.shards": 4, "store.spread": 3}))
    golem.ingest_records([LOOSE])
    store, trace = golem.store, {"chain_id": 1, "trace": TRACE}

    def shards(record):
        return list(split_by_shard(store, decode_objects([record], source="")))

    assert shards(trace | {"blockNumber": 8}) == store.shard_of(1, 8).tolist()
    assert shards(trace | {"transactionHash": HASH}) == store.shard_of(1, 7).tolist()
    unknown = trace | {"transactionHash": "0x" + "34" * 32}
    assert shards(trace) == shards(unknown) == store.shards_of(1)
    assert shards({"chain_id": 1, "token": {"address": A}}) == store.shard_of(1, 0).tolist()
