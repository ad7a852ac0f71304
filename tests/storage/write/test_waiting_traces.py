import signal

import pytest

from storage.write import waiting_traces
from storage.write.waiting_traces import count_waiting
from tests.storage import forks as jobs
from tests.storage import rig
from tests.storage.rig import Driver, block, lone_traces, scanned, stored


@pytest.mark.parametrize("named", [True, False])
def test_spare_copies_are_neither_counted_nor_rejected(tmp_path, monkeypatch, named):
    store = rig.open_store(tmp_path, shards=2, spread=2)
    with Driver(store) as driver:
        driver.feed(*lone_traces(block(1), named=named))
        assert count_waiting(store) == 2
        driver.feed(block(1))
        assert (scanned(store, "call_count"), count_waiting(store)) == ([(3,), (3,)], 0)
        monkeypatch.setattr(waiting_traces, "MOST_WAITING", 2)
        monkeypatch.setattr(waiting_traces, "_BUNDLE", 2)
        driver.feed(*lone_traces(block(2), named=named))
    assert (stored(store, "rejects", "cause"), count_waiting(store)) == ([], 2)


@pytest.mark.parametrize("point", ["commit.log_synced", "commit.committed"])
@pytest.mark.parametrize(("commit", "waiting"), [(2, (2, 3)), (4, (4, 2))])
def test_waiting_traces_outlive_a_kill(forks, tmp_path, point, commit, waiting):
    assert forks.run(jobs.traces_first, tmp_path, kill_at=(point, commit)) == -signal.SIGKILL
    store = rig.open_store(tmp_path)
    assert count_waiting(store) == waiting[point == "commit.committed"]
    jobs.traces_first(tmp_path)
    assert scanned(store, "call_count") == [(3,)] * 4
    assert (count_waiting(store), stored(store, "rejects", "cause"), store.verify()) == (0, [], [])
