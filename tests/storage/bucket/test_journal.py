"""The journal that hosts share through a bucket."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from storage import Gap, IncompatibleStoreError
from storage.bucket import journal
from storage.files.folds import Watches
from storage.types.entries import WatchEntry
from storage.types.errors import BucketUnavailableError
from tests.storage.rig import open_store


@pytest.fixture(autouse=True)
def every_read_asks(monkeypatch):
    monkeypatch.setattr(journal, "POLL_SECONDS", 0)
    monkeypatch.setattr(journal, "_PATIENCE_SECONDS", 600)


def watch(store, number):
    return store.journal.append(WatchEntry(1, f"0x{number:040x}")).number


def watched(store):
    return [int(entry.address, 16) for entry in store.journal.every(WatchEntry)]


def test_hosts_that_append_at_once_agree_on_one_order(host):
    hosts = [host(name) for name in "abc"]
    with ThreadPoolExecutor(6) as pool:
        numbers = list(pool.map(lambda n: watch(hosts[n % 3], n), range(60)))
    assert sorted(numbers) == list(range(1, 61))
    in_order = sorted(range(60), key=numbers.__getitem__)
    assert [watched(each) for each in (*hosts, host("new"))] == [in_order] * 4


def test_a_store_moves_in_with_its_journal_and_a_new_host_needs_few_requests(host, tmp_path):
    alone = open_store(tmp_path / "a")
    for number in range(300):
        watch(alone, number)
    alone.record_gap(gap := Gap(chain_id=1, first_block=5, last_block=6, cause="the node pruned"))
    owner = host("a")
    owner.join_bucket()
    owner.record_gap(later := Gap(cause="retention"))
    new, asked = host("b"), []
    new.bucket.fails = lambda _, name: asked.append(name)
    assert new.journal.last() == 302
    assert len(asked) == 21  # the first, 1 of 256, 2 of 16, 14 single ones, and a miss of each size
    assert watched(new) == list(range(300))
    assert len(new.journal.fold(Watches()).in_force) == 300
    assert new.journal.recorded_gaps() == [gap, later]


def test_an_outage_refuses_entries_and_leaves_reading_to_the_copy(host, caplog):
    a, b = host("a"), host("b")
    watch(a, 1)
    a.bucket.down()
    watch(b, 2)
    with pytest.raises(BucketUnavailableError):
        watch(a, 3)
    a.record_gap(gap := Gap(cause="in the outage"))
    assert [watched(a), watched(a)] == [[1], [1]]
    assert caplog.text.count("from other hosts may be missing") == 1
    a.bucket.up()
    for _ in range(2):  # a poll that began in the outage may still be ending
        a.journal.last()
        a.journal._thread.join()
    assert watched(a) == [1, 2]
    assert b.journal.recorded_gaps() == [gap]


def test_an_entry_given_without_the_bucket_is_sent_unless_its_number_is_taken(host, tmp_path):
    a, b = host("a", create=True), host("b")
    watch(open_store(tmp_path / "a"), 1)
    a.join_bucket()
    assert watched(b) == [1]
    watch(open_store(tmp_path / "a"), 2)
    watch(b, 3)
    with pytest.raises(IncompatibleStoreError, match=r"Entry 2 .* without the bucket"):
        watch(a, 4)
    assert watched(b) == [1, 3]
