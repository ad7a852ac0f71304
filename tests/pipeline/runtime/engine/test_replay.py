"""The same records give the same rows and scores, whatever the batches and restarts."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import zip_longest

import pytest

from pipeline import Grimoire
from pipeline.core.config import load_config
from pipeline.core.errors import UnavailableError
from pipeline.evm.facts import Facts
from pipeline.interfaces.tools.toolbox import Toolbox
from pipeline.learning.triage.weights import FITTED
from pipeline.runtime.drivers import embedded
from pipeline.runtime.drivers.embedded import Engine
from pipeline.runtime.engine.stores import open_store
from pipeline.sources.records import decode_objects
from pipeline.sources.simulated import SimulatedChain
from storage import DiskError, ShardWriter
from storage.types.entries import LabelEntry, WatchEntry
from tests.storage.files.test_journal import Addressless
from tests.support import read_records

ROWS = "SELECT * FROM transactions ORDER BY chain_id, block_number, tx_index"
ALERTS = "SELECT * FROM alerts ORDER BY ALL"


@pytest.fixture(scope="module")
def records():
    """Two interleaved chains, with incidents, a change of traffic and a producer's signals."""
    one = SimulatedChain(chain_id=1, transactions_per_block=70, block_seconds=30)
    other = SimulatedChain(chain_id=2, transactions_per_block=20)
    first = [*one.blocks(60, incidents_at=[50]), *one.blocks(40, incidents_at=[30], frenzy=True)]
    first.insert(45, {"chain_id": 1, "timestamp": 1_767_226_000, "signals": {"lending": "high"}})
    return [record for pair in zip_longest(first, other.blocks(60)) for record in pair if record]


def case():
    """A marked transaction that the first incident repeats."""
    facts = Facts.of(decode_objects([*SimulatedChain().blocks(1, incidents_at=[0])], source="case"))
    row = facts.gas_used.argmax()
    features = facts.features[slice(*facts.feature_offsets[row : row + 2])].tolist()
    signals = {f"signal_{name}": 1.0 for name in FITTED}
    return LabelEntry(9, "0x" + "ab" * 32, "important", features=features, signals=signals, rare=[])


def configured(folder, **flags):
    flags = {name.replace("__", "."): value for name, value in flags.items()}
    return load_config(flags={"store.data_dir": str(folder), **flags})


def run(config, *lives):
    """Open an engine for each life, and give it that life's batches."""
    if not (journal := open_store(config, create=True).journal).last():
        journal.append(case())
    for batches in lives:
        with Engine(open_store(config, create=True), config, Toolbox) as engine:
            for batch in batches:
                engine.process(decode_objects(batch, source="test"))


def outcome(config):
    """Digest each column of the rows, the alerts, and each part of the learned state."""
    store = open_store(config)
    parts = store.query(ROWS).drop_columns(["seq"]).to_pydict()
    parts["alerts"] = store.query(ALERTS).to_pylist()
    for shard in range(store.shards):
        parts |= store.checkpoint(shard)
    return {name: hashlib.sha256(repr(part).encode()).hexdigest() for name, part in parts.items()}


def column(config, name, view="transactions"):
    return open_store(config).query(f"SELECT {name} FROM {view}")[name].to_pylist()


def pieces(items, size):
    return [items[start : start + size] for start in range(0, len(items), size)]


@pytest.fixture(scope="module")
def unbroken(records, tmp_path_factory):
    config = configured(tmp_path_factory.mktemp("unbroken"))
    run(config, [records])
    assert column(config, "id", "alerts"), "with no alerts, nothing would compare them"
    assert any("marked important" in why[0] for why in column(config, "reasons", "alerts"))
    return outcome(config)


@pytest.mark.parametrize("size", [1, 37])
def test_batch_size_changes_nothing(records, unbroken, tmp_path, size):
    run(configured(tmp_path), pieces(records, size))
    assert outcome(configured(tmp_path)) == unbroken


def test_restarts_and_repeats_change_nothing(records, unbroken, tmp_path):
    run(configured(tmp_path), [records[:3]], [records[:90]], [records[80:120]], [records])
    assert outcome(configured(tmp_path)) == unbroken


def test_a_failed_commit_is_forgotten_and_the_log_rolls_the_model_forward(
    records, unbroken, tmp_path, monkeypatch
):
    commit, calls = ShardWriter.commit, iter(range(100))

    def fail_seventh(*args, **options):
        if next(calls) == 6:
            raise DiskError("the disk is full")
        return commit(*args, **options)

    monkeypatch.setattr(ShardWriter, "commit", fail_seventh)
    with pytest.raises(DiskError):
        run(configured(tmp_path), pieces(records, 20))
    run(configured(tmp_path), [records])
    assert outcome(configured(tmp_path)) == unbroken


def test_chains_in_shards_of_their_own_score_as_in_one(records, unbroken, tmp_path):
    config = configured(tmp_path, store__shards=3)
    run(config, pieces(records, 50))
    assert len(set(column(config, "shard"))) == 2
    assert outcome(config) | {"shard": None} == unbroken | {"shard": None}


def test_a_retraction_reaches_every_shard_of_a_spread_chain(tmp_path):
    config = configured(tmp_path, store__shards=3, store__spread=3)
    blocks = list(SimulatedChain(chain_id=1, transactions_per_block=5).blocks(9))
    run(config, [[*blocks, {"chain_id": 1, "retract_above": 3}]])
    assert set(column(config, "block_number")) == {1, 2, 3}
    assert set(column(config, "shard")) == {0, 1, 2}


def test_real_blocks_replay_exactly(real_data, tmp_path):
    blocks = read_records(real_data / "blocks/mainnet.jsonl.gz")[60:150]
    whole, cut = configured(tmp_path / "whole"), configured(tmp_path / "cut")
    run(whole, [blocks])
    run(cut, pieces(blocks[:40], 3), pieces(blocks[40:], 11))
    assert outcome(cut) == outcome(whole)


def test_a_running_writer_carries_out_a_request_to_compact(records, tmp_path):
    config = configured(tmp_path)
    reader = Grimoire(config=config)
    with Engine(open_store(config, create=True), config, Toolbox) as engine:
        counts = engine.process(decode_objects(records[:10], source="test"))
        asking = threading.Thread(target=reader.compact)
        asking.start()
        while asking.is_alive():
            engine.apply_entries()
            asking.join(0.05)
        tiers = reader.status().tiers
    assert (tiers.warm_rows, tiers.cold_rows) == (0, counts.new)


def test_a_second_writer_is_told_who_holds_the_shard(records, tmp_path, monkeypatch):
    monkeypatch.setattr(embedded, "_LOCK_WAIT_SECONDS", 0.05)
    config = configured(tmp_path)
    with Engine(open_store(config, create=True), config, Toolbox) as engine:
        engine.process(decode_objects(records[:1], source="test"))
        with pytest.raises(UnavailableError, match="is being written by process"):
            Grimoire(config=config).ingest_records(records[:2])


def test_a_malformed_entry_does_not_stop_the_shard(records, grimoire):
    grimoire.ingest_records(records[:2])
    grimoire.store.journal.append(Addressless(1))
    grimoire.store.journal.append(WatchEntry(1, "no address"))
    assert grimoire.ingest_records(records[:4]).blocks == 2


def test_ingest_posts_each_alert_to_the_webhook(records, tmp_path):
    posted = []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            posted.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        run(configured(tmp_path, alerts__webhook_url=url), [records])
        server.shutdown()
    assert posted
    assert sorted(a["id"] for a in posted) == sorted(column(configured(tmp_path), "id", "alerts"))
