"""Broadcast and replay of events within one process."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from itertools import islice

from pipeline.core.errors import UsageError
from pipeline.core.events import KINDS, Custom, Event, Gap, Payload

RING_EVENTS = 10_000


class EventFabric:
    """A ring of the latest events. Subscribers are cursors into it, so none can hold it up.

    >>> fabric = EventFabric()
    >>> listener = fabric.subscribe()
    >>> fabric.emit(Custom("milestone_reached")).seq
    0
    >>> [event.payload.kind for event in listener.poll()]
    ['milestone_reached']
    """

    def __init__(self) -> None:
        self.tick = 0  # stamped on each event
        self._ring: deque[Event] = deque(maxlen=RING_EVENTS)
        self._next_seq = 0
        self._closed = False
        self._changed = threading.Condition()

    def emit(self, payload: Payload | Custom) -> Event:
        if not isinstance(payload, Payload | Custom):
            raise UsageError(f"an event's payload cannot be a {type(payload).__name__}; use Custom")
        subsystem = KINDS[payload.kind]
        # One lock covers the number and the append, so the ring is in order.
        with self._changed:
            event = Event(self._next_seq, time.time_ns() // 10**6, self.tick, subsystem, payload)
            self._ring.append(event)
            self._next_seq += 1
            self._changed.notify_all()
        return event

    def replay_from(self, seq: int, *, wait_seconds: float | None = 0) -> list[Event | Gap]:
        """List the events numbered `seq` or more, after a `Gap` if the ring has lost some.

        To catch up, pass the last number seen plus one.
        """
        seq = max(seq, 0)
        with self._changed:
            self._changed.wait_for(lambda: self._next_seq > seq or self._closed, wait_seconds)
            wanted = max(self._next_seq - seq, 0)
            events = list(islice(reversed(self._ring), wanted))[::-1]
        lost = wanted - len(events)
        return [Gap(seq, lost), *events] if lost else [*events]

    def subscribe(self, *, from_seq: int | None = None) -> "Subscription":
        """Follow events from `from_seq`, or from now."""
        return Subscription(self, self._next_seq if from_seq is None else from_seq)

    def close(self) -> None:
        """End every subscriber's loop once it has caught up."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()


class Subscription:
    """One reader's place. Iterating waits for events until the fabric closes."""

    def __init__(self, fabric: EventFabric, next_seq: int) -> None:
        self._fabric = fabric
        self._next_seq = next_seq

    def poll(self, *, wait_seconds: float | None = 0) -> list[Event | Gap]:
        events = self._fabric.replay_from(self._next_seq, wait_seconds=wait_seconds)
        if events and isinstance(events[-1], Event):
            self._next_seq = events[-1].seq + 1
        return events

    def __iter__(self) -> Iterator[Event | Gap]:
        while events := self.poll(wait_seconds=None):
            yield from events
