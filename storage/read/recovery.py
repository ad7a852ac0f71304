"""What rebuilds a shard's learned state: its checkpoint, and the rows learned after that."""

from collections.abc import Iterator

from storage.read.shard import Snapshot
from storage.types.batch import RECORD_SCHEMA, Batch
from storage.types.schema import numbers


class Recovery:
    """It needs no lock, so a reader can have the state that the writer has."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    def checkpoint(self) -> dict[str, bytes]:
        return self._snapshot.checkpoint(preview=False)

    def since_checkpoint(self) -> Iterator[Batch]:
        """Yield a commit at a time, dead rows included."""
        snapshot = self._snapshot
        for segment in snapshot.head.segments:
            for frame in snapshot.frames(segment):
                if frame.header.number >= snapshot.head.checkpoint_frame:
                    stored = frame.batch()
                    rows = stored.transactions.drop_columns(["fresh", "facts"])
                    records = stored.records.select(RECORD_SCHEMA.names)
                    batch = Batch(records, rows, *stored.children)
                    yield batch.filter_transactions(numbers(stored.transactions["fresh"]))
