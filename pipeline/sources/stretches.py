"""Lines of records, decoded a long stretch at a time, and on several cores if there are any."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from pipeline.sources.events import Event, Mark
from pipeline.sources.files.lines import LINES_AT_ONCE, Lines, Problem
from pipeline.sources.limits import UnreadableError
from pipeline.sources.records.decode import is_blank
from storage.types.batch import Batch
from storage.types.cores import spare_threads

# Each call of the decoder has a fixed cost. A chunk more must still stay under 32 MiB, from which
# glibc maps every buffer afresh.
_STRETCH_BYTES = 20 << 20


def decoded(parts: Iterator[Lines | Problem], decode: Callable[[Lines], Batch]) -> Iterator[Event]:
    """Give the events in order. Where the input breaks off, all before the break comes first."""
    threads = spare_threads()
    pending: deque[Future[Batch]] = deque()

    def finished(left: int = 0) -> Iterator[Batch]:
        while len(pending) > left:
            yield pending.popleft().result()

    with ThreadPoolExecutor(threads, "golem-decode") as pool:
        try:
            for part in _stretches(parts):
                if isinstance(part, Lines):
                    pending.append(pool.submit(decode, part))
                    yield from finished(left=threads - 1)
                else:
                    yield from () if part is Mark.BUSY else finished()
                    yield part
        except (UnreadableError, OSError):
            yield from finished()
            raise
        yield from finished()


def _stretches(parts: Iterator[Lines | Problem]) -> Iterator[Lines | Problem | Mark]:
    numbers: list[int] = []
    texts: list[bytes | memoryview] = []

    def held() -> list[Lines]:
        nonlocal numbers, texts
        stretch, numbers, texts = Lines(numbers, texts), [], []
        return [stretch] if stretch.texts else []

    try:
        for part in parts:
            if isinstance(part, Problem) or not part.texts:
                yield from held()
                yield part if isinstance(part, Problem) else Mark.PAUSE
            elif not all(map(is_blank, part.texts)):
                yield Mark.BUSY
                numbers += part.numbers
                texts += part.texts
                if len(texts) >= LINES_AT_ONCE or sum(map(len, texts)) >= _STRETCH_BYTES:
                    yield from held()
    except (UnreadableError, OSError):
        yield from held()
        raise
    yield from held()
