"""Alerts in the hot tier, and the bounded outbox from which they go to the alerts topic."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

import msgspec
import pyarrow as pa
from msgspec.structs import replace

from storage.files.hot import Entries, Hot
from storage.files.manifest import Head
from storage.files.queues import Queues, read_told
from storage.types.errors import BucketError
from storage.types.values import Alert, transaction_alert_id

OUTBOX_LIMIT = 10_000
ALERT, OUTBOX = b"A", b"O"
_decode = msgspec.msgpack.Decoder(Alert).decode


def read_alerts(entries: Entries) -> Iterator[Alert]:
    return (_decode(value) for _, value in entries.items(ALERT))


def read_outbox(entries: Entries, limit: int | None, after: int) -> list[tuple[int, Alert]]:
    waiting = islice(entries.items(OUTBOX, (max(after, 0) + 1).to_bytes(8)), limit)
    return [(int.from_bytes(key), _decode(value)) for key, value in waiting]


def _get(entries: Entries, name: str) -> Alert | None:
    found = entries.get(ALERT + name.encode())
    return _decode(found) if found else None


class AlertChanges:
    """Changes to the alerts within one commit. `queued` is what they put in the outbox.

    `peers` are the other shards' hot tiers, if a transaction may be mined again in one. One that
    cannot be read from its bucket is passed over: an alert is better sent twice than late.
    """

    def __init__(self, entries: Entries, head: Head, peers: Sequence[Hot] = ()) -> None:
        self._entries = entries
        self._head = head
        self._peers = peers
        self.queued: list[Alert] = []

    def raise_alert(self, alert: Alert) -> None:
        """Send an alert unless it stands already, in which case it is only brought up to date."""
        held = _get(self._entries, alert.id)
        self._head.alerts += held is None
        known = [*filter(None, [held]), *self._elsewhere(alert.id)]
        revision = max((each.revision for each in known), default=-1)
        if all(each.withdrawn for each in known):
            self._send(replace(alert, withdrawn=False, revision=revision + 1))
        else:
            self._put(replace(alert, withdrawn=False, revision=revision))

    def withdraw(self, rows: pa.Table) -> None:
        """Withdraw the alerts of orphaned rows, but not those that have moved to another block."""
        for alert, row in self._of(rows):
            height = rows["block_number"][row].as_py()
            if alert.withdrawn or alert.block_number not in (None, height):
                continue
            others = self._elsewhere(alert.id)
            if all(each.withdrawn for each in others):
                revision = max(each.revision for each in [alert, *others]) + 1
                self._send(replace(alert, withdrawn=True, revision=revision))
            else:
                self._put(replace(alert, withdrawn=True))

    def follow(self, rows: pa.Table) -> None:
        """Move alerts to where their transactions now stand, raising withdrawn ones again."""
        for alert, row in self._of(rows):
            number, block_hash = (
                rows[name][row].as_py() for name in ("block_number", "block_hash")
            )
            milliseconds = rows["block_time"][row].value
            timestamp = alert.timestamp if milliseconds is None else milliseconds // 1000
            self.raise_alert(
                replace(alert, block_number=number, block_hash=block_hash, timestamp=timestamp)
            )

    def acknowledge(self, number: int) -> None:
        head = self._head
        while head.outbox_start <= min(number, head.outbox_end - 1):
            self._entries.delete(OUTBOX + head.outbox_start.to_bytes(8))
            head.outbox_start += 1

    def _of(self, rows: pa.Table) -> Iterator[tuple[Alert, int]]:
        if self._head.alerts:
            names = map(
                transaction_alert_id, rows["chain_id"].to_pylist(), rows["hash"].to_pylist()
            )
            for row, name in enumerate(names):
                # Triage's alert has this id, and each monitor's starts with it.
                for rest, value in list(self._entries.items(ALERT + name.encode())):
                    if rest[:1] in (b"", b":"):
                        yield _decode(value), row

    def _elsewhere(self, name: str) -> list[Alert]:
        found = []
        for hot in self._peers:
            with suppress(BucketError), hot.read() as entries:
                found.append(_get(entries, name))
        return [alert for alert in found if alert]

    def _told(self, name: str) -> set[str]:
        told = read_told(self._entries, name)
        for hot in self._peers:
            with suppress(BucketError), hot.read() as entries:
                told |= read_told(entries, name)
        return told

    def _put(self, alert: Alert) -> None:
        self._entries.put(ALERT + alert.id.encode(), msgspec.msgpack.encode(alert))

    def _send(self, alert: Alert) -> None:
        head = self._head
        self._put(alert)
        self._entries.put(OUTBOX + head.outbox_end.to_bytes(8), msgspec.msgpack.encode(alert))
        if head.destinations:
            # Age is judged here, so that an alert cannot grow too old while it waits.
            told = self._told(alert.id) if alert.revision else ()
            Queues(self._entries, head).offer(head.outbox_end, alert, told, time.time())
        head.outbox_end += 1
        self.queued.append(alert)
        if head.outbox_end - head.outbox_start > OUTBOX_LIMIT:
            self.acknowledge(head.outbox_start)
            head.outbox_dropped += 1
