"""What the stages need of a Kafka message."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from storage.types.batch import Batch

Headers = Mapping[str, bytes | None]


@dataclass(frozen=True)
class KafkaMessage:
    topic: str
    partition: int
    offset: int
    value: bytes | None
    headers: Headers = field(default_factory=dict)

    @property
    def source(self) -> str:
        return f"{self.topic}/{self.partition}"

    def reject(self, cause: str) -> Batch:
        excerpt = (self.value or b"")[:200].decode(errors="replace")
        return Batch.reject(source=self.source, line=self.offset, cause=cause, excerpt=excerpt)
