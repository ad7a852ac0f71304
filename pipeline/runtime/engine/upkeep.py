"""Ageing and indexing, on a thread beside the writer's."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from storage import ShardWriter
from storage.index import ShardIndex
from storage.types.errors import BucketUnavailableError

# Only a writer that stays merges large files, so that no short command waits for that.
_SETTLE_AFTER_SECONDS = 600


class Upkeep:
    """Runs after each `wake`, or `rest` seconds without one.

    A failure is raised on the writer's thread, by `merges`.
    """

    def __init__(self, writer: ShardWriter, index: ShardIndex, rest: float | None = None) -> None:
        self._rest = rest
        self._compactor = writer.compactor
        self._index = index
        self._working = threading.Lock()
        self._wanted = threading.Event()
        self._stopping = False
        self._started = time.monotonic()
        self._failure: Exception | None = None
        self._merged = self._told = 0
        self._thread = threading.Thread(target=self._run, name="golem-upkeep", daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._wanted.set()

    def merges(self) -> int:
        """Count the index merges since the last call."""
        if self._failure is not None:
            raise self._failure
        told, self._told = self._told, self._merged
        return self._told - told

    @contextmanager
    def paused(self) -> Iterator[None]:
        with self._working:
            yield

    def stop(self) -> None:
        self._stopping = True
        self._wanted.set()
        self._index.interrupt()
        self._thread.join()

    def _run(self) -> None:
        while (self._wanted.wait(self._rest) or self._rest) and not self._stopping:
            self._wanted.clear()
            try:
                with self._working:
                    settle = time.monotonic() - self._started > _SETTLE_AFTER_SECONDS
                    while not self._stopping and self._compactor.step(settle=settle):
                        pass
                    self._merged += self._index.maintain()
            except BucketUnavailableError:
                pass  # a merge needs a file that has left the disk, and can wait
            except Exception as error:
                self._failure = error
                return
            if self._stopping:
                return
