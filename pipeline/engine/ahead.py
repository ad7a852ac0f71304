"""Read the next batches on a thread while the engine works on this one."""

import queue
import threading
from collections.abc import Callable, Generator, Iterable

from storage import Batch

_BATCHES_AHEAD = 2
_IDLE_SECONDS = 0.5


def read_ahead(batches: Iterable[Batch], on_idle: Callable[[], None]) -> Generator[Batch]:
    """Yield the batches, calling `on_idle` on this thread whenever the source keeps it waiting."""
    ready: queue.Queue[Batch | BaseException | None] = queue.Queue(_BATCHES_AHEAD)
    abandoned = threading.Event()

    def read() -> None:
        try:
            for batch in batches:
                ready.put(batch)
                if abandoned.is_set():
                    return
            ready.put(None)
        except BaseException as error:
            ready.put(error)

    # A daemon, because it may be blocked on a pipe that never ends.
    threading.Thread(target=read, name="golem-read", daemon=True).start()
    try:
        while True:
            try:
                item = ready.get(timeout=_IDLE_SECONDS)
            except queue.Empty:
                on_idle()
                continue
            if item is None:
                return
            if isinstance(item, BaseException):
                raise item
            yield item
    finally:
        abandoned.set()
        while not ready.empty():
            ready.get()
