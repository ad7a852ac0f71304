"""Traces that wait in the hot tier for their transactions.

They lie in numbered bundles, oldest first. Each bundle has a small entry of keys, which every
admission reads, and a large one of rows, which is read only if a key matches.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from storage.files.hot import Entries
from storage.files.keys import Keys, hash_keys
from storage.read.reader import StoreReader
from storage.read.shard import Snapshot
from storage.types.batch import Batch
from storage.types.errors import BucketError, DamageError
from storage.types.schema import from_ipc, numbers, to_ipc
from storage.write.lone_traces import is_spare

MOST_WAITING = 100_000  # in one shard
MOST_WAITING_BYTES = 256 << 20
_BUNDLE = 512
_KEYS, _ROWS = b"Wk", b"Wr"

Changes = dict[bytes, bytes | None]  # entries to put, or to delete


def sender_keys(rows: pa.Table) -> Keys:
    return hash_keys(_as_hashes(rows["from_address"]))


def trace_keys(traces: Batch) -> Keys:
    """Key each trace by its transaction's hash or, for want of that, by its sender."""
    rows = traces.transactions
    return hash_keys(pc.coalesce(rows["hash"], _as_hashes(rows["from_address"])))


def _as_hashes(addresses: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.ascii_rpad(addresses.fill_null(""), 66, "-")


@dataclass
class Waiting:
    """The bundles as one admission sees and changes them. Nothing is written before `apply`."""

    keys: dict[bytes, Keys]
    sizes: dict[bytes, int]
    changes: Changes = field(default_factory=dict)

    @classmethod
    def load(cls, entries: Entries) -> "Waiting":
        # The first word is the size of the bundle's rows.
        words = {name: np.frombuffer(value, "<u8") for name, value in entries.items(_KEYS)}
        sizes = {name: int(each[0]) for name, each in words.items()}
        return cls({name: each[1:] for name, each in words.items()}, sizes)

    def __len__(self) -> int:
        return sum(map(len, self.keys.values()))

    def holding(self, wanted: Keys) -> list[bytes]:
        """Name the bundles that hold any of these keys."""
        if not self.keys:
            return []
        names = list(self.keys)
        owners = np.repeat(np.arange(len(names)), [len(self.keys[name]) for name in names])
        hits = np.isin(np.concatenate(list(self.keys.values())), wanted)
        return [names[owner] for owner in np.unique(owners[hits])]

    def keys_in(self, peers: Sequence[Snapshot]) -> Keys:
        """Give the keys under which other shards may have a transaction."""
        none = np.empty(0, np.uint64)
        keys = np.concatenate([none, *self.keys.values()]) if peers else none
        return np.concatenate([none, *(keys[peer.lookup(keys)[0]] for peer in peers)])

    def read(self, entries: Entries, name: bytes) -> Batch:
        data = self.changes.get(_ROWS + name) or entries.require(_ROWS + name)
        records, rows, calls = map(from_ipc, msgspec.msgpack.decode(data, type=list[memoryview]))
        return Batch(records, rows, calls=calls).widened()

    def put(self, name: bytes, traces: Batch) -> None:
        if not traces.records.num_rows:
            del self.keys[name], self.sizes[name]
            self.changes |= {_KEYS + name: None, _ROWS + name: None}
            return
        tables = (traces.records, traces.transactions, traces.calls)
        data = msgspec.msgpack.encode([to_ipc(table.combine_chunks()) for table in tables])
        self.keys[name], self.sizes[name] = trace_keys(traces), len(data)
        words = len(data).to_bytes(8, "little") + self.keys[name].astype("<u8").tobytes()
        self.changes |= {_KEYS + name: words, _ROWS + name: data}

    def add(self, entries: Entries, traces: Batch) -> list[Batch]:
        """Let traces wait, and give back the oldest ones if there is no room for them."""
        if not traces.records.num_rows:
            return []
        last = max(self.keys, default=bytes(8))
        number = int.from_bytes(last) + 1
        if 0 < len(self.keys.get(last, ())) < _BUNDLE // 4:
            number, traces = number - 1, Batch.concat([self.read(entries, last), traces])
        for step, start in enumerate(range(0, traces.records.num_rows, _BUNDLE)):
            self.put((number + step).to_bytes(8), traces.slice(start, start + _BUNDLE))
        dropped = []
        while len(self) > MOST_WAITING or sum(self.sizes.values()) > MOST_WAITING_BYTES:
            dropped.append(self.read(entries, oldest := min(self.keys)))
            self.put(oldest, Batch.empty())
        return dropped


def count_waiting(store: StoreReader) -> int:
    """Count each trace once, however many shards it waits in, and no spare copy."""
    count, shards = 0, store.open_shards()
    for shard in shards:
        try:
            with shard.hot.read() as entries:
                waiting = Waiting.load(entries)
                bundles = [waiting.read(entries, name) for name in waiting.keys if store.spread > 1]
            peers = [each.snapshot() for each in shards if bundles and each is not shard]
        except (DamageError, BucketError):
            continue  # it must not fail an ingest into the other shards
        count += len(waiting)
        for bundle in bundles:
            chains = numbers(bundle.records["chain_id"])
            is_copy = store.shard_of(chains, np.zeros_like(chains)) != shard.number
            is_copy &= numbers(bundle.records["block_number"]) < 0
            count -= int((is_copy | is_spare(peers, bundle)).sum())
    return count


def apply(entries: Entries, changes: Changes) -> None:
    for key, value in changes.items():
        if value is None:
            entries.delete(key)
        else:
            entries.put(key, value)
