"""A field's layout in its store: a header, one record a centroid, and one index entry each."""

import msgspec
import numpy as np

from hdc.memory.field.centroid import Centroid, direction
from hdc.memory.field.embedding import Embedding, from_bytes
from hdc.memory.field.policy import FieldPolicy
from hdc.memory.field.snapshot import VERSION, SnapshotError
from hdc.memory.field.store import Transaction

_HEADER, _RECORD, _ENTRY = b"field/header", b"field/record/", b"field/entry/"


class _Header(msgspec.Struct):
    version: int
    key_fingerprint: str
    policy: dict[str, float]
    revision: int = 0


class _IndexEntry(msgspec.Struct, array_like=True):
    searchable: bytes  # from the routable heads alone; empty when there is none
    anchor: bytes  # from all heads, only to file new outcomes with their family
    next_expiry: float


class Tables:
    """One transaction's view of a field."""

    def __init__(self, transaction: Transaction, policy: FieldPolicy, key_fingerprint: str) -> None:
        self._transaction = transaction
        self._policy = policy
        wanted = _Header(VERSION, key_fingerprint, msgspec.structs.asdict(policy))
        raw = transaction.get(_HEADER)
        self._header = msgspec.msgpack.decode(raw, type=_Header) if raw else wanted
        if self._header.version != VERSION:
            raise SnapshotError(f"the stored field has version {self._header.version}")
        if self._header.key_fingerprint != key_fingerprint:
            raise SnapshotError("the stored field was made under another key")
        if self._header.policy["dimension"] != policy.dimension:
            raise SnapshotError("the stored field has embeddings of another size")
        if self._header.policy != wanted.policy:
            self._header.policy = wanted.policy
            self.set_revision(self.revision)
            for centroid in self.centroids():
                self.put(centroid)

    @property
    def revision(self) -> int:
        return self._header.revision

    def set_revision(self, revision: int) -> None:
        self._header.revision = revision
        self._transaction.put(_HEADER, msgspec.msgpack.encode(self._header))

    def get(self, name: str) -> Centroid | None:
        raw = self._transaction.get(_RECORD + name.encode())
        return msgspec.msgpack.decode(raw, type=Centroid) if raw else None

    def put(self, centroid: Centroid) -> None:
        """Write a record with its entry; an empty centroid is deleted."""
        name, policy = centroid.id.encode(), self._policy
        if not centroid.heads and not centroid.receipts:
            self._transaction.delete(_RECORD + name)
            self._transaction.delete(_ENTRY + name)
            return
        entry = _IndexEntry(
            direction(centroid.routable(policy).values(), policy),
            direction(centroid.heads.values(), policy),
            centroid.next_expiry(policy),
        )
        self._transaction.put(_RECORD + name, msgspec.msgpack.encode(centroid, order="sorted"))
        self._transaction.put(_ENTRY + name, msgspec.msgpack.encode(entry))

    def centroids(self) -> list[Centroid]:
        records = self._transaction.scan(_RECORD)
        return [msgspec.msgpack.decode(raw, type=Centroid) for _, raw in records]

    def count(self) -> int:
        return len(self._transaction.scan(_ENTRY))

    def compact(self, now: float) -> int:
        """Drop what has expired; return how many centroids changed."""
        due = [name for name, entry in self._entries().items() if entry.next_expiry <= now]
        for centroid in filter(None, map(self.get, due)):
            centroid.expire(self._policy, now)
            self.put(centroid)
        return len(due)

    def search(self, query: Embedding, k: int, *, anchors: bool = False) -> list[tuple[str, float]]:
        """Scan the index exactly; list (centroid, cosine), nearest first."""
        entries = self._entries().items()
        vectors = {name: e.anchor if anchors else e.searchable for name, e in entries}
        names = [name for name, vector in vectors.items() if vector]
        cosines = from_bytes(b"".join(vectors.values())).reshape(len(names), len(query)) @ query
        return [(names[i], float(cosines[i])) for i in np.argsort(-cosines, kind="stable")[:k]]

    def _entries(self) -> dict[str, _IndexEntry]:
        return {
            key[len(_ENTRY) :].decode(): msgspec.msgpack.decode(raw, type=_IndexEntry)
            for key, raw in self._transaction.scan(_ENTRY)
        }
