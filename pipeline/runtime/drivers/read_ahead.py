"""Read the next batch on a thread while the engine works on this one."""

import queue
import threading
from collections.abc import Generator, Iterable
from typing import TypeVar

T = TypeVar("T")

_BATCHES_AHEAD = 1
_IDLE_SECONDS = 0.5


def read_ahead(phases: Iterable[Iterable[T]]) -> Generator[T | None]:
    """Yield the batches of each phase, and None every half second while the source is slow.

    A phase is not begun before the caller has dealt with the last batch of the one before.
    """
    for phase in phases:
        yield from _on_thread(phase)


def _on_thread(batches: Iterable[T]) -> Generator[T | None]:
    ready: queue.Queue[T | BaseException] = queue.Queue(_BATCHES_AHEAD)
    abandoned = threading.Event()

    def read() -> None:
        try:
            source = iter(batches)
            while not abandoned.is_set():
                ready.put(next(source))
        except BaseException as end:
            ready.put(end)

    # A daemon, because it may be blocked on a pipe that never ends.
    threading.Thread(target=read, name="golem-read", daemon=True).start()
    try:
        while True:
            try:
                item = ready.get(timeout=_IDLE_SECONDS)
            except queue.Empty:
                item = None
            if isinstance(item, StopIteration):
                return
            if isinstance(item, BaseException):
                raise item
            yield item
    finally:
        abandoned.set()
        while not ready.empty():
            ready.get()
