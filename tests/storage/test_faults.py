"""Power loss, a full disk and damaged bytes: recovery or an error naming the file."""

import random
import shutil
from contextlib import closing

import pytest

from storage import DamageError, DiskError, Limits, Store
from storage.files import checked
from storage.types.entries import LabelEntry
from tests.storage import forks as jobs
from tests.storage import rig
from tests.storage.disks import FillingDisk, VolatileDisk

COLUMNS = ("chain_id", "hash", "block_hash", "log_count", "call_count", "score")


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """The rows at the end of the history, and after each of its records."""
    store, states = rig.open_store(tmp_path_factory.mktemp("unbroken")), {0: []}
    rig.live_through(store, lambda done: states.update({done: rig.scanned(store, *COLUMNS)}))
    return rig.scanned(store, *COLUMNS), states


def power_cuts(disk, names_survive):
    """Live through the history; give each distinct image with the records promised by then."""
    images, promised = [], [0]

    def note(done=None):
        promised[0] = done or promised[0]
        image = disk.after_power_cut(names_survive=names_survive)
        image = {name: data for name, data in image.items() if name.suffix not in (".tmp", ".sql")}
        if not images or images[-1] != (image, promised[0]):
            images.append((image, promised[0]))

    disk.on_step = note
    with closing(disk):
        rig.live_through(rig.open_store(disk.root, disk=disk), note)
    return images


def restore(image, folder):
    for name, data in image.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return rig.open_store(folder)


@pytest.mark.parametrize("names_survive", [False, True])
def test_power_loss_at_every_step_keeps_every_commit(tmp_path, unbroken, names_survive):
    final, states = unbroken
    (tmp_path / "live").mkdir()
    images = power_cuts(VolatileDisk(tmp_path / "live"), names_survive)
    assert len(images) > 100
    for number, (image, promised) in enumerate(images):
        store = restore(image, tmp_path / str(number))
        with rig.Driver(store) as driver:
            done = driver.writer.offsets().get("done", 0)
        assert done >= promised
        assert rig.scanned(store, *COLUMNS) in (states[done], final), f"image {number}"
        for file in store.snapshots()[0].checked_files():
            file.read()
        if number % 60 == 0:
            rig.live_through(store)
            assert (rig.scanned(store, *COLUMNS), store.verify()) == (final, [])


def test_the_volatile_disk_notices_a_missing_sync(tmp_path):
    class Careless(VolatileDisk):
        def sync(self, path):
            if path.suffix != ".log":
                super().sync(path)

    (tmp_path / "live").mkdir()
    with closing(Careless(tmp_path / "live")) as disk:
        with rig.Driver(rig.open_store(disk.root, disk=disk)) as driver:
            driver.feed(rig.block(1))
        store = restore(disk.after_power_cut(names_survive=False), tmp_path / "after")
    with pytest.raises(DamageError, match=r"\.log"):
        store.writer(0)


@pytest.mark.parametrize("room", [0, 2, 7, 8, 9, 11, 12, 77])
def test_a_full_disk_names_the_file_and_loses_nothing(tmp_path, unbroken, room):
    final, states = unbroken
    with pytest.raises(DiskError, match="No space left") as refusal:
        rig.live_through(rig.open_store(tmp_path, disk=FillingDisk(room)))
    assert str(tmp_path) in str(refusal.value)
    assert not list(tmp_path.rglob("*.tmp"))
    store = rig.open_store(tmp_path)
    assert rig.scanned(store, *COLUMNS) == states[store.offsets(0).get("done", 0)]
    rig.live_through(store)
    assert (rig.scanned(store, *COLUMNS), store.verify()) == (final, [])


@pytest.mark.parametrize("file_limit", [10_000, 20_000, 30_000])
def test_the_system_refusing_to_grow_a_file_loses_nothing(forks, tmp_path, unbroken, file_limit):
    """A real refusal, which unlike the fake disk's also reaches LMDB."""
    path = tmp_path / "store"
    assert forks.run(jobs.live_through, path, file_limit=file_limit) == jobs.REFUSED
    assert str(path) in path.with_suffix(".error").read_text()
    store = rig.open_store(path)
    rig.live_through(store)
    assert (rig.scanned(store, *COLUMNS), store.verify()) == (unbroken[0], [])


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """A closed store with every kind of file."""
    store = rig.open_store(tmp_path_factory.mktemp("sound"))
    with rig.Driver(store) as driver:
        driver.feed(*rig.history()[:14])
        driver.compact()
        driver.feed(*rig.history()[14:])
    store.journal.append(LabelEntry(1, rig.digest("1a0"), "seen"))
    return store


def returning_orphan(store):
    with store.writer(0) as writer:
        admission = writer.admit(rig.decode([rig.block(2)]))
        return admission.counts, admission.plan.inherited.to_pylist()


READS = (
    rig.contents,
    lambda store: rig.scanned(store, *COLUMNS),
    lambda store: store.find(map(rig.digest, ["1a0", "11a0"])).transactions.to_pylist(),
    lambda store: [list(store.snapshots()[0].read(name, ["seq"])) for name in ("calls", "tokens")],
    lambda store: store.checkpoint(0),
    returning_orphan,
)


def flip(path, position):
    data = bytearray(path.read_bytes())
    data[position] ^= 0x10
    path.write_bytes(data)


HARMS = {
    "early flip": lambda path: flip(path, 5),
    "middle flip": lambda path: flip(path, path.stat().st_size // 16 * 8),
    "late flip": lambda path: flip(path, -8),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-9]),
    "deleted": lambda path: path.unlink(),
}
KINDS = (
    *("shards/000/warm/*", "shards/000/keys/*", "shards/000/state/*"),
    *("cold/transactions/chain_id=1/*", "cold/logs/chain_id=1/*", "cold/rejects/*"),
    *("cold/calls/chain_id=1/*", "cold/tokens/chain_id=1/*"),
)


@pytest.fixture(scope="module")
def right_answers(sound):
    return [read(sound) for read in READS]


@pytest.mark.parametrize("harm", HARMS)
@pytest.mark.parametrize("kind", KINDS)
def test_damage_is_named_and_never_read(sound, right_answers, tmp_path, kind, harm):
    shutil.copytree(sound.path, tmp_path / "store")
    victim = max((tmp_path / "store").glob(kind))
    HARMS[harm](victim)
    store, named = rig.open_store(tmp_path / "store"), set()
    for read, expected in zip(READS, right_answers, strict=True):
        try:
            assert read(store) == expected
        except DamageError as error:
            named.add(error.path)
    assert named == {victim}
    [problem] = store.verify()
    assert problem.path == str(victim)
    assert ("reindex" in problem.remedy) == (victim.suffix == ".keys")


def test_duckdb_cannot_read_a_damaged_page_of_a_large_file(store, driver):
    """The flip lies far from the footer, in bytes that would decompress without complaint."""
    driver.feed(rig.block(1, [f"t{n}" for n in range(3000)], logs=0))
    driver.compact()
    [victim] = store.path.glob("cold/transactions/*/*")
    assert victim.stat().st_size > 8 * checked.BLOCK_BYTES
    flip(victim, 40_000)
    for limits in (None, Limits(seconds=120)):
        with pytest.raises(DamageError, match=victim.name):
            store.sql("SELECT max(hash) FROM transactions", limits=limits)
    assert rig.rows(store, "SELECT count(*) FROM blocks") == [(1,)]


def test_damaged_keys_are_rebuilt_from_the_rows(sound, tmp_path):
    shutil.copytree(sound.path, tmp_path / "store")
    [victim] = tmp_path.glob("store/shards/000/keys/*")
    flip(victim, 5)
    store = rig.open_store(tmp_path / "store")
    with rig.Driver(store) as driver:
        driver.writer.compactor.rebuild_keys()
        assert store.verify() == []
        assert driver.feed(rig.block(1)).repeated == 2
        driver.feed(*rig.history())
    assert rig.rows(store, "SELECT count(*) FROM rejects") == [(3,)]


@pytest.mark.parametrize("name", ["shards/000/hot.mdb", "journal.mdb", "store.json"])
@pytest.mark.parametrize("harm", ["cut short", "deleted"])
def test_a_lost_manifest_is_not_taken_for_an_empty_store(sound, tmp_path, name, harm):
    shutil.copytree(sound.path, tmp_path / "store")
    HARMS[harm](tmp_path / "store" / name)
    read = Store.heads if name.endswith("hot.mdb") else Store.labels
    with pytest.raises(DamageError, match=name):
        read(rig.open_store(tmp_path / "store", create=True))
    assert len(list(tmp_path.rglob("*.parquet"))) == len(list(sound.path.rglob("*.parquet")))


@pytest.mark.parametrize("name", ["shards/000/hot.mdb", "journal.mdb", "store.json"])
def test_flipped_bytes_in_the_hot_tier_never_give_wrong_answers(forks, sound, tmp_path, name):
    path = tmp_path / "store"
    shutil.copytree(sound.path, path)
    rig.open_store(path).writer(0).close()
    forks.warm_up(jobs.read_all, path)
    right, original = path.with_suffix(".seen").read_text(), (path / name).read_bytes()
    used = [position for position, byte in enumerate(original) if byte]
    page_headers = [position for position in used if position > 8192 and position % 4096 < 40]
    chance = random.Random(1)
    positions = [*chance.sample(used, 15), *chance.sample(page_headers, min(len(page_headers), 15))]
    statuses = set()
    for position in positions:
        flip(path / name, position)
        statuses.add(status := forks.run(jobs.read_all, path))
        if status == jobs.REFUSED:
            assert name in path.with_suffix(".error").read_text()
        else:
            assert (status, path.with_suffix(".seen").read_text()) == (0, right), position
        (path / name).write_bytes(original)
    assert jobs.REFUSED in statuses


def test_damaged_views_are_reported_and_written_again(store, driver):
    driver.feed(rig.block(1))
    driver.compact()
    flip(store.path / "cold/views.sql", 300)
    assert [problem.path for problem in store.verify()] == [str(store.path / "cold/views.sql")]
    driver.compact()
    assert store.verify() == []


def test_verify_finds_a_transaction_stored_twice(store, driver, monkeypatch):
    driver.feed(rig.loose("x", 1))
    with monkeypatch.context() as patch:
        patch.setattr("storage.read.shard.WarmFile.runs", lambda *_: [])
        driver.feed(rig.loose("x", 1))
    [problem] = store.verify()
    assert f"{rig.digest('x')} is stored twice" in problem.problem


def test_verify_finds_a_wrong_count(store, driver):
    driver.feed(rig.block(1))
    with driver.writer._manifest.edit() as edit:
        edit.head.chains[1].transactions += 1
    [problem] = store.verify()
    assert "counts 3 transactions of chain 1, but the files hold 2" in problem.problem
