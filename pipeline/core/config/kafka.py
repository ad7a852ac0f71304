"""The `[kafka]` section."""

import re
from typing import Annotated, Literal

from msgspec import Meta

from pipeline.core.config.section import (
    Count,
    FilePath,
    Port,
    PositiveFloat,
    PositiveInt,
    Section,
)
from pipeline.core.taint import Secret

_BROKER = r"([A-Za-z0-9._-]+|\[[0-9A-Fa-f:]+\])(:(?P<port>[0-9]{1,5}))?"


class KafkaConfig(Section):
    """The broker and the workers."""

    brokers: str = "127.0.0.1:9092"  # HOST:PORT, or several with commas between
    # Starts the name of every topic and consumer group.
    prefix: Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]{1,200}\Z")] = "golem"
    partitions: PositiveInt = 8  # of the events topic, when it is made
    replication: PositiveInt | None = None  # None leaves it to the broker

    tls: bool = False
    ca_file: FilePath | None = None
    cert_file: FilePath | None = None
    key_file: FilePath | None = None
    key_password: Secret | None = None
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] | None = None
    username: str | None = None
    password: Secret | None = None

    connect_seconds: PositiveFloat = 10
    session_seconds: PositiveFloat = 15  # a silent worker loses its partitions after this
    patience_seconds: PositiveFloat = 300  # without progress, a worker or producer gives up
    shutdown_seconds: PositiveFloat = 25

    metrics: bool = True
    metrics_host: str = "127.0.0.1"
    metrics_port: Port | None = None  # None takes the first free port from 9464

    etl_chain_id: Count | None = None  # set it to read ethereum-etl's topics too
    etl_prefix: Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]{0,200}\Z")] = ""
    etl_settle_seconds: PositiveFloat = 3
    etl_window_blocks: PositiveInt = 32

    def __post_init__(self) -> None:
        for broker in self.brokers.split(","):
            found = re.fullmatch(_BROKER, broker.strip())
            # The value stays out of the message: a pasted URL may hold a password.
            if not found or not 0 < int(found["port"] or 9092) < 65536:
                raise ValueError("brokers must be HOST:PORT, or several with commas between")
        if (self.ca_file or self.cert_file) and not self.tls:
            raise ValueError("ca_file and cert_file need tls = true")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs cert_file")
        if self.sasl_mechanism and not (self.username and self.password):
            raise ValueError("sasl_mechanism needs a username and GOLEM_KAFKA_PASSWORD")
        if self.username and not self.sasl_mechanism:
            raise ValueError("username needs sasl_mechanism")
