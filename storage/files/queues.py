"""Each destination's own bounded queue of alerts, filled in the commit that raises them.

Entries:  b"Q" | name | 0 | severity, u8 | outbox number, u64 -> an alert that waits
          b"R" | the same                                     -> one that was refused
          b"N" | alert id                                     -> the names that it was queued for

Severity leads the number so that a full queue finds its oldest, least grave alert at once.
"""

import heapq
from collections.abc import Collection, Iterator, Mapping
from itertools import islice

import msgspec

from storage.files.hot import Entries
from storage.files.manifest import Head, load_head
from storage.types.destinations import Destination, Subscription
from storage.types.values import SEVERITIES, Alert

QUEUE_LIMIT = 10_000
WAITING, REFUSED, _TOLD = b"Q", b"R", b"N"
_decode = msgspec.msgpack.Decoder(Alert).decode


def _prefix(kind: bytes, name: str) -> bytes:
    return kind + name.encode() + b"\0"


def _key(kind: bytes, name: str, number: int, alert: Alert) -> bytes:
    return _prefix(kind, name) + bytes([SEVERITIES.index(alert.severity)]) + number.to_bytes(8)


def read_queue(
    entries: Entries, kind: bytes, name: str, limit: int | None = None
) -> list[tuple[int, Alert]]:
    """List a destination's `WAITING` or `REFUSED` alerts, numbered, oldest first."""

    def of(severity: int) -> Iterator[tuple[bytes, bytes]]:
        return entries.items(_prefix(kind, name) + bytes([severity]))

    oldest = heapq.merge(*(list(islice(of(rank), limit)) for rank in range(len(SEVERITIES))))
    return [(int.from_bytes(key), _decode(value)) for key, value in islice(oldest, limit)]


def read_told(entries: Entries, alert_id: str) -> set[str]:
    found = entries.get(_TOLD + alert_id.encode())
    return msgspec.msgpack.decode(found, type=set[str]) if found else set()


def read_deliveries(entries: Entries, alert_ids: Collection[str]) -> Iterator[tuple[str, str, str]]:
    """Yield an alert's id, a destination that it was queued for, and how far it has got."""
    destinations = load_head(entries).destinations or {}
    unsettled = {
        (alert.id, name): state
        for name in destinations
        for kind, state in ((REFUSED, "failed"), (WAITING, "waiting"))
        for _, alert in read_queue(entries, kind, name)
    }
    for alert_id in alert_ids:
        for name in sorted(read_told(entries, alert_id)):
            # Only the number of dropped alerts is kept, and not even that of a lost destination.
            is_sure = name in destinations and not destinations[name].dropped
            left = "delivered" if is_sure else "delivered or dropped"
            yield alert_id, name, unsettled.get((alert_id, name), left)


class Queues:
    """Changes to the queues within one commit."""

    def __init__(self, entries: Entries, head: Head) -> None:
        self._entries = entries
        self._destinations = head.destinations or {}

    def offer(self, number: int, alert: Alert, told: Collection[str], now: float) -> None:
        """Queue an alert for those who want it, and any news of it for those who were `told`."""
        names = []
        for name, destination in self._destinations.items():
            if not (wishes := destination.subscription):
                continue
            if name not in told:
                if not wishes.wants(name, alert) or (alert.withdrawn and not wishes.everything):
                    continue
                if wishes.is_too_old(alert, now):
                    destination.too_old += 1
                    continue
            self.push(name, number, alert)
            names.append(name)
        if names:
            everyone = msgspec.msgpack.encode(sorted({*names, *told}))
            self._entries.put(_TOLD + alert.id.encode(), everyone)

    def push(self, name: str, number: int, alert: Alert) -> None:
        destination = self._destinations[name]
        self._entries.put(_key(WAITING, name, number, alert), msgspec.msgpack.encode(alert))
        destination.waiting += 1
        if destination.waiting > QUEUE_LIMIT:
            self._drop_least(WAITING, name)
            destination.waiting -= 1

    def settle(self, name: str, number: int, alert: Alert, refusal: str | None) -> None:
        """Take an alert off a queue: delivered or, with a `refusal`, set aside."""
        key, destination = _key(WAITING, name, number, alert), self._destinations.get(name)
        if destination is None or self._entries.get(key) is None:
            return  # the queue overflowed while it was on its way
        self._entries.delete(key)
        destination.waiting -= 1
        destination.problem, destination.not_before = refusal, 0
        if refusal is None:
            destination.delivered += 1
            return
        self._entries.put(_key(REFUSED, name, number, alert), msgspec.msgpack.encode(alert))
        destination.failed += 1
        if destination.failed > QUEUE_LIMIT:
            self._drop_least(REFUSED, name)
            destination.failed -= 1

    def offer_again(self, name: str) -> None:
        """Move what a destination refused back into its queue."""
        for number, alert in read_queue(self._entries, REFUSED, name):
            self._entries.delete(_key(REFUSED, name, number, alert))
            self.push(name, number, alert)
        destination = self._destinations[name]
        destination.failed, destination.problem, destination.not_before = 0, None, 0

    def _drop_least(self, kind: bytes, name: str) -> None:
        ((key, _),) = islice(self._entries.items(_prefix(kind, name)), 1)
        self._entries.delete(_prefix(kind, name) + key)
        self._destinations[name].dropped += 1


def subscribe(entries: Entries, head: Head, wishes: Mapping[str, Subscription]) -> None:
    """Make these the destinations. A new one starts from now; a lost one keeps what it is owed."""
    known = head.destinations or {}
    head.destinations = {
        name: known.get(name) or Destination(subscription=None)
        for name in sorted({*wishes, *known})
        if name in wishes or known[name].waiting or known[name].failed
    }
    for name, destination in head.destinations.items():
        before, after = destination.subscription, wishes.get(name)
        destination.subscription = after
        if after and (before is None or before.stamp != after.stamp):
            Queues(entries, head).offer_again(name)
