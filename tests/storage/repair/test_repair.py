"""Each kind of file lost or damaged in turn: the same rows, or a named loss."""

import random
import re
import shutil

import pytest

from storage import DamageError, ShardBusyError
from storage.files import cold, policy
from storage.files.disk import Disk
from storage.files.hot import Hot
from storage.repair.findings import Workshop
from storage.repair.journal import repair_journal
from storage.repair.salvage import salvage
from storage.repair.store import repair_shards
from storage.repair.warm import sound_frames
from storage.types.entries import LabelEntry
from tests.storage import rig

COLUMNS = ("chain_id", "hash", "block_hash", "log_count", "call_count", "score")
TABLES = {"logs": "tx_hash", "calls": "tx_hash", "blocks": "block_hash", "tokens": "symbol"}


def seen(store):
    tables = {table: rig.stored(store, table, "seq", name) for table, name in TABLES.items()}
    heights = {chain: store.block_hashes(chain, 0, 999) for chain in (1, 10)}
    return rig.scanned(store, *COLUMNS), tables, heights, store.tokens(1), store.heads()


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """Pages, dead rows in both tiers, a retraction, a transaction mined twice, joined frames."""
    store = rig.open_store(tmp_path_factory.mktemp("sound"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(policy, "LARGE_ROWS", 1)
        patch.setattr(policy, "LOOSE_PARTS", 1)
        patch.setattr(policy, "JOIN_FRAMES", 4)
        with rig.Driver(store) as driver:
            for start in range(0, 16, 4):
                driver.feed(*rig.history()[start : start + 4], rig.token("gem", f"G{start}"))
                driver.compact()
            driver.feed(*rig.history()[16:], offsets={"done": 7})
            driver.feed(rig.block(1, fork="z"), rig.block(20, ["3a0", "x"]), rig.block(21))
            driver.feed(rig.retract(20))
            driver.maintain()
    for number in range(60):
        store.journal.append(LabelEntry(1, rig.digest(number), "seen", "a note " * 20))
    snapshot = store.snapshots()[0]
    assert snapshot.catalog.pages
    assert snapshot.head.segments[0].joined
    return store


def harm(path, how):
    data = bytearray(path.read_bytes())
    if how == "lost":
        path.unlink()
    elif how == "short":
        path.write_bytes(data[: len(data) // 2])
    else:
        data[len(data) // 3] ^= 0xFF
        path.write_bytes(data)


def mend(root):
    shop = Workshop(root, Disk())
    repair_shards(shop, 1, None, {})
    repair_journal(shop, 0, {})
    store = rig.open_store(root)
    for shard in range(store.shards):
        with store.writer(shard) as writer:
            writer.commit_state(checkpoint={"learned": b"1000"})
    assert store.verify() == []
    return store, shop


def goes_on(store):
    with rig.Driver(store) as driver:
        assert driver.feed(rig.block(30), rig.block(31)).new == 4
        driver.compact()
    assert store.verify() == []


@pytest.mark.parametrize("how", ["lost", "flipped"])
@pytest.mark.parametrize("kind", ["*.page", "*.keys", "*.state", "hot.mdb", "store.json"])
def test_files_that_hold_no_rows_cost_no_row(sound, tmp_path, kind, how):
    root = shutil.copytree(sound.path, tmp_path / "store")
    victims = list(root.rglob(kind))
    for victim in victims:
        harm(victim, how)
    left = {path.read_bytes() for path in victims if path.exists()}
    store, shop = mend(root)
    assert seen(store) == seen(sound)
    if (kind, how) != ("hot.mdb", "flipped"):  # which may hit a free page
        assert {str(path) for path in victims} <= {found.path for found in shop.findings}
        assert left <= {path.read_bytes() for path in shop.aside.rglob(kind)}
    goes_on(store)


@pytest.mark.parametrize("how", ["lost", "short", "flipped"])
@pytest.mark.parametrize("kind", ["warm", "transactions", "logs", "calls", "blocks", "tokens"])
def test_lost_rows_are_named_and_the_rest_stand(sound, tmp_path, kind, how):
    root = shutil.copytree(sound.path, tmp_path / "store")
    victim = max(path for path in root.glob(f"**/{kind}/**/*.*") if "=10" not in str(path))
    harm(victim, how)
    store, shop = mend(root)
    assert [found for found in shop.findings if found.path == str(victim) and found.lost]
    before, after = (set(rig.scanned(each, "seq", "hash", "score")) for each in (sound, store))
    assert after
    if kind in ("warm", "transactions"):
        assert before - after or how == "flipped"
    else:
        assert after == before
    goes_on(store)


@pytest.mark.parametrize("manifest", ["kept", "lost"])
def test_a_frames_keys_and_terms_are_made_again_from_its_rows(sound, tmp_path, manifest):
    root = shutil.copytree(sound.path, tmp_path / "store")
    with rig.Driver(rig.open_store(root)) as driver:  # a reject has a key, but no row
        driver.feed(rig.block(40), {"chain_id": 1, "block": "bad"})

    def sections():
        frames = [
            frame for log in sorted(root.glob("shards/*/warm/*")) for frame in sound_frames(log)
        ]
        return [{name: bytes(f.section(name)) for name in f.header.sections} for f in frames]

    before, rows = sections(), seen(rig.open_store(root))
    [log] = root.rglob("*.log")
    data = bytearray(log.read_bytes())
    for frame in list(sound_frames(log)):
        at = frame.start
        for name, (size, _) in frame.header.sections.items():
            if size and name in ("keys", "terms"):
                data[at + size // 2] ^= 0xFF
            at += size + -size % 8
    root = shutil.copytree(root, tmp_path / "harmed")
    (root / "shards/000/warm" / log.name).write_bytes(data)
    if manifest == "lost":
        (root / "shards/000/hot.mdb").unlink()
    shop = Workshop(root, Disk())
    repair_shards(shop, 1, None, {})
    if manifest == "kept":
        assert [found.lost for found in shop.findings] == [None]
        assert rig.open_store(root).recovery(0).checkpoint() == sound.checkpoint(0)
    assert [path.read_bytes() for path in shop.aside.rglob("*.log")] == [data]
    store, _ = mend(root)
    assert (sections(), seen(store)) == (before, rows)
    goes_on(store)


def test_one_bad_row_group_costs_only_its_rows_which_can_be_ingested_again(store, monkeypatch):
    monkeypatch.setitem(cold.GROUP_ROWS, "transactions", 500)
    blocks = [rig.block(n, [f"{n}-{i}" for i in range(250)]) for n in range(8)]
    with rig.Driver(store) as driver:
        driver.feed(*blocks)
        driver.compact()
    before = rig.stored(store, "logs", "tx_hash", "topic0")
    for table in ("transactions", "logs"):
        harm(max(store.path.glob(f"cold/{table}/*/*")), "flipped")
        store, shop = mend(store.path)
        kept = len(rig.scanned(store, "hash"))
        assert kept in ((1000, 1500) if table == "transactions" else (2000,))
        assert f"of its 2,000 rows of {table} of chain 1 in blocks 0 to 7" in shop.findings[0].lost
        whole = {number for (number,) in rig.scanned(store, "block_number")}
        assert store.block_hashes(1, 0, 7).keys() == whole
        assert store.status().chains[1].blocks == len(whole) == kept // 250
        assert bool(list(shop.aside.glob("cold/blocks/*/*"))) == (kept < 2000)
        with rig.Driver(store) as driver:
            assert driver.feed(*blocks).new == 2000 - kept
            driver.compact()
        assert rig.stored(store, "logs", "tx_hash", "topic0") == before
        assert (store.status().chains[1].blocks, store.gaps()) == (8, [])


@pytest.mark.parametrize(("also", "whole"), [("nothing", [1, 9]), ("cold/transactions/*/*", [])])
def test_without_a_manifest_a_pruned_block_is_told_from_a_lost_one(store, also, whole):
    with rig.Driver(store) as driver:
        driver.feed(rig.block(1, ["plain", "spared!"]), rig.block(2), rig.block(9))
        assert driver.prune(12) == 3
    for victim in [store.path / "shards/000/hot.mdb", *store.path.glob(also)]:
        victim.unlink()
    store, shop = mend(store.path)
    assert sorted(store.block_hashes(1, 0, 9)) == whole
    assert shop.lost_heights[1] == ([] if whole else [(1, 1), (9, 9)])


@pytest.mark.parametrize("name", ["shards/000/hot.mdb", "journal.mdb"])
def test_any_page_of_an_lmdb_file_may_be_ruined(sound, tmp_path, name):
    data, noticed = (sound.path / name).read_bytes(), 0
    for start in range(0, len(data), 4096):
        root = shutil.copytree(sound.path, tmp_path / str(start))
        (root / name).write_bytes(
            data[:start] + random.Random(1).randbytes(4096) + data[start + 4096 :]
        )
        if not salvage(root / name).problem:
            continue
        noticed += 1
        store, shop = mend(root)
        assert seen(store) == seen(sound)
        labels = store.labels()
        assert len(labels) > 40
        assert labels == sound.labels() or re.search(
            "entries|after number 59", shop.findings[0].lost
        )
    assert noticed > 2


def test_a_sound_store_is_left_alone_and_a_writer_is_not_disturbed(sound, tmp_path):
    root = shutil.copytree(sound.path, tmp_path / "store")
    store, shop = mend(root)
    assert (shop.findings, shop.aside.exists()) == ([], False)
    with store.writer(0), pytest.raises(ShardBusyError):
        mend(root)


def test_no_writer_starts_blank_before_the_rows_are_learned_again(sound, tmp_path):
    root = shutil.copytree(sound.path, tmp_path / "store")
    (root / "shards/000/hot.mdb").unlink()
    repair_shards(Workshop(root, Disk()), 1, None, {})
    with pytest.raises(DamageError, match="golem repair"):
        rig.Driver(rig.open_store(root))


@pytest.mark.parametrize("victim", ["store.json", "shards/000/hot.mdb", "shards/001/hot.mdb"])
def test_a_spread_chain_keeps_its_layout_and_shows_each_transaction_once(tmp_path, victim):
    store = rig.open_store(tmp_path, shards=2, spread=2)
    with rig.Driver(store) as driver:
        driver.feed(rig.block(1), rig.block(2))
        driver.feed(rig.block(4, ["1a0"]))
        driver.feed(rig.block(5, ["2a0"]))
    before = [name for name, _ in rig.names(store)]
    (tmp_path / victim).unlink()
    store, _ = mend(tmp_path)
    assert (store.spread, [name for name, _ in rig.names(store)]) == (2, before)


def test_a_damaged_page_of_a_large_lmdb_file_is_an_error(tmp_path):
    with Hot(tmp_path / "big", create=True).write() as entries:
        for number in range(8000):
            entries.put(number.to_bytes(8), bytes(60))
    data, chance = (tmp_path / "big").read_bytes(), random.Random(2)
    assert len(data) > 512 * 1024
    refused = 0
    for turn in range(300):
        page, harmed = 4096 * chance.randrange(2, len(data) // 4096), bytearray(data)
        for _ in range(chance.choice([1, 8, 200])):
            harmed[page + chance.randrange(chance.choice([24, 128, 4096]))] = chance.randrange(256)
        (path := tmp_path / f"{turn}").write_bytes(harmed)
        try:
            with Hot(path).read() as entries:
                assert all(value == bytes(60) for _, value in entries.contents())
        except DamageError:
            refused += 1
        path.write_bytes(b"")
    assert refused > 200


def test_rows_that_an_outdated_manifest_does_not_list_are_set_aside(store, tmp_path):
    hot = store.path / "shards/000/hot.mdb"
    with rig.Driver(store) as driver:
        driver.feed(rig.block(1))
        outdated = hot.read_bytes()
        driver.feed(rig.block(2))
    root = shutil.copytree(store.path, tmp_path / "copy")
    (root / "shards/000/hot.mdb").write_bytes(outdated)
    [log] = root.rglob("*.log")
    whole = log.read_bytes()
    _, shop = mend(root)
    assert log.stat().st_size < len(whole)
    assert [path.read_bytes() for path in shop.aside.rglob("*.log")] == [whole]


def test_a_copy_that_lacks_a_merged_file_keeps_the_files_it_was_made_of(store, tmp_path):
    root = tmp_path / "copy"
    with rig.Driver(store) as driver:
        driver.feed(*map(rig.block, range(3)))
        driver.compact()
        shutil.copytree(store.path / "cold", root / "cold")
        driver.feed(rig.block(2, fork="z"), rig.block(3), rig.block(4))
        driver.compact()
    shutil.copytree(store.path, root, ignore=shutil.ignore_patterns("cold"), dirs_exist_ok=True)
    copy, shop = mend(root)
    kept, every = (rig.scanned(each, "block_number", *COLUMNS) for each in (copy, store))
    assert kept == every[:4]
    assert [f.lost for f in shop.findings if "transactions" in f.path] == [
        "any others of its 10 rows of transactions of chain 1 in blocks 0 to 4: ingest them again"
    ]
    goes_on(copy)


@pytest.mark.parametrize("blocks", [0, 3])
def test_a_shard_with_no_warm_log_is_rebuilt_from_parquet_alone(store, blocks):
    with rig.Driver(store) as driver:
        driver.feed(*map(rig.block, range(blocks)))
        driver.compact()
    before = seen(store)
    (store.path / "shards/000/hot.mdb").unlink()
    store, _ = mend(store.path)
    assert seen(store) == before
    goes_on(store)
