"""The broker's topics and offsets, through its admin interface."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass

from kafka import IsolationLevel, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import ConfigResource, KafkaAdminClient, OffsetSpec
from kafka.errors import (
    KafkaConnectionError,
    KafkaTimeoutError,
    RequestTimedOutError,
    TopicAlreadyExistsError,
    UnknownTopicOrPartitionError,
    for_code,
)

from pipeline.core.config.kafka import KafkaConfig
from pipeline.core.errors import UnavailableError
from pipeline.stream.connection import broker_errors, client_options, connection_errors

Partition = tuple[str, int]
_SIZE_LIMIT = "max.message.bytes"


@dataclass(frozen=True)
class Topic:
    name: str
    partitions: int
    # A topic that is deleted and made again keeps its name, but not its id or its offsets.
    id: str

    def place_of(self, partition: int) -> str:
        """Name a partition for a shard's stored offsets."""
        return f"{self.name}/{partition}@{self.id}"

    @property
    def all_partitions(self) -> list[Partition]:
        return [(self.name, number) for number in range(self.partitions)]


class Cluster:
    def __init__(self, config: KafkaConfig) -> None:
        self._config = config
        self._timeout_ms = int(config.connect_seconds * 1000)
        self._has_answered = False  # at the address that it advertises
        with connection_errors(config):
            self._admin = KafkaAdminClient(
                **client_options(config), request_timeout_ms=max(self._timeout_ms, 10_000)
            )

    def close(self) -> None:
        self._admin.close()

    def find(self, name: str) -> Topic | None:
        with broker_errors(self._config, f"look up {name} in"):
            try:
                (found,) = self._admin.describe_topics([name])
            except (KafkaConnectionError, KafkaTimeoutError, RequestTimedOutError) as error:
                if self._has_answered:
                    raise
                raise UnavailableError(
                    f"Kafka answers at {self._config.brokers}, but not at the address that it "
                    f"tells clients to use ({error}); check the broker's advertised.listeners"
                ) from error
            self._has_answered = True
            if found["error_code"] == UnknownTopicOrPartitionError.errno:
                return None
            if found["error_code"]:
                raise for_code(found["error_code"])()
        return Topic(name, len(found["partitions"]), str(found.get("topic_id") or ""))

    def ensure(self, name: str, *, partitions: int, max_bytes: int | None = None) -> Topic:
        """Make a topic if it is missing, and see that it takes messages of `max_bytes`."""
        if topic := self.find(name):
            if max_bytes:
                self._raise_limit(name, max_bytes)
            return topic
        settings = {
            "num_partitions": partitions,
            "replication_factor": self._config.replication or -1,
            "configs": {_SIZE_LIMIT: str(max_bytes)} if max_bytes else {},
        }
        with broker_errors(self._config, f"make the topic {name} in"):
            (made,) = self._admin.create_topics({name: settings}, raise_errors=False)["topics"]
            if made["error_code"] not in (0, TopicAlreadyExistsError.errno):
                raise for_code(made["error_code"])(made["error_message"])
            self._admin.wait_for_topics([name], timeout_ms=60_000)
        if topic := self.find(name):
            return topic
        raise UnavailableError(f"the topic {name} was made, but the broker does not list it yet")

    def _raise_limit(self, name: str, max_bytes: int) -> None:
        with broker_errors(self._config, f"set {_SIZE_LIMIT} of {name} in"):
            asked = [ConfigResource("TOPIC", name, [_SIZE_LIMIT])]
            found = self._admin.describe_configs(asked, config_filter="all")["topic"][name]
            # Nothing is listed to a client that may not read settings; its operator sets them.
            if _SIZE_LIMIT not in found or int(found[_SIZE_LIMIT]["value"]) >= max_bytes:
                return
            change = [ConfigResource("TOPIC", name, {_SIZE_LIMIT: str(max_bytes)})]
            outcome = self._admin.alter_configs(change)["topic"][name]
        if outcome != "OK":
            raise UnavailableError(f"{name} needs {_SIZE_LIMIT}={max_bytes}: {outcome}")

    def edges(
        self, partitions: Iterable[Partition], which: int = OffsetSpec.LATEST
    ) -> dict[Partition, int]:
        asked = {TopicPartition(*partition): which for partition in partitions}
        if not asked:
            return {}
        with broker_errors(self._config, "read offsets from"):
            found = self._admin.list_partition_offsets(
                asked, IsolationLevel.READ_COMMITTED, self._timeout_ms
            )
        return {(key.topic, key.partition): value.offset for key, value in found.items()}

    def committed(self, group: str) -> dict[Partition, int]:
        with broker_errors(self._config, f"read the offsets of the group {group} from"):
            found = self._admin.list_group_offsets(group)[group]
        return {(key.topic, key.partition): value.offset for key, value in found.items()}

    def send_once(self, topic: Topic, value: bytes, headers: list[tuple[str, bytes]]) -> None:
        with broker_errors(self._config, f"send to {topic.name} in"):
            producer = KafkaProducer(**client_options(self._config), enable_idempotence=False)
            try:
                producer.send(topic.name, value, headers=headers, partition=0).get(timeout=60)
            finally:
                producer.close(timeout=0)

    def last_headers(self, topic: Topic) -> dict[str, bytes]:
        """Give the headers of the last message in the first partition that holds any."""
        partitions = topic.all_partitions
        starts, ends = self.edges(partitions, OffsetSpec.EARLIEST), self.edges(partitions)
        filled = [partition for partition in partitions if ends[partition] > starts[partition]]
        if not filled:
            return {}
        with broker_errors(self._config, f"read {topic.name} from"):
            consumer = KafkaConsumer(**client_options(self._config), fetch_max_wait_ms=10)
            with closing(consumer):
                partition = TopicPartition(*filled[0])
                consumer.assign([partition])
                consumer.seek(partition, ends[filled[0]] - 1)
                found = consumer.poll(timeout_ms=self._timeout_ms, max_records=1)
        return dict(found[partition][0].headers) if found else {}
