"""A store of the first release is read as it is, and migrated by its first writer."""

import json
import signal
from collections import Counter

import msgspec
import pyarrow.compute as pc
import pytest

from pipeline import Grimoire
from pipeline.core.config import GolemConfig
from pipeline.evm.facts import Facts
from pipeline.evm.facts.features import ENCODER_VERSION
from pipeline.runtime.engine.migration import migrate_store
from pipeline.runtime.engine.shard import ShardEngine
from pipeline.sources.simulated import SimulatedChain
from storage import IncompatibleStoreError
from storage.files import faults
from storage.read import layout
from tests.storage import forks as jobs
from tests.storage import rig
from tests.stores.make import unpack
from tests.test_promises import check_whole

OLD = "format-1-encoder-1"
KEPT = ("hash", "seq", "score", "alert", "protocol")


def versions(store):
    status = store.status()
    return status.format_version, status.encoder_version


def other_fingerprints(rows):
    made = Facts.of(rows).fingerprints()
    return made.set_column(0, "behaviour_id", pc.bit_wise_not(made["behaviour_id"]))


def old_shards(path, monkeypatch):
    """Two shards of a spread chain, whose fingerprints are none of today's."""
    with monkeypatch.context() as patch:
        wanted = msgspec.structs.replace(layout.requested_layout(2, 2), format_version=1)
        layout.create_store(path, rig.open_store(path).disk, wanted.with_checksum(), 1)
        patch.setattr(rig, "fingerprints", other_fingerprints)
        patch.setattr("storage.store.FORMAT_VERSION", 1)
        with rig.Driver(rig.open_store(path)) as driver:
            driver.feed(*(rig.block(n, chain=chain) for n in range(4) for chain in (1, 10)))
            for writer in driver.writers:
                writer.commit_state(checkpoint={})
    return Grimoire(path, config=GolemConfig())


def test_readers_change_nothing_and_need_no_right_to_write(grimoire):
    expected, root = unpack(OLD, grimoire.store.path), grimoire.store.path

    def files():
        own = [root / "store.json", *root.glob("shards/**/*"), *root.glob("cold/**/*")]
        return {
            path: path.read_bytes() for path in own if path.is_file() and "-lock" not in path.name
        }

    before = files()
    for path in [root, *root.rglob("*")]:
        path.chmod(0o555)
    try:
        check_whole(grimoire, expected)
    finally:
        for path in [root, *root.rglob("*")]:
            path.chmod(0o755)
    assert files() == before
    assert versions(grimoire.store) == (1, 1)


def test_the_first_writer_migrates_and_says_so_once(grimoire, caplog):
    expected = unpack(OLD, grimoire.store.path)
    before = rig.scanned(grimoire.store, *KEPT)
    grimoire.ingest_records([])
    assert versions(grimoire.store) == (layout.FORMAT_VERSION, ENCODER_VERSION)
    assert rig.scanned(grimoire.store, *KEPT) == before
    check_whole(grimoire, expected)
    assert grimoire.status().tiers.index_behaviours > 0
    grimoire.ingest_records(SimulatedChain(seed=1, first_block=111).blocks(1))
    assert sum("Migrating" in line for line in caplog.messages) == 1


def test_each_worker_migrates_the_shards_that_it_owns(tmp_path, monkeypatch):
    grimoire = old_shards(tmp_path, monkeypatch)
    store, before = grimoire.store, rig.scanned(grimoire.store, *KEPT)
    old = set(rig.scanned(store, "behaviour_id"))
    with ShardEngine(store, 1, GolemConfig(), None):
        assert [store.encoder_of(shard) for shard in (0, 1)] == [1, ENCODER_VERSION]
        assert len(grimoire.similar(rig.digest("1a0"), k=3, chain_id=1)) > 0
        with ShardEngine(store, 0, GolemConfig(), None):
            assert versions(store) == (layout.FORMAT_VERSION, ENCODER_VERSION)
    assert rig.scanned(store, *KEPT) == before
    assert old.isdisjoint(rig.scanned(store, "behaviour_id"))
    assert grimoire.verify() == []


def test_a_migration_goes_on_from_the_file_that_it_had_reached(tmp_path, monkeypatch):
    store, merged = old_shards(tmp_path, monkeypatch).store, []

    def stop_after_each_file(name):
        if name == "merge.published":
            merged.append(name)
            raise KeyboardInterrupt

    monkeypatch.setattr(faults, "_hook", stop_after_each_file)
    for _ in range(4):
        with pytest.raises(KeyboardInterrupt):
            migrate_store(store, GolemConfig())
    migrate_store(store, GolemConfig())
    assert (len(merged), versions(store)) == (4, (layout.FORMAT_VERSION, ENCODER_VERSION))


def test_a_kill_at_any_step_loses_nothing(tmp_path, monkeypatch):
    expected, points = unpack(OLD, tmp_path / "unbroken"), Counter()
    with monkeypatch.context() as patch:
        patch.setattr(faults, "_hook", lambda name: points.update([name]))
        jobs.migrate(tmp_path / "unbroken")
    assert {"migration.format", "migration.fingerprints", "merge.committed"} <= set(points)
    unbroken = Grimoire(tmp_path / "unbroken", config=GolemConfig()).store
    final = rig.scanned(unbroken, *KEPT, "features")
    kills = sorted({(name, n) for name, count in points.items() for n in (0, count - 1)})
    with jobs.Forks() as forks:
        unpack(OLD, tmp_path / "warm-up")
        forks.warm_up(jobs.migrate, tmp_path / "warm-up")
        for number, kill in enumerate(kills):
            unpack(OLD, path := tmp_path / str(number))
            assert forks.run(jobs.migrate, path, kill_at=kill) == -signal.SIGKILL, kill
            grimoire = Grimoire(path, config=GolemConfig())
            assert rig.scanned(grimoire.store, *KEPT) == [row[:-1] for row in final], kill
            assert len(grimoire.similar(expected["incident"], k=3)) == 3, kill
            grimoire.ingest_records([])
            assert rig.scanned(grimoire.store, *KEPT, "features") == final, kill
            assert versions(grimoire.store) == versions(unbroken), kill
            assert grimoire.verify() == [], kill


def test_a_bare_writer_is_refused_and_a_journal_entry_migrates(grimoire):
    unpack(OLD, grimoire.store.path)
    with pytest.raises(IncompatibleStoreError, match="older Golem"):
        grimoire.store.writer(0)
    grimoire.watch(rig.digest("someone")[:42])
    written = json.loads((grimoire.store.path / "store.json").read_text())
    assert written["format_version"] == layout.FORMAT_VERSION
