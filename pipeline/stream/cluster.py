"""The broker's topics and offsets, through its admin interface."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, replace

from kafka import IsolationLevel, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import ConfigResource, KafkaAdminClient, OffsetSpec
from kafka.errors import (
    InvalidConfigurationError,
    InvalidRequestError,
    KafkaConnectionError,
    KafkaTimeoutError,
    PolicyViolationError,
    RequestTimedOutError,
    TopicAlreadyExistsError,
    TopicAuthorizationFailedError,
    UnknownTopicOrPartitionError,
    for_code,
)

from pipeline.core.config.kafka import KafkaConfig
from pipeline.core.errors import ConfigError, UnavailableError
from pipeline.stream.connection import broker_errors, client_options, connection_errors

Partition = tuple[str, int]
_SIZE_LIMIT = "max.message.bytes"
_USUAL_LIMIT = 1_000_000  # a little under Kafka's default
_MANAGED_LIMIT = 8 << 20  # the most that MSK Serverless and Confluent Cloud allow
_LEAST_LIMIT = 32 << 10  # the clients put small messages together in batches of 16 KiB
_REFUSED_SETTING = (PolicyViolationError, InvalidConfigurationError, InvalidRequestError)


@dataclass(frozen=True)
class Topic:
    name: str
    partitions: int
    # A topic that is deleted and made again keeps its name, but not its id or its offsets.
    id: str
    max_bytes: int = _USUAL_LIMIT  # of a message; only `Cluster.ensure` looks it up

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
        """Give a topic with its own limit. A missing one is made, for `max_bytes` if allowed."""
        if not (topic := self.find(name)):
            self._make(name, partitions, max_bytes)
            topic = self.find(name)
        if not topic:
            raise UnavailableError(
                f"the topic {name} was made, but the broker does not list it yet"
            )
        return (
            replace(topic, max_bytes=min(self._limit_of(name), max_bytes)) if max_bytes else topic
        )

    def _make(self, name: str, partitions: int, max_bytes: int | None) -> None:
        layout = {
            "num_partitions": partitions,
            "replication_factor": self._config.replication or -1,
        }
        with broker_errors(self._config, f"make the topic {name} in"):
            for limit in (max_bytes, _MANAGED_LIMIT, None) if max_bytes else (None,):
                asked = {name: layout | {"configs": {_SIZE_LIMIT: str(limit)} if limit else {}}}
                (made,) = self._admin.create_topics(asked, raise_errors=False)["topics"]
                error = for_code(made["error_code"])
                if error not in _REFUSED_SETTING:
                    break
            if error is TopicAuthorizationFailedError:
                raise UnavailableError(
                    f"the topic {name} is missing, and this login may not make it; ask the "
                    f"broker's operator for it (partitions: {partitions})"
                )
            if made["error_code"] and error is not TopicAlreadyExistsError:
                raise error(made["error_message"])
            self._admin.wait_for_topics([name], timeout_ms=60_000)

    def _limit_of(self, name: str) -> int:
        with broker_errors(self._config, f"read {_SIZE_LIMIT} of {name} in"):
            asked = [ConfigResource("TOPIC", name, [_SIZE_LIMIT])]
            found = self._admin.describe_configs(asked, config_filter="all")["topic"][name]
        # Nothing is listed to a client that may not read settings.
        limit = int(found[_SIZE_LIMIT]["value"]) if _SIZE_LIMIT in found else _USUAL_LIMIT
        if limit < _LEAST_LIMIT:
            raise ConfigError(f"{name} has {_SIZE_LIMIT}={limit}; it needs {_LEAST_LIMIT} or more")
        return limit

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
