"""Processes to kill, each forked from one that has imported and compiled everything already."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
import traceback
from pathlib import Path

from storage import StorageError
from storage.files import faults
from tests.storage import rig
from tests.support import ROOT

REFUSED = 3  # the exit status after a StorageError, whose text is left in `<store>.error`


class Forks:
    def __enter__(self):
        command = [sys.executable, "-m", "tests.storage.forks"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._parent = subprocess.Popen(command, cwd=ROOT, text=True, **pipes)
        return self

    def __exit__(self, *_):
        self._parent.communicate()

    def start(self, job, store, *arguments, kill_after=None, **options):
        request = [job.__name__, [str(store), *map(str, arguments)], options, kill_after]
        print(json.dumps(request), file=self._parent.stdin, flush=True)

    def finish(self):
        """Give the job's exit status, negative for a signal, and the seconds it ran."""
        return json.loads(self._parent.stdout.readline())

    def run(self, *arguments, **options):
        self.start(*arguments, **options)
        return self.finish()[0]

    def warm_up(self, job, store, *arguments):
        """Run a job in the parent itself."""
        self.start(job, store, *arguments, kill_after="never forked")
        assert self.finish()[0] == 0


def live_through(store):
    rig.live_through(rig.open_store(store))


def traces_first(store):
    """Send traces ahead of their blocks, a commit each, resuming at the stored offset."""
    blocks = [rig.block(height) for height in (1, 2)]
    records = [*(trace for block in blocks for trace in rig.lone_traces(block)), *blocks]
    with rig.Driver(rig.open_store(store)) as driver:
        for done in range(driver.writer.offsets().get("done", 0), len(records)):
            driver.feed(records[done], offsets={"done": done + 1})


def ingest(store, path):
    from pipeline import Grimoire
    from pipeline.core.config import load_config

    config = load_config(flags={"store.warm_seconds": 0})
    Grimoire(store, config=config).ingest(*sorted(Path(path).iterdir()))


def migrate(store):
    from pipeline.core.config import load_config
    from pipeline.runtime.engine.migration import migrate_store
    from pipeline.runtime.engine.stores import open_store

    config = load_config(flags={"store.data_dir": str(store)})
    migrate_store(open_store(config), config)


def churn(store):
    """Ingest with background upkeep, reorgs, compaction and pruning, as a worker would."""
    with rig.Driver(rig.open_store(store), warm_seconds=0) as driver:
        for height in range(1, 61):
            driver.feed(rig.block(height, [f"{height}a{n}" for n in range(5)], logs=2))
            if height % 7 == 0:
                driver.feed(
                    rig.block(height - 3, [f"{height}b{n}" for n in range(5)], fork="b", logs=2)
                )
            if height % 2 == 0:
                driver.maintain()
            if height % 11 == 0:
                driver.compact()
            if height % 17 == 0:
                driver.prune(12 * 10)
            # Keep pace with the reader, so that its queries fall among all the steps.
            while int(Path(f"{store}.queries").stat().st_size) < height:
                time.sleep(0.005)


def read_all(store):
    opened = rig.open_store(store)
    seen = [opened.verify(), opened.block_hashes(1, 0, 99), opened.labels(), opened.alerts()]
    seen += [opened.offsets(0), rig.scanned(opened, "hash", "score")]
    if seen[0]:
        raise StorageError(seen[0][0].path)
    Path(f"{store}.seen").write_text(repr(seen))


def _child(job, store, *arguments, kill_at=None, file_limit=None):
    if kill_at:
        point, passes = kill_at[0], iter(range(kill_at[1], -1, -1))

        def die(name):
            if name == point and not next(passes):
                os.kill(os.getpid(), signal.SIGKILL)

        faults.arm(die)
    if file_limit:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, resource.RLIM_INFINITY))
    signal.alarm(600)
    return _status_of(job, store, *arguments)


def _status_of(job, store, *arguments):
    try:
        job(store, *arguments)
    except StorageError as error:
        Path(f"{store}.error").write_text(str(error))
        return REFUSED
    except BaseException:
        traceback.print_exc()
        return 1
    return 0


def _serve():
    for line in sys.stdin:
        name, arguments, options, kill_after = json.loads(line)
        job, started, status = globals()[name], time.monotonic(), 0
        if kill_after == "never forked":
            status = _status_of(job, *arguments)
        elif pid := os.fork():
            if kill_after is not None:
                time.sleep(kill_after)
                os.kill(pid, signal.SIGKILL)
            status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        else:
            os._exit(_child(job, *arguments, **options))
        print(json.dumps([status, time.monotonic() - started]), flush=True)


if __name__ == "__main__":
    _serve()
