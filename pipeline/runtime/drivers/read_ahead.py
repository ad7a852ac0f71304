"""Read the next batches on a thread while the engine works on this one."""

import queue
import threading
from collections.abc import Callable, Generator, Iterable

from storage import Batch

_BATCHES_AHEAD = 1
_IDLE_SECONDS = 0.5


class ReadAhead:
    """For one source."""

    def __init__(self) -> None:
        self._ready: queue.Queue[Batch | BaseException | None] = queue.Queue(_BATCHES_AHEAD)
        self._abandoned = threading.Event()

    def of(self, batches: Iterable[Batch], on_idle: Callable[[], None]) -> Generator[Batch]:
        """Yield the batches, calling `on_idle` on this thread whenever the source is slow."""
        # A daemon, because it may be blocked on a pipe that never ends.
        threading.Thread(target=self._read, args=[batches], name="golem-read", daemon=True).start()
        try:
            while True:
                try:
                    item = self._ready.get(timeout=_IDLE_SECONDS)
                except queue.Empty:
                    on_idle()
                    continue
                if item is None:
                    return
                if isinstance(item, BaseException):
                    raise item
                try:
                    yield item
                finally:
                    self._ready.task_done()
        finally:
            self._abandoned.set()
            while not self._ready.empty():
                self._ready.get()
                self._ready.task_done()

    def wait_for_engine(self) -> None:
        """For a source that reads the store: return once all that it gave has been dealt with."""
        self._ready.join()

    def _read(self, batches: Iterable[Batch]) -> None:
        try:
            for batch in batches:
                self._ready.put(batch.joined())
                if self._abandoned.is_set():
                    return
            self._ready.put(None)
        except BaseException as error:
            self._ready.put(error)
