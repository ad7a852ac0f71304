"""Traces and tokens through the real broker."""

import json

from pipeline import Grimoire
from pipeline.core.config import GolemConfig
from tests.pipeline.sources.records.test_traces import LOOSE, nested
from tests.pipeline.stream.support import needs_broker, query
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
