"""Backups and repairs of whole stores, with the real engine."""

import json
import os
import shutil
import subprocess
import sys
import threading

import pytest

from pipeline import Grimoire, StoreError
from pipeline.core import kernel_cache
from pipeline.core.config import GolemConfig, load_config
from pipeline.runtime.engine import repair
from pipeline.sources.simulated import SimulatedChain
from storage.backup import restore, save
from storage.files import hot
from tests.storage.repair.test_repair import harm
from tests.stores.make import unpack
from tests.test_promises import check_whole

ADDRESS = "0x" + "ab" * 20
ROWS = "SELECT * FROM transactions ORDER BY chain_id, block_number, tx_index"


def opened(path, **flags):
    return Grimoire(path, config=load_config(flags={f"store.{k}": v for k, v in flags.items()}))


@pytest.fixture(scope="module")
def records():
    made = list(SimulatedChain(transactions_per_block=70).blocks(60, incidents_at=[45]))
    made.insert(20, {"chain_id": 1, "timestamp": 1_767_226_000, "signals": {"lending": "high"}})
    return made


@pytest.fixture(scope="module")
def sound(tmp_path_factory, records):
    grimoire = opened(tmp_path_factory.mktemp("sound") / "store")
    grimoire.ingest_records(records[:30])
    grimoire.compact()
    grimoire.ingest_records(records[30:50])
    grimoire.label(grimoire.top(1)[0].hash, "exploit")
    assert grimoire.store.alerts()
    return grimoire


@pytest.fixture(scope="module")
def unbroken(sound, tmp_path_factory, records):
    grimoire = copy_of(sound, tmp_path_factory.mktemp("unbroken"))
    grimoire.ingest_records(records[50:])
    return grimoire.sql(ROWS)


def copy_of(grimoire, folder):
    return opened(shutil.copytree(grimoire.store.path, folder / "store"))


def seen(grimoire):
    return grimoire.sql(ROWS), grimoire.store.labels()


def test_backups_beside_ingest_merges_and_labels_restore_and_go_on(grimoire, tmp_path, records):
    grimoire.ingest_records(records[:5])
    first = grimoire.top(1)[0].hash

    def work():
        for start in range(5, len(records), 8):
            grimoire.ingest_records(records[start : start + 8])
            grimoire.label(first, f"seen{start}")
            grimoire.compact()

    worker, copies = threading.Thread(target=work), []
    worker.start()
    while worker.is_alive():
        made = opened(grimoire.store.path).backup(tmp_path / "backup")
        if made.copied_files and made.number > 2 * len(copies):
            copies.append(shutil.copytree(tmp_path / "backup", tmp_path / f"{made.number}"))
    rows, labels = seen(grimoire)
    assert len(labels) == 7
    assert len(copies) > 2
    for folder in copies[:: len(copies) // 3]:
        restored = opened(tmp_path / f"restored{folder.name}")
        count = restored.restore(folder).transactions
        assert restored.verify() == []
        own_rows, own_labels = seen(restored)
        assert (own_rows, own_labels) == (rows[:count], labels[: len(own_labels)])
        restored.ingest_records(records)
        assert [row["hash"] for row in restored.sql(ROWS)] == [row["hash"] for row in rows]


def test_a_backup_copies_only_what_is_new_and_replays_exactly(sound, tmp_path, records, unbroken):
    live, folder = copy_of(sound, tmp_path), tmp_path / "backup"
    first = live.backup(folder)
    assert (first.copied_bytes, live.backup(folder).copied_bytes) == (first.bytes, 0)
    live.ingest_records(records[50:52])
    second = live.backup(folder)
    assert 0 < second.copied_files < second.files / 2
    assert len(list(folder.rglob("*.log"))) == 2
    restored = opened(tmp_path / "restored")
    restored.restore(folder)
    assert (seen(restored), restored.store.alerts()) == (seen(live), live.store.alerts())
    restored.ingest_records(records[52:])
    assert restored.sql(ROWS) == unbroken


def die(_):
    raise KeyboardInterrupt


def test_a_failed_backup_leaves_the_last_one_whole(sound, tmp_path, records, monkeypatch):
    live, folder = copy_of(sound, tmp_path), tmp_path / "backup"
    live.backup(folder)
    live.ingest_records(records[50:])
    live.compact()
    with monkeypatch.context() as patch:
        patch.setattr(save, "crash_point", die)
        with pytest.raises(KeyboardInterrupt):
            live.backup(folder)
    live.watch(ADDRESS)
    harm(newest := max(live.store.path.rglob("*.state")), "flipped")
    with pytest.raises(StoreError, match=newest.name):
        live.backup(folder)
    restored = opened(tmp_path / "restored")
    with monkeypatch.context() as patch:
        patch.setattr(restore, "crash_point", die)
        with pytest.raises(KeyboardInterrupt):
            restored.restore(folder)
    with pytest.raises(StoreError, match="cut short"):
        restored.ingest_records(records[:1])
    restored.restore(folder)
    assert seen(restored) == seen(sound)


@pytest.mark.parametrize("kind", ["*.parquet", "*.log", "*.manifest"])
def test_a_damaged_backup_is_refused_and_mended_by_check(sound, tmp_path, kind):
    sound.backup(folder := tmp_path / "backup")
    harm(victim := max(folder.rglob(kind)), "flipped")
    restored = opened(tmp_path / "restored")
    with pytest.raises(StoreError, match=victim.name):
        restored.restore(folder)
    assert sound.backup(folder, check=True).copied_files == 1
    assert restored.restore(folder).transactions == len(sound.sql(ROWS))


def test_nothing_of_anothers_is_overwritten(sound, golem, grimoire, tmp_path):
    [made] = golem("backup", tmp_path / "backup", "--json", data_dir=sound.store.path).rows
    grimoire.watch(ADDRESS)
    assert "never overwrites" in golem("restore", made["folder"]).stderr
    assert "another store" in golem("backup", made["folder"]).stderr
    assert "neither empty nor a backup" in golem("backup", tmp_path).stderr
    assert "inside the store" in golem("backup", grimoire.store.path / "b").stderr
    assert "no finished backup" in golem("restore", tmp_path / "no", data_dir=tmp_path / "x").stderr
    assert len(grimoire.watches()) == 1


def test_a_backup_given_as_the_data_directory_is_left_whole(sound, golem, tmp_path, records):
    sound.backup(folder := tmp_path / "backup")
    (source := tmp_path / "more.jsonl").write_text(json.dumps(records[50]))
    files = sorted(folder.rglob("*"))
    for command in (["ingest", source], ["watch", ADDRESS], ["repair"], ["demo"], ["top"]):
        assert "is a backup, not a store" in golem(*command, data_dir=folder).stderr
    assert sorted(folder.rglob("*")) == files


@pytest.mark.parametrize("gain", ["rows", "a watch"])
def test_an_older_copy_never_replaces_a_newer_backup(sound, tmp_path, records, gain):
    newer = copy_of(sound, tmp_path)
    newer.ingest_records(records[50:51]) if gain == "rows" else newer.watch(ADDRESS)
    newer.backup(folder := tmp_path / "backup")
    with pytest.raises(StoreError, match="newer rows or labels"):
        sound.backup(folder)
    assert newer.backup(folder).copied_files == 0


@pytest.mark.parametrize(
    ("kind", "how"),
    [
        ("*.state", "lost"),
        ("hot.mdb", "lost"),
        ("hot.mdb", "short"),
        ("*.postings", "short"),
        ("views.sql", "short"),
        ("store.json", "lost"),
    ],
)
def test_repair_gives_the_same_rows_and_the_same_next_scores(
    sound, tmp_path, records, unbroken, kind, how
):
    grimoire = copy_of(sound, tmp_path)
    for victim in list(grimoire.store.path.rglob(kind)):
        harm(victim, how)
    told = opened(tmp_path / "store").verify() if kind == "*.postings" else None
    done = opened(tmp_path / "store").repair()
    assert done.findings
    for found in [*told, *done.findings] if told is not None else ():
        assert found.path.endswith(".postings")
        assert str(tmp_path) not in found.problem
    assert done.problems == ()
    assert seen(grimoire) == seen(sound)
    alerts = [[a for a in each.store.alerts() if a.hash] for each in (grimoire, sound)]
    assert alerts[0] == alerts[1]
    assert any(alert.incident and alert.severity == "critical" for alert in alerts[0])
    assert grimoire.repair().findings == ()
    grimoire.ingest_records(records[50:])
    assert grimoire.sql(ROWS) == unbroken


def test_entries_are_learned_again_at_their_places_among_the_rows(tmp_path, records):
    grimoire, other = opened(tmp_path / "store"), list(SimulatedChain(chain_id=10).blocks(6))
    grimoire.ingest_records(records[:8] + other[:3])
    busy = "SELECT to_address FROM transactions WHERE chain_id > 10 GROUP BY 1 ORDER BY -count(*)"
    watched = grimoire.sql(busy)[0]["to_address"]
    grimoire.watch(watched)
    grimoire.ingest_records(records[8:16] + other[3:])
    grimoire.label(grimoire.top(1)[0].hash, "boring", mute=True)
    grimoire.compact()
    grimoire.ingest_records([*records[16:20], records[20] | {"chain_id": records[0]["chain_id"]}])
    grimoire.ingest_records(records[21:24])
    grimoire.unwatch(watched)
    grimoire.ingest_records(records[24:26])
    grimoire.watch(watched)
    mended = copy_of(grimoire, tmp_path / "copy")
    for victim in list(mended.store.path.rglob("*.state")):
        victim.unlink()
    done = opened(mended.store.path).repair()
    assert done.problems == ()
    assert not any("began to act" in (found.lost or "") for found in done.findings)
    assert mended.store.checkpoint(0) == grimoire.store.checkpoint(0)


@pytest.mark.parametrize("behind", [True, False])
def test_a_shard_ahead_of_the_journal_is_caught_and_hears_new_watches(
    sound, golem, tmp_path, behind
):
    grimoire, journal = copy_of(sound, tmp_path), tmp_path / "store/journal.mdb"
    grimoire.watch("0x" + "cd" * 20)
    journal.unlink()
    if behind:
        shutil.copy(sound.store.path / "journal.mdb", journal)
        journal.with_name("journal.mdb-lock").unlink()
    assert ("ahead" if behind else "missing") in golem("verify").stdout
    assert "golem repair" in golem("watch", ADDRESS).stderr
    told = golem("repair")
    assert told.exit_code == 0
    assert f"Lost: the journal's entries {'3' if behind else '1 to 3'}," in told.stdout
    assert len(grimoire.store.labels()) == behind
    grimoire.watch(ADDRESS)
    assert json.loads(grimoire.store.checkpoint(0)["journal"])["applied"] == 4
    assert [watch.address for watch in grimoire.watches()] == [ADDRESS]


def test_a_watch_that_the_journal_lost_raises_no_more_rows_though_a_repair_was_cut_short(
    sound, tmp_path, records, unbroken, monkeypatch
):
    grimoire = copy_of(sound, tmp_path)
    grimoire.watch(unbroken[-1]["from_address"])
    (tmp_path / "store/journal.mdb").unlink()
    shutil.copy(sound.store.path / "journal.mdb", tmp_path / "store")
    (tmp_path / "store/journal.mdb-lock").unlink()
    before = {path.read_bytes() for path in tmp_path.rglob("*.state")}
    with monkeypatch.context() as patch:
        patch.setattr(repair, "relearned", lambda *_: die(None))
        with pytest.raises(KeyboardInterrupt):
            opened(tmp_path / "store").repair()
    [problem] = opened(tmp_path / "store").verify()
    assert "entries that the journal has lost" in problem.problem
    assert opened(tmp_path / "store").repair().problems == ()
    assert opened(tmp_path / "store").repair().findings == ()
    assert before <= {path.read_bytes() for path in tmp_path.rglob("*.state")}
    grimoire.ingest_records(records[50:])
    assert grimoire.sql(ROWS) == unbroken


@pytest.mark.parametrize("kind", ["hot.mdb", "*.state", "*.log"])
def test_damage_in_one_shard_blocks_neither_labels_nor_the_others(tmp_path, kind):
    grimoire = opened(tmp_path, shards=2)
    chains = {grimoire.store.shards_of(n)[0]: SimulatedChain(chain_id=n) for n in range(1, 9)}
    for chain in chains.values():
        grimoire.ingest_records(chain.blocks(2))
    wanted = next(grimoire.store.scan(1, ["hash"]))["hash"][0].as_py()
    del grimoire
    for victim in list((tmp_path / "shards/000").rglob(kind)):
        harm(victim, "lost")
    grimoire, before = opened(tmp_path), opened(tmp_path).store.next_seq(1)
    grimoire.label(wanted, "odd")
    grimoire.watch(ADDRESS)
    grimoire.ingest_records(chains[1].blocks(2))
    assert grimoire.store.next_seq(1) > before
    assert grimoire.repair().problems == ()
    assert [label.label for label in grimoire.explain(wanted).labels] == ["odd"]


def test_a_store_of_the_release_is_backed_up_restored_and_repaired(grimoire, tmp_path):
    expected = unpack("format-1-encoder-1", grimoire.store.path)
    grimoire.backup(tmp_path / "backup")
    restored = Grimoire(tmp_path / "restored", config=GolemConfig())
    restored.restore(tmp_path / "backup")
    check_whole(restored, expected)
    before = seen(restored)
    (restored.store.path / "shards/000/hot.mdb").unlink()
    assert Grimoire(tmp_path / "restored", config=GolemConfig()).repair().problems == ()
    assert seen(restored) == before
    restored.ingest_records(SimulatedChain(chain_id=77).blocks(1))
    assert restored.verify() == []


def test_top_works_in_16_gb_of_address_space_with_many_shards(tmp_path, records):
    opened(tmp_path, shards=16, spread=16).ingest_records(records[:16])
    command = f'ulimit -v {16 << 20} && exec "$0" -m pipeline --data-dir "$1" top --json'
    done = subprocess.run(["sh", "-c", command, sys.executable, tmp_path], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    assert json.loads(done.stdout.splitlines()[0])["hash"]


def test_a_limited_map_grows_with_its_file(tmp_path, monkeypatch):
    monkeypatch.setattr(hot, "_is_limited", lambda: True)
    monkeypatch.setattr(hot, "_ROOM_TO_READ", 2**18)
    monkeypatch.setattr(hot, "_ROOM_TO_WRITE", 2**18)
    file = hot.Hot(tmp_path / "hot.mdb", create=True)
    for number in range(40):
        with file.write() as entries:
            entries.put(bytes([number]), bytes(50_000))
    with file.read() as entries:
        assert len(list(entries.contents())) == 40


def test_a_map_takes_only_the_address_space_that_is_left(tmp_path):
    script = """
import resource, sys
from pathlib import Path
from storage.files.hot import Hot
used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 200 * 2**20,) * 2)
with Hot(Path(sys.argv[1]), create=True).write() as entries:
    entries.put(b"key", bytes(2**20))
"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path / "hot.mdb"], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_kernels_are_cached_in_a_private_folder_if_nothing_is_writable(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", "")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    kernel_cache.provide_kernel_cache()
    assert os.environ["NUMBA_CACHE_DIR"] == ""
    monkeypatch.setattr(os, "access", lambda *_: False)
    kernel_cache.provide_kernel_cache()
    [own] = tmp_path.iterdir()
    assert os.environ["NUMBA_CACHE_DIR"] == str(own)
    own.chmod(0o777)
    kernel_cache.provide_kernel_cache()
    assert os.environ["NUMBA_CACHE_DIR"] != str(own)
