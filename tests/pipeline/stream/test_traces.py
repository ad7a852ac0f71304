"""Traces and tokens through the real broker."""

import json

import pytest

from pipeline import Grimoire
from pipeline.core.config import GolemConfig
from pipeline.core.errors import UsageError
from tests.pipeline.sources.records.test_traces import LOOSE, A, nested
from tests.pipeline.stream.support import blocks, needs_broker, query
from tests.support import write_records

pytestmark = needs_broker


def calls(data_dir):
    columns = ", ".join(Grimoire(data_dir, config=GolemConfig()).store.schema()["calls"])
    return query(data_dir, f"SELECT {columns} FROM calls ORDER BY ALL")


def test_a_real_traced_block_gives_the_calls_of_ingest(site, golem, real_data, tmp_path):
    def saved(name):
        folder = real_data / "trace-formats/debug_traceBlockByNumber/22244135"
        reply = json.loads((folder / f"{name}.json").read_text())
        return reply.get("result", reply) if isinstance(reply, dict) else reply

    record = {"chain_id": 1, "block": saved("block"), "receipts": saved("receipts")}
    record["traces"] = [entry["result"] for entry in saved("calltrace")]
    path = write_records(tmp_path / "in.jsonl", [record, LOOSE | {"trace": nested(1_025)}])
    assert golem("produce", path, env=site.variables()).exit_code == 0
    site.drain()
    assert golem("ingest", path, data_dir=tmp_path / "embedded").exit_code == 0
    found = calls(site.data_dir)
    assert found == calls(tmp_path / "embedded")
    assert sum(call["depth"] == 0 for call in found) == len(record["traces"]) + 1
    assert max(call["depth"] for call in found) == 1_025


def test_traces_and_tokens_reach_their_shards_and_count_once(site, tmp_path):
    site.settings |= {"store.shards": 3, "store.spread": 3}
    whole = blocks(4, chain_id=1, traces=True, transactions_per_block=5)
    first, *others = ({key: each[key] for key in each if key != "traces"} for each in whole)
    alone = [
        {"chain_id": 1, "trace": trace, "transactionHash": receipt["transactionHash"]}
        for record in whole[1:]
        for trace, receipt in zip(record["traces"], record["receipts"], strict=True)
    ]
    lying = alone[-1] | {"trace": alone[-1]["trace"] | {"from": A}}
    token = {"chain_id": 1, "token": {"address": A, "symbol": "ABC"}}
    deep = LOOSE | {"trace": nested(1_025)}
    bad = first | {"traces": [0, *whole[0]["traces"][1:]]}
    site.produce([bad, *alone[::2], *others, *alone[1::2], lying, token, deep])
    with pytest.raises(UsageError, match="nested deeper"):
        site.produce([LOOSE | {"trace": nested(50_000)}])
    site.drain()

    whole[0]["traces"][0] = None
    Grimoire(tmp_path / "embedded", config=GolemConfig()).ingest_records([*whole, deep])
    assert calls(site.data_dir) == calls(tmp_path / "embedded")
    assert len(query(site.data_dir, "SELECT cause FROM rejects")) == 2
    assert query(site.data_dir, "SELECT symbol FROM tokens WHERE symbol = 'ABC'") == [
        {"symbol": "ABC"}
    ]
