"""The worker's own account of a partition, because Faust's offsets cannot be trusted.

Faust drops queued messages in a rebalance and commits over ones that were never handled. So
every message is listed as it is fetched and handed on only in that order, and the partition is
rewound when one goes missing.

Parts that wait for others count as handled, and `held_from` is saved with the offset. The next
reader starts there, and passes on nothing until it reaches the offset.
"""

from collections import deque
from collections.abc import Iterable

from pipeline.stream.message import KafkaMessage
from pipeline.stream.parts import Joiner

# What may wait between the fetch and its agent, for each topic.
BUDGET_BYTES = 12 << 20
_MESSAGE_OVERHEAD_BYTES = 2_000


class Offsets:
    """
    >>> offsets = Offsets(5)
    >>> for offset in (5, 6, 9):
    ...     offsets.expect(offset, size=10)
    >>> offsets.take(5), offsets.take(5), offsets.done
    (True, False, 5)
    >>> offsets.finish()
    >>> offsets.take(9), offsets.done, offsets.fetch_from
    (False, 6, 6)
    """

    def __init__(self, offset: int, held_from: int | None = None) -> None:
        self.held_from = held_from  # of the oldest part below `done` that waits for others
        self.first_new = offset
        self.fetch_from = offset if held_from is None else min(held_from, offset)
        self._joiner = Joiner()
        self.is_placed = False  # whether the consumer stands at `fetch_from`
        self.waiting_bytes = 0
        self._waiting: deque[tuple[int, int]] = deque()
        self._first_taken: int | None = None

    @property
    def done(self) -> int:
        """Every message below this offset is fully handled."""
        return max(self.first_new, self._next if self._first_taken is None else self._first_taken)

    @property
    def _next(self) -> int:
        return self._waiting[0][0] if self._waiting else self.fetch_from

    def expect(self, offset: int, *, size: int) -> None:
        self._waiting.append((offset, size + _MESSAGE_OVERHEAD_BYTES))
        self.waiting_bytes += size + _MESSAGE_OVERHEAD_BYTES
        self.fetch_from = offset + 1

    def take(self, offset: int) -> bool:
        """Say whether this message is the next one; if so, it must be handled."""
        if not self._waiting or offset < self._next:
            return False
        if offset > self._next:
            self.rewind()
            return False
        self.waiting_bytes -= self._waiting.popleft()[1]
        if self._first_taken is None:
            self._first_taken = offset
        return True

    def join(self, taken: Iterable[KafkaMessage]) -> list[KafkaMessage]:
        """Join the parts among the messages that were taken, and give those that are new."""
        return [m for m in map(self._joiner.add, taken) if m.offset >= self.first_new]

    def finish(self) -> None:
        self._first_taken = None
        if self._next >= self.first_new:
            self.held_from = self._joiner.held_from

    def rewind(self) -> None:
        """Have all that was not taken fetched again."""
        self.fetch_from = self._next
        self.is_placed = False
        self.waiting_bytes = 0
        self._waiting.clear()
