"""What the stages need of a Kafka message."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pipeline.stream.values import Reject
from storage.types.batch import Batch

Headers = Mapping[str, bytes | None]


@dataclass(frozen=True)
class KafkaMessage:
    topic: str
    partition: int
    offset: int
    value: bytes | None
    headers: Headers = field(default_factory=dict)
    timestamp: int = 0  # in milliseconds
    # The rest is what a `Joiner` found.
    is_whole: bool = True  # if not, it is a part, and there is nothing to decode yet
    fault: str | None = None  # why a part is of no use
    unfinished: Sequence[Reject] = ()  # the values that were given up at this message
    held_from: int | None = None  # the offset of the oldest part that still waits

    @property
    def source(self) -> str:
        return f"{self.topic}/{self.partition}"

    def reject(self, cause: str) -> Batch:
        excerpt = (self.value or b"")[:200].decode(errors="replace")
        return Batch.reject(source=self.source, line=self.offset, cause=cause, excerpt=excerpt)
