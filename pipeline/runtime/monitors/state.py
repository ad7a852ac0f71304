"""What monitors remember in a shard. It changes in the commit that raises their alerts.

Keys:  b"p"                                     -> the next `seq` to match
       b"q" | monitor                           -> the same, for its SQL query
       b"w" | monitor's windows | unit | chain  -> the transactions in a window
       b"f" | monitor | chain                   -> its latest messages, and the matches held back
       b"t" | monitor | chain | hash            -> what it has told of a transaction
"""

from collections.abc import Mapping
from typing import TypeVar

import msgspec

from storage import Store
from storage.types.errors import BucketRefusedError, BucketUnavailableError

POSITION, QUERY, WINDOW, FLOOD, TOLD = b"p", b"q", b"w", b"f", b"t"

T = TypeVar("T")


class State:
    """A shard's stored values under the changes that are not committed yet.

    Without a store it starts empty, and the changes are all that there is.
    """

    def __init__(self, store: Store | None = None, shard: int = 0) -> None:
        self._store, self._shard = store, shard
        is_spread = store is not None and store.spread > 1
        self.peers = [n for n in range(store.shards) if n != shard] if store and is_spread else []
        self.changes: dict[bytes, bytes | None] = {}
        self._seen: set[tuple[int, bytes, int]] = set()

    def get(self, key: bytes, shape: type[T]) -> T | None:
        if key in self.changes or self._store is None:
            found = self.changes.get(key)
        else:
            found = self._store.monitor_state(self._shard, key).get(key)
        return None if found is None else msgspec.msgpack.decode(found, type=shape)

    def of_peers(self, key: bytes, shape: type[T]) -> list[T]:
        """Give the values of the other shards, if a chain is spread over several."""
        found = (self._of_peer(peer, key).get(key) for peer in self.peers)
        return [msgspec.msgpack.decode(each, type=shape) for each in found if each]

    def changed_by_peers(self, prefix: bytes) -> set[bytes]:
        """Give the keys whose values other shards have changed since the last call."""
        seen = self._seen
        self._seen = {
            (peer, key, hash(value))
            for peer in self.peers
            for key, value in self._of_peer(peer, prefix).items()
        }
        return {key for _, key, _ in self._seen ^ seen}

    def _of_peer(self, peer: int, prefix: bytes) -> Mapping[bytes, bytes]:
        """What an outage of the bucket hides counts as a change once it shows."""
        try:
            return self._store.monitor_state(peer, prefix) if self._store else {}
        except (BucketUnavailableError, BucketRefusedError):
            return {}

    def keys(self, prefix: bytes) -> list[bytes]:
        stored = self._store.monitor_state(self._shard, prefix) if self._store else {}
        every = {**stored, **self.changes}
        return [key for key, value in every.items() if value and key.startswith(prefix)]

    def put(self, key: bytes, value: object) -> None:
        """None takes the key away."""
        self.changes[key] = None if value is None else msgspec.msgpack.encode(value)
