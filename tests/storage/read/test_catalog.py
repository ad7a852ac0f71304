"""A catalog of many files: its pages, what a read opens, and the state as one value."""

from contextlib import closing

import msgspec
import pytest

from pipeline.query.sieve import Wanted
from storage import DamageError
from storage.files import faults, policy
from storage.files.disk import Disk
from storage.files.manifest import CATALOG
from storage.files.source import MappedFile
from storage.index import ShardIndex
from storage.index.behaviours import behaviours_in
from storage.read.export import Manifest, export
from storage.repair.findings import Workshop
from storage.repair.store import repair_shards
from storage.types.selection import Selection
from tests.storage import rig
from tests.storage.rig import block, digest

BLOCKS = 30


@pytest.fixture
def paged(store, monkeypatch):
    """A driver of a store with one file of each table for each block, most of them on pages."""
    for name, value in {"LARGE_ROWS": 0, "LOOSE_PARTS": 1, "PAGE_PARTS": 4}.items():
        monkeypatch.setattr(policy, name, value)
    with rig.Driver(store, warm_seconds=0) as driver:
        for height in range(BLOCKS):
            driver.feed(block(height))
            driver.maintain()
        yield driver


def watched(store):
    """Give a new reader, and the names of the files that it reads from."""
    reader, names = rig.open_store(store.path), set()

    class Watched(MappedFile):
        def read(self, start, stop):
            names.add(self._path)
            return super().read(start, stop)

    reader.open_shards()[0].opener = Watched
    return reader, names


def test_the_catalog_stays_small_and_lists_everything(store, paged):
    [snapshot] = store.snapshots()
    assert len(snapshot.catalog.loose) <= 2 * 3
    assert [part.blocks[0] for part in snapshot.parts("logs")] == list(range(BLOCKS))
    assert store.status().shards[0].cold_files == 3 * BLOCKS
    assert len(list(store.path.glob("shards/000/catalog/*"))) == len(snapshot.catalog.pages)
    assert (len(rig.names(store)), store.verify()) == (2 * BLOCKS, [])


def heights(store, **selection):
    tables = store.snapshots()[0].read("transactions", ["block_number"], Selection(**selection))
    return [height for rows in tables for height in rows["block_number"].to_pylist()]


BEST = max(range(2 * BLOCKS), key=rig.score_of)
READS = {
    "height": (lambda store: heights(store, blocks=(7, 7)), [7, 7]),
    "time": (lambda store: heights(store, times=(rig.START + 80, rig.START + 90)), [7, 7]),
    "score": (lambda store: heights(store, min_score=rig.score_of(BEST)), [BEST // 2]),
    "best": (lambda store: store.best(1, ["hash"])["seq"].to_pylist(), [BEST]),
    "hash": (lambda s: s.find(digest("7a1"), columns=[]).transactions["seq"].to_pylist(), [15]),
}


@pytest.mark.parametrize("by", READS)
def test_a_read_opens_only_what_can_matter(store, paged, by):
    (read, expected), (reader, names) = READS[by], watched(store)
    assert read(reader) == expected
    suffixes = [name.suffix for name in names]
    assert suffixes.count(".parquet") == 1
    assert suffixes.count(".page") <= 1


def test_a_ranking_reads_no_file_that_is_on_a_page(store, paged):
    reader, names = watched(store)
    assert len(reader.best(2 * BLOCKS, ["hash"])) == 2 * BLOCKS
    assert sum(name.suffix == ".parquet" for name in names) <= 2


def test_a_ranking_looks_for_an_address_only_in_recent_files(store, paged):
    (reader, names), sieves = watched(store), [Wanted((), None, [[digest("sender")[:42]]])]
    best = reader.best(9, ["block_number"], since={1: rig.START + 12 * 28}, sieves=sieves)
    assert sorted(best["block_number"].to_pylist()) == [28, 28, 29, 29]
    assert sum(name.suffix == ".parquet" for name in names) == 4


def test_a_ranking_looks_for_a_common_address_only_in_the_files_of_its_best_rows(store, paged):
    reader, names = watched(store)
    sieves = [Wanted((), None, [[digest("token")[:42]]])]
    assert reader.best(3, ["hash"], sieves=sieves) == store.best(3, ["hash"])
    assert 0 < sum(name.suffix == ".parquet" for name in names) <= 2 * 3


def test_a_damaged_copy_on_a_page_is_named_and_repaired_without_loss(store, paged):
    paged.close()
    [snapshot], expected = store.snapshots(), store.best(2 * BLOCKS)
    path = snapshot.pages[next(p for p in snapshot.catalog.pages if p.copies).number].path
    path.write_bytes(b"harm" + path.read_bytes()[4:])
    with pytest.raises(DamageError, match=path.name):
        rig.open_store(store.path).best(2 * BLOCKS, ["hash"])
    repair_shards(shop := Workshop(store.path, Disk()), 1, 1, {})
    assert [(found.path, found.lost) for found in shop.findings] == [(str(path), None)]
    mended = rig.open_store(store.path)
    assert (mended.best(2 * BLOCKS), mended.verify()) == (expected, [])


def test_behaviours_come_from_the_index_only_where_it_lists_just_the_live_rows(store, paged):
    paged.feed(block(BLOCKS, logs=3))
    with closing(ShardIndex(store, 0)) as index:
        index.rebuild()

    def known(first=5, stop=99):
        reader, names = watched(store)
        lists, count = behaviours_in(reader, 0, Selection(chain_id=1, from_seq=first, to_seq=stop))
        rows = [r for t in store.scan(0, ["features"], from_seq=first, to_seq=stop) for r in t[0]]
        assert (sorted(lists.to_pylist()), count) == (
            [list(each) for each in sorted({tuple(row.as_py()) for row in rows})],
            len(rows),
        )
        return sum(name.suffix == ".parquet" for name in names)

    assert known() == known(stop=21) == 0
    paged.maintain()
    paged.feed(block(BLOCKS, fork="b", logs=2), block(9, ["one"], fork="b"))
    assert known() > 0
    paged.compact()
    assert known() > 0


def test_a_commit_of_rows_leaves_the_catalog_alone(paged):
    heard = []
    paged.writer._manifest.listeners.append(heard.append)
    paged.feed(block(BLOCKS), block(BLOCKS, fork="b"))
    assert heard
    assert not any(CATALOG in changes for changes in heard)


def test_rows_on_pages_die_and_are_pruned(store, paged):
    paged.feed(block(3, ["other"], fork="b"))
    assert heights(store, blocks=(3, 3)) == [3]
    assert store.verify() == []
    assert paged.prune(12 * 9) == 2 * 20 - 1
    assert (sorted(set(heights(store))), store.verify()) == (list(range(20, BLOCKS)), [])


def test_a_read_whose_files_were_merged_away_reads_their_successor(store, paged, monkeypatch):
    scan = rig.open_store(store.path).scan(0, ["hash"])
    first = next(scan)
    paged.feed(block(BLOCKS))
    monkeypatch.setattr(policy, "LARGE_ROWS", 1000)
    paged.compact()
    assert len(list(store.path.glob("cold/transactions/*/*"))) == 1
    seqs = [seq for rows in (first, *scan) for seq in rows["seq"].to_pylist()]
    assert seqs == list(range(2 * BLOCKS))


@pytest.mark.parametrize("pattern", ["shards/000/catalog/*", "cold/transactions/*/*"])
def test_a_lost_page_or_paged_file_is_named(store, paged, pattern):
    paged.close()
    (victim := min(store.path.glob(pattern))).unlink()
    reader = rig.open_store(store.path)
    with pytest.raises(DamageError, match=victim.name):
        [rig.stored(reader, table, "seq") for table in ("transactions", "logs", "blocks")]
    assert [problem.path for problem in reader.verify()] == [str(victim)]


@pytest.mark.parametrize("point", ["fold.files_written", "fold.committed"])
def test_a_death_while_folding_loses_nothing(store, paged, monkeypatch, point):
    def die(name):
        if name == point:
            raise KeyboardInterrupt

    paged.feed(block(BLOCKS))
    paged.maintain()
    paged.feed(block(BLOCKS + 1))
    paged.feed(block(BLOCKS + 2))
    with monkeypatch.context() as patch:
        patch.setattr(faults, "_hook", die)
        with pytest.raises(KeyboardInterrupt):
            paged.maintain()
    paged.close()
    store.writer(0).close()
    pages = store.snapshots()[0].catalog.pages
    assert len(list(store.path.glob("shards/000/catalog/*"))) == len(pages)
    assert (len(rig.names(store)), store.verify()) == (2 * BLOCKS + 6, [])


def test_one_value_and_its_files_make_the_shard(store, paged, tmp_path):
    followed, _ = export(store.open_shards()[0])
    paged.writer._manifest.listeners.append(followed.apply)
    paged.feed(block(31, ["alerted!"]), block(29, fork="b"), rig.token("coin", "C"))
    manifest, files = export(store.open_shards()[0])
    assert followed == manifest
    expected = rig.contents(store), store.alerts(), store.tokens(1), store.block_hashes(1, 0, 99)
    paged.feed(block(100))
    paged.prune(0)

    copy = tmp_path / "copy"
    for file in files:
        (copy / file.name).parent.mkdir(parents=True, exist_ok=True)
        (copy / file.name).write_bytes(file.source.read(0, file.size))
    for name in ("store.json", "journal.mdb"):
        (copy / name).write_bytes((store.path / name).read_bytes())
    carried = msgspec.msgpack.decode(msgspec.msgpack.encode(manifest), type=Manifest)
    carried.restore(copy / "shards/000/hot.mdb")
    new = rig.open_store(copy)
    with new.writer(0) as writer:
        assert len(writer.outbox()) == 1
    assert (rig.contents(new), new.alerts(), new.tokens(1), new.block_hashes(1, 0, 99)) == expected
    assert new.verify() == []
