"""Where followed blocks go: the store, or Kafka."""

import hashlib
from typing import TYPE_CHECKING, Protocol

from pipeline.core.config.kafka import KafkaConfig
from storage import Batch, Gap, Store

if TYPE_CHECKING:
    from pipeline.runtime.drivers.embedded import Engine
    from pipeline.stream.sender import Sender


class Sink(Protocol):
    name: str  # tells its cursor from another destination's

    def deliver(self, batch: Batch) -> dict[int, str]:
        """Make a batch safe. Give the line and cause of each record that was refused."""

    def record_gap(self, gap: Gap) -> None: ...

    def highest_blocks(self, chain_id: int, count: int) -> dict[int, str]:
        """Give the hashes of the highest blocks that it is known to hold, by height."""

    def idle(self) -> None: ...


class StoreSink:
    name = "store"

    def __init__(self, store: Store, engine: "Engine") -> None:
        self._store, self._engine = store, engine

    def deliver(self, batch: Batch) -> dict[int, str]:
        self._engine.process(batch)
        return {}

    def record_gap(self, gap: Gap) -> None:
        self._store.record_gap(gap)

    def highest_blocks(self, chain_id: int, count: int) -> dict[int, str]:
        head = self._store.heads().get(chain_id)
        if head is None or head.block_number is None:
            return {}
        first = max(head.block_number - count + 1, 0)
        return self._store.block_hashes(chain_id, first, head.block_number)

    def idle(self) -> None:
        self._engine.apply_controls()


class KafkaSink:
    def __init__(self, store: Store, sender: "Sender", config: KafkaConfig) -> None:
        self._store, self._sender = store, sender
        destination = f"{config.brokers} {config.prefix}".encode()
        self.name = f"kafka-{hashlib.sha256(destination).hexdigest()[:8]}"

    def deliver(self, batch: Batch) -> dict[int, str]:
        rejects = self._sender.send_batch(batch)
        self._sender.flush()
        return {reject.line: reject.cause for reject in rejects if reject.line is not None}

    def record_gap(self, gap: Gap) -> None:
        # The workers' store may be elsewhere; it then shows the hole without its cause.
        if self._store.exists:
            self._store.record_gap(gap)

    def highest_blocks(self, chain_id: int, count: int) -> dict[int, str]:
        return {}

    def idle(self) -> None:
        """Controls are the workers' to apply."""
