"""The hot entries that no row gives: alerts, queues and waiting traces."""

from collections import Counter
from collections.abc import Iterable, Mapping

import msgspec

from storage.files.alerts import ALERT, OUTBOX
from storage.files.manifest import load_head, save
from storage.files.queues import REFUSED, WAITING
from storage.read.shard import Shard
from storage.repair.draft import Draft
from storage.types.destinations import Destination
from storage.types.values import Alert

_decode = msgspec.msgpack.Decoder(Alert).decode
_TRACE_KEYS, _TRACE_ROWS = b"Wk", b"Wr"


def balance(draft: Draft, copies: Mapping[bytes, set[bytes]]) -> None:
    """Make the head's accounts those of the entries that are left."""
    entries, head = draft.entries, draft.head
    for key, values in copies.items():
        if key[:1] == ALERT and key not in entries:
            entries[key] = max(values, key=lambda value: _decode(value).revision)
    head.alerts = sum(key[:1] == ALERT for key in entries)
    numbered = [key for key in entries if key[:1] in (OUTBOX, WAITING, REFUSED)]
    head.outbox_end = max([head.outbox_end, *(int.from_bytes(key[-8:]) + 1 for key in numbered)])
    outbox = [entries.pop(key) for key in sorted(numbered) if key[:1] == OUTBOX]
    head.outbox_start = head.outbox_end - len(outbox)
    entries |= {OUTBOX + n.to_bytes(8): each for n, each in enumerate(outbox, head.outbox_start)}
    queued = Counter((key[:1], key[1:-10].decode()) for key in numbered if key[:1] != OUTBOX)
    if queued:
        unknown = {name: Destination(subscription=None) for _, name in queued}
        head.destinations = unknown | (head.destinations or {})
    for name, account in (head.destinations or {}).items():
        account.waiting, account.failed = queued[WAITING, name], queued[REFUSED, name]
    for key in [key for key in entries if key[:2] in (_TRACE_KEYS, _TRACE_ROWS)]:
        if not {_TRACE_KEYS + key[2:], _TRACE_ROWS + key[2:]} <= entries.keys():
            del entries[key]


def put_back_alerts(shard: Shard, alerts: Iterable[Alert]) -> int:
    """Store those that the shard lacks, and send none. The caller holds the shard's lock."""
    with shard.hot.write() as entries:
        head, added = load_head(entries), 0
        for alert in alerts:
            if entries.get(key := ALERT + alert.id.encode()) is None:
                entries.put(key, msgspec.msgpack.encode(alert))
                added += 1
        head.alerts += added
        save(entries, head, None)
    return added
